"""A record in figures by which a simulated one can be held to a real one.

Times are shares of the job's length, and core-seconds are shares of the allocation.
"""

import os
from collections import Counter, defaultdict

from hpcprof.analysis.summary import summarize


def figures(run):
    [node], elapsed = run.nodes, run.job.elapsed_seconds
    whole, found = node.allocated_cpus * elapsed, defaultdict(Counter)
    for part, seconds in summarize(run).core_time.totals.items():
        found["parts"][part] = seconds / whole
    names = {process.pid: process.name for process in node.processes}
    for process in node.processes:
        key = process.name, names.get(process.parent_pid), process.forked, process.outside
        life = (process.end_seconds - process.start_seconds) / elapsed
        if life > 0.2:
            found["processes"][(*key, process.rank, process.max_threads)] += 1
            found["process cpu"][key] += process.cpu_seconds / whole
            found["process queue"][key] += (process.wait_seconds or 0.0) / whole
    for waiter in node.waits.waiters if node.waits else ():
        for wait in waiter.waits:
            key = waiter.name, waiter.subprocess, waiter.line, wait.kind, wait.peer
            found["waits"][key] += wait.seconds / max(whole, waiter.thread_seconds)
            found["held up"][key] += wait.held_up_seconds / whole
    for command in node.commands.commands if node.commands else ():
        found["command leads"][command.name, command.line] += command.leading_seconds / elapsed
        found["command cpu"][command.name, command.line] += command.cpu_seconds / whole
    for profile in run.profile.nodes:
        # The sampler starts after the job does, so its figures are shares of what it saw.
        elapsed = sum(stack.leading.seconds for stack in profile.stacks)
        whole = node.allocated_cpus * elapsed
        for stack in profile.stacks:
            key = os.path.basename(stack.innermost.file), stack.innermost.line
            found["line leads"][key] += stack.leading.seconds / elapsed
            found["line seconds"][key] += stack.sampled.seconds / whole
            found["line cpu"][key] += stack.sampled.cpu_seconds / whole
        for stack in profile.library_stacks:
            # Functions are named with their classes only from Python 3.11.
            function = stack.frames[-1].function.rpartition(".")[2] if stack.frames else None
            key = stack.role, stack.caller and stack.caller.line, function
            found["library stacks"][key] += stack.sampled.seconds / whole
    return found


def differences(real, simulated):
    """For each kind of figure that the real record has, its worst: the gap, the key, and both."""
    real, simulated = figures(real), figures(simulated)
    return {
        kind: max(
            (
                (abs(table[key] - simulated[kind][key]), key, table[key], simulated[kind][key])
                for key in {*table, *simulated[kind]}
            ),
            key=lambda row: row[0],
        )
        for kind, table in real.items()
    }

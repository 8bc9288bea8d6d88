"""The job stopped using any CPU, and never finished."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE, ratio
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.io_wait import waits_for_files
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.model import Severity
from hpcprof.analysis.waits import Wait, waited_for
from hpcprof.analysis.wording import at, idle, sentences
from hpcprof.analysis.workers import is_pool_worker, label
from hpcprof.record import wait_files as kinds
from hpcprof.units import format_duration

# A pool that polls for a dead worker averages under _SILENT_CORES, and peaks under _AWAKE_CORES.
_SILENT_CORES = 0.08
_AWAKE_CORES = 0.3
_DYING_SECONDS = 0.5  # a job uses some CPU as it is killed, which is not a sign of life
_FIXES = {
    kinds.PIPE_OPEN: (
        "Start the program that writes or reads the pipe's other end first, in the background"
    ),
    kinds.PIPE_READ: "Give it its input: nothing writes to that pipe or closes it",
    kinds.FILE_LOCK: "Find what holds the lock, or give each job a file of its own",
    kinds.NETWORK: "Set a timeout, and check that compute nodes can reach that server",
}


def silent_since(case: Case) -> float | None:
    account, end = case.account, case.logged_seconds
    if case.run.job.state == "COMPLETED":
        return None
    active = account.useful + ratio(waits_for_files(case), account.seconds) - case.sampler_cores
    # One sample of a line may catch a sleeper at a busy instant, so intervals are judged whole.
    active = account.by_interval(active)
    awake = (account.start < end - _DYING_SECONDS) & (active >= _AWAKE_CORES * case.lanes)
    since = float(account.end[awake].max(initial=0.0))
    is_long = end - since >= max(case.limits.stalled_share * end, 1.0)
    is_silent = account.mean(active / case.lanes, account.start >= since) < _SILENT_CORES
    return since if is_long and is_silent else None


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    if (since := silent_since(case)) is None:
        return
    if case.run.job.window and not case.is_whole:
        return  # the work may be on a node that was not watched
    silence = case.logged_seconds - since
    living = {p.name for p in case.processes if p.end_seconds > since + silence / 2}
    long = [
        wait
        for wait in case.waits
        if wait.waiter.name in living and wait.held_up_seconds >= silence / 3
    ]
    # A reader that is starved is the victim of a writer that is stuck.
    wait = min(
        long, key=lambda each: each.kind not in (kinds.PIPE_WRITE, kinds.PIPE_OPEN), default=None
    )
    if case.run.job.state == "RUNNING" and wait and wait.kind == kinds.TIMER:
        return
    if (cost := left.take_share(IDLE, case.account.start >= since)).any():
        yield Hang("stalled", cost, since, wait)


@dataclass(frozen=True, eq=False)
class Hang(Explanation):
    kind = "ending"
    since: float
    wait: Wait | None

    def severity(self, case: Case) -> Severity:
        is_early = case.logged_seconds - self.since < case.limits.short_job_seconds
        return "warning" if case.run.job.state == "RUNNING" and is_early else "critical"

    def words(self, case: Case) -> Words:
        line, wait = (
            blame.leading_place(case, self.cost).innermost or blame.last_line(case),
            self.wait,
        )
        return Words(
            f"The job {'has done' if case.run.job.state == 'RUNNING' else 'did'} nothing for its "
            f"last {format_duration(case.logged_seconds - self.since)}{at(line, ', waiting at')}: "
            f"{idle(self.core_seconds)}.",
            sentences(
                f"No thread worked or waited for a disk after {format_duration(self.since)}.",
                f"{wait.waiter.name} waits for {waited_for(wait)}." if wait else "",
                self._lost_worker(case),
            ),
            f"{self._fix(case, line)}. A longer time limit will not help",
            line,
        )

    def _fix(self, case: Case, line: Line | None) -> str:
        in_python = line is not None and not line.shell
        if self.wait and self.wait.kind == kinds.PIPE_WRITE:
            how = "with communicate() in place of wait()" if in_python else "before waiting for it"
            return f"Read {self.wait.waiter.name}'s output {how}, or send the output to a file"
        if self._lost_worker(case):
            return (
                "Look in the job's output for why the worker died. multiprocessing.Pool waits for "
                "ever for a dead worker, whereas ProcessPoolExecutor raises an error"
            )
        usual = "Look in the job's output for a worker that died, a deadlock or a prompt for input"
        return _FIXES.get(self.wait.kind, usual) if self.wait else usual

    def _lost_worker(self, case: Case) -> str:
        """A worker that ended while its siblings, or its replacement, were left waiting."""
        late = (self.since + case.logged_seconds) / 2
        waiting = {(p.node, p.parent_pid) for p in case.processes if p.end_seconds > late}
        for process in case.processes:
            gone = process.exited and process.end_seconds <= late
            if gone and is_pool_worker(process) and (process.node, process.parent_pid) in waiting:
                when = format_duration(process.end_seconds)
                return f"A worker, {label(process)}, was last seen at {when}, and its pool went on."
        return ""

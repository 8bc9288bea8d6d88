"""The cores are busy, but in the kernel and not in the program."""

from __future__ import annotations

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding
from hpcprof.analysis.rules import phrases
from hpcprof.analysis.workers import label
from hpcprof.units import format_duration


def check(case: Case) -> Finding | None:
    seconds, system = case.cpu.seconds or 0.0, case.cpu.system_seconds or 0.0
    # Starting Python and touching fresh memory cost any job a little kernel time.
    if system < max(0.15 * case.elapsed, 0.5) or system < case.limits.kernel_share * seconds:
        return None
    share = min(system / seconds, 1.0)
    worst = max(case.processes, key=lambda process: process.system_seconds, default=None)
    culprit = ""
    if case.share_of_work(sum(process.cpu_seconds for process in case.processes)) < 0.5:
        culprit = "Most of the work was done by processes that lasted only a moment."
    elif worst is not None and case.share_of_work(worst.system_seconds) > 0.3 * share:
        culprit = f"The largest part was in {label(worst)}."
    lines = case.code.lines
    line = max(lines, key=lambda line: line.own_wall_seconds or 0.0, default=None)
    finding = Finding(
        "kernel-time",
        "warning",
        f"{share:.0%} of the job's CPU time goes to the kernel, not to the program: "
        "it counts as busy, but much of it is overhead.",
        phrases.sentences(
            f"System time was {format_duration(system)} of {format_duration(seconds)}.", culprit
        ),
        "Look for tiny reads and writes, large arrays allocated in a loop, or a process started "
        "for each item. Buffer, reuse or batch them; `strace -c -f` names the calls.",
    )
    dominant = line is not None and (line.own_wall_seconds or 0.0) > 0.5 * case.elapsed
    return phrases.at(line if dominant else None, finding)

"""The job's threads wait for storage."""

from __future__ import annotations

import numpy as np

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding
from hpcprof.analysis.rules import phrases
from hpcprof.analysis.usage import observed, total
from hpcprof.analysis.wording import where
from hpcprof.units import MIB, format_bytes

# Some network file systems put a thread to ordinary sleep, so traffic counts as evidence too.
# Importing a large library reads less than this in a second.
_HEAVY_BYTES_A_SECOND = 20 * MIB
# Light traffic is enough if a thread was seen waiting for a disk. It is also enough if threads stop
# to wait very often, since samples of their states can miss such short waits.
_LIGHT_BYTES_A_SECOND = 0.1 * MIB
_WAITS_A_SECOND = 200


def check(case: Case) -> Finding | None:
    if not case.wasteful:
        return None
    activity = case.activity
    switches = sum(process.voluntary_switches or 0 for process in case.processes)
    waits_often = switches > _WAITS_A_SECOND * case.elapsed
    caught = activity.share(activity.blocked > 0) >= 0.15 or waits_often
    traffic = activity.io_rate >= (_LIGHT_BYTES_A_SECOND if caught else _HEAVY_BYTES_A_SECOND)
    not_running = np.maximum(1 - activity.demand, 0) * traffic
    # Thread states are snapshots, which overstate a wait in an interval with the CPUs busy.
    threads = min(max(case.most_workers, float(activity.blocked.max())), case.cpus)
    blocked = np.minimum(activity.blocked, np.maximum(threads - activity.demand, 0))
    waiting = activity.share(np.maximum(blocked, not_running))
    busy = activity.mean_cores
    share = waiting / (waiting + busy or 1)
    if share < case.limits.io_share or waiting < 0.2 / activity.crowding:
        return None
    if activity.share((blocked > 0) | traffic) < 0.5 * case.asleep.share:  # it mostly just sleeps
        return None
    logs = [samples for _, samples in observed(case.run)]
    read = sum(total(log.read_bytes) or 0.0 for log in logs)
    written = sum(total(log.write_bytes) or 0.0 for log in logs)
    line = case.idlest_line
    finding = Finding(
        "io-wait",
        case.severity,
        f"The job's threads spend {share:.0%} of their time waiting for files"
        f"{f', most of all at {where(line)}' if line else ''}: "
        f"{phrases.idle(case.idle_core_seconds)}.",
        f"On average {waiting:.1f} threads waited for storage and "
        f"{busy:.1f} ran. The job read {format_bytes(read)} and wrote "
        f"{format_bytes(written)}, {format_bytes((read + written) / case.elapsed)} a second.",
        "Read and write in fewer, larger pieces, avoid many small files and fsync, and work on a "
        "local disk ($TMPDIR)",
    )
    return phrases.at(line, phrases.or_fewer(case, finding))

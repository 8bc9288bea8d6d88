"""The job's workers wait for storage."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import USEFUL
from hpcprof.analysis.blame import Place
from hpcprof.analysis.case import Case
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.usage import observed, total
from hpcprof.analysis.wording import at, idle
from hpcprof.collect.model import Floats
from hpcprof.record import wait_files as kinds
from hpcprof.units import MIB, format_bytes, format_duration

# Some network file systems put a thread to ordinary sleep, so traffic counts as evidence too.
# Importing a large library reads less than this in a second.
_HEAVY_BYTES_A_SECOND = 20 * MIB
# Light traffic is enough if threads stop very often, since looks at their states can miss that.
_LIGHT_BYTES_A_SECOND = 0.1 * MIB
_WAITS_A_SECOND = 200
_SMALL_BYTES = 256 * 1024
_NOT_FOR_FILES = (kinds.TIMER, kinds.LOCK, kinds.FILE_LOCK, kinds.NETWORK, kinds.LOCAL_SOCKET)


def _switches(case: Case) -> int:
    return sum(process.voluntary_switches or 0 for process in case.processes)


def waits_for_files(case: Case) -> Floats:
    """Core-seconds in each slice."""
    account = case.account
    longest = next((wait.kind for wait in case.waits if wait.held_up_seconds), "")
    if longest in _NOT_FOR_FILES or longest.startswith(kinds.PIPE):
        return account.parts["storage"]
    waits_often = _switches(case) > _WAITS_A_SECOND * case.elapsed
    moves_data = account.traffic >= (
        _LIGHT_BYTES_A_SECOND if waits_often else _HEAVY_BYTES_A_SECOND
    )
    asleep = np.maximum(1 - account.useful - account.elsewhere, 0) * account.seconds * moves_data
    return np.maximum(account.parts["storage"], asleep)


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account, waited = case.account, waits_for_files(case)
    if not waited.any():
        return
    seconds, working = float(waited.sum()), float(account.parts["working"].sum())
    share = seconds / (seconds + working)
    cost = left.take_delay(("storage", "waiting", "unknown", "no-work"), waited)
    if share >= case.limits.io_share:
        # The kernel's work on the files goes when they do, also where no look met a wait.
        at_those_lines = np.isin(account.stack, account.stack[waited > 0])
        is_on_files = (waited > 0) | (at_those_lines & (account.traffic >= _LIGHT_BYTES_A_SECOND))
        cost += left.take_delay(["overhead"], account.kernel * is_on_files)
    yield IoWait("io-wait", cost, share, seconds)


@dataclass(frozen=True, eq=False)
class IoWait(Explanation):
    share: float  # of the workers' time outside the kernel
    seconds: float

    def is_notable(self, case: Case) -> bool:
        return self.share >= case.limits.io_share

    def words(self, case: Case) -> Words:
        logs = [samples for _, samples in observed(case.run)]
        read = sum(total(log.read_bytes) or 0.0 for log in logs)
        written = sum(total(log.write_bytes) or 0.0 for log in logs)
        wait = next((each for each in case.waits if each.kind == kinds.STORAGE), None)
        place = blame.place_of_wait(case, wait, self.cost)
        each = (read + written) / switches if (switches := _switches(case)) else None
        who = (
            f"{wait.waiter.name} spends"
            if wait and not wait.waiter.subprocess
            else "The workers spend"
        )
        running = float(case.account.cores_in(*USEFUL) @ case.account.seconds)
        return Words(
            f"{who} {self.seconds / (self.seconds + running):.0%} of the time waiting for files"
            f"{at(place.line, ', most of all at')}: {idle(self.core_seconds, 'lost')}.",
            f"The waits came to {format_duration(self.seconds)}. The job read {format_bytes(read)} "
            f"and wrote {format_bytes(written)}"
            + (f", about {format_bytes(each)} for each wait." if each else "."),
            _fix(case, place, written > read, each is not None and each < _SMALL_BYTES),
            place.line,
        )


def _fix(case: Case, place: Place, writes: bool, in_small_pieces: bool) -> str:
    text = " ".join(line.source or "" for line in place.path[-1:])
    local = "" if "TMPDIR" in text else ", or work on the node's own disk ($TMPDIR)"
    if re.search(r"commit|sqlite|execute", text):
        return f"Commit many rows in one transaction, since each commit waits for the disk{local}"
    if re.search(r"sync|oflag", text, re.IGNORECASE) or blame.line_matching(case, r"O_D?SYNC"):
        return f"Sync once at the end, not after every write: write in larger batches{local}"
    if not in_small_pieces:
        return (
            f"Move less data: keep it compressed and {'write' if writes else 'read'} it once{local}"
        )
    if writes:
        return f"Write fewer, larger pieces to fewer files, and drop any fsync after each{local}"
    return (
        "Pack the many small files into a few large ones (tar, HDF5), and read in large"
        f" pieces{local}"
    )

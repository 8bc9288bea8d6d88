"""The signals that the supervisor and the logger outlive, so that only the job acts on them."""

from __future__ import annotations

import os
import signal
from typing import NoReturn

RELAYED = frozenset(
    getattr(signal, f"SIG{name}")
    for name in ("HUP", "INT", "QUIT", "ABRT", "USR1", "USR2", "ALRM", "TERM", "URG", "XCPU")
) | frozenset(range(getattr(signal, "SIGRTMIN", 0), getattr(signal, "SIGRTMAX", -1) + 1))


def report_on_pipe(signals: frozenset[int], pipe: int) -> None:
    """Have each signal write its number to ``pipe`` at once, whatever Python is busy with."""
    os.set_blocking(pipe, False)
    signal.set_wakeup_fd(pipe, warn_on_full_buffer=False)
    for number in signals:
        signal.signal(number, lambda *_: None)


def exit_as(returncode: int) -> NoReturn:
    """End this process as the job ended; a negative code is the signal that killed it."""
    if returncode < 0:
        import resource

        # The job's own core dump, if any, must not be overwritten by ours.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -returncode != signal.SIGKILL:
            signal.signal(-returncode, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [-returncode])
        os.kill(os.getpid(), -returncode)
    os._exit(returncode if returncode >= 0 else 128 - returncode)

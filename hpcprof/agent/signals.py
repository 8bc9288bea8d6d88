"""The signals that the supervisor and the logger outlive, so that only the job acts on them."""

from __future__ import annotations

import os
import signal
from typing import NoReturn


def _named(names: str) -> frozenset[int]:
    return frozenset(getattr(signal, f"SIG{name}") for name in names.split())


CATCHABLE = frozenset(map(int, signal.valid_signals())) - _named("KILL STOP")
STOPS = _named("TSTP TTIN TTOU")
# A handler that returned from a real fault would meet it again, for ever.
FAULTS = _named("SEGV BUS FPE ILL TRAP SYS")
# The kernel raises these about the process's own children, files, timer and limits.
_ABOUT_ITSELF = _named("CHLD IO ALRM PIPE XFSZ XCPU")
WITNESSED = CATCHABLE - FAULTS - _named("CHLD")


def next_sent(blocked: frozenset[int]) -> int | None:
    """Wait for a signal, and return it if another process or the terminal sent it."""
    if not hasattr(signal, "sigwaitinfo"):  # not Linux
        return None if (number := signal.sigwait(blocked)) in _ABOUT_ITSELF else number
    # Not sigtimedwait(), which returns garbage when a suspension outlasts its timeout.
    info = signal.sigwaitinfo(blocked)
    is_from_another = info.si_code <= 0 and info.si_pid != os.getpid()
    return info.si_signo if is_from_another or info.si_signo not in _ABOUT_ITSELF else None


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

"""The report with which `run` and `submit --wait` end. Their exit status is the job's."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from pathlib import Path

from hpcprof.errors import HpcprofError

_INTERRUPTS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


def print_closing_report(run: str, results: Path, if_missing: str = "") -> None:
    """A child prints it, so that a crash, a limit or Ctrl-C cannot change the exit status."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    with contextlib.suppress(OSError):
        if child := os.fork():
            os.waitpid(child, 0)
            return
        try:
            for number in _INTERRUPTS:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, [])
            from hpcprof.cli.report import print_report

            print_report([run], results, sys.stderr)
        except Exception as error:
            from hpcprof.agent.messages import cause, say

            if isinstance(error, HpcprofError):
                say(f"no report: {error} {if_missing}".strip())
            else:
                say(f"the job is recorded in {results}, but its report failed ({cause(error)}).")
        finally:
            os._exit(0)

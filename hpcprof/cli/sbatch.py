"""``hpcprof sbatch``, which is also what a link named sbatch runs."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Sequence
from typing import NoReturn

from hpcprof.cli.messages import tell
from hpcprof.cli.parser import Parser
from hpcprof.errors import HpcprofError
from hpcprof.slurm.real_sbatch import RealSbatch, find_sbatch
from hpcprof.switches import is_on

_SUBMITS_NOTHING = ("help", "usage", "version", "test-only")


def build_parser() -> Parser:
    return Parser(
        "sbatch",
        "Submit a job as sbatch does, with its output and exit status, and record it.\n"
        "A job that cannot be recorded is submitted untouched, as all are with HPCPROF_RECORD=0.",
        usage="hpcprof sbatch [SBATCH OPTIONS] [SCRIPT [ARGS]]",
        examples=[
            "hpcprof sbatch job.sbatch input.dat",
            "hpcprof sbatch --parsable -c 4 --wrap 'python train.py'",
            "ln -s ~/hpcprof-env/bin/hpcprof ~/bin/sbatch    # records every job",
        ],
    )


def main(argv: Sequence[str]) -> int:
    if list(argv) not in (["-h"], ["--help"]):
        stand_in(argv)
    sbatch = None
    with contextlib.suppress(HpcprofError):
        sbatch = find_sbatch()
    if sbatch and sbatch.is_second_pass:
        sbatch.become(argv)
    print(build_parser().format_help(), flush=True)
    if sbatch:
        subprocess.run([sbatch.path, "--help"], env=sbatch.environ, stderr=subprocess.DEVNULL)
    return 0


def stand_in(argv: Sequence[str]) -> NoReturn:
    sbatch = find_sbatch()
    with contextlib.ExitStack() as copies:
        try:
            args = _recording_arguments(sbatch, argv, copies)
        except Exception as error:  # whatever went wrong, the job must still be submitted
            args = argv
            # A program that calls sbatch may parse all that it prints.
            if os.isatty(2):
                tell(f"this job is not recorded: {str(error).rstrip('.')}.")
        if args is not argv:
            _close_after_sbatch(copies)
        sbatch.become(args)


def _recording_arguments(
    sbatch: RealSbatch, argv: Sequence[str], copies: contextlib.ExitStack
) -> Sequence[str]:
    if sbatch.is_second_pass or not is_on("HPCPROF_RECORD", os.environ, default=True):
        return argv

    from hpcprof.config import load_config
    from hpcprof.slurm.command_line import parse_command_line
    from hpcprof.slurm.stand_in import AlreadyRecorded, recording_call

    line = parse_command_line(argv)
    if line.gives(*_SUBMITS_NOTHING):
        return argv
    config = load_config()
    if not is_on("HPCPROF_RECORD", os.environ, default=config.record):
        return argv
    try:
        return copies.enter_context(recording_call(line, config.recording))
    except AlreadyRecorded:
        return argv


def _close_after_sbatch(copies: contextlib.ExitStack) -> None:
    """This process becomes sbatch, so another waits for its end and then puts the copy away."""
    with contextlib.suppress(OSError):
        ended, held = os.pipe()
        os.set_inheritable(held, True)
        if child := os.fork():
            os.waitpid(child, 0)
            return
        try:
            # It is nobody's child and holds nobody's pipe, so that no caller waits for it.
            if not os.fork():
                os.setsid()
                os.dup2(ended, 0)
                os.closerange(1, max(map(int, os.listdir("/dev/fd"))) + 1)
                os.read(0, 1)
                copies.close()
        finally:
            os._exit(0)

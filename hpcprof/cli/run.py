"""``hpcprof run``."""

from __future__ import annotations

import argparse
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from hpcprof.cli.parser import Parser
from hpcprof.cli.recording import add_recording_options, recording_from
from hpcprof.errors import HpcprofError
from hpcprof.record import layout
from hpcprof.record.settings import Recording


def build_parser() -> Parser:
    parser = Parser(
        "run",
        "Profile a script or command here and now: on a laptop, or inside an allocation.\n"
        "Its input, output and exit status pass through; the report goes to standard error.",
        usage="hpcprof run [-c N] [OPTIONS] [--] SCRIPT.py|COMMAND [ARGS]",
        examples=[
            "hpcprof run -c 4 train.py --epochs 3",
            "hpcprof run --profiler kernprof --trace-for 30s train.py",
            "hpcprof run -c 2 -- xz -T2 -k data.tar",
        ],
    )
    parser.add_argument(
        "-c",
        "--cpus-per-task",
        type=int,
        metavar="N",
        help="bind the job to N CPUs, as Slurm would (default: all that you may use)",
    )
    parser.add_argument("--python", metavar="PATH", help="the Python that runs SCRIPT.py")
    parser.add_argument("-q", "--quiet", action="store_true", help="record, but print no report")
    add_recording_options(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def main(argv: Sequence[str]) -> int:
    parser = build_parser()
    options = parser.parse_args(argv)
    words = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not words:
        parser.error("name the script or command to run")

    from hpcprof.agent.plan import Plan
    from hpcprof.agent.signals import exit_as
    from hpcprof.agent.supervisor import supervise
    from hpcprof.cli.closing_report import print_closing_report
    from hpcprof.config import load_config

    recording = recording_from(options, load_config().recording)
    command = _command(words, options.python, recording)
    if options.cpus_per_task is not None:
        _take_cpus(options.cpus_per_task)
    plan = Plan(command, recording, cpus=options.cpus_per_task)
    returncode = supervise(plan)
    folder = Path(plan.folder)
    # After a warning, a report is worth having only if there is a reading to report.
    if not options.quiet and (not plan.warned or _has_readings(folder, plan.node)):
        print_closing_report(str(folder), folder.parent)
    exit_as(returncode)


def _command(words: list[str], python: str | None, recording: Recording) -> list[str]:
    from hpcprof.agent import messages
    from hpcprof.agent.launch import python_command
    from hpcprof.slurm.interpreter import choose_python
    from hpcprof.slurm.preflight import recording_problems

    _refuse_work_elsewhere(os.path.basename(words[0]))
    script = Path(words[0]) if words[0].endswith(".py") else None
    if script and not script.is_file():
        if not shutil.which(words[0]):
            raise HpcprofError(f"{script} does not exist. Check its name and folder.")
        script = None  # a program on PATH whose name ends in .py
    if script:
        python = python or choose_python(script, recording)
        words = python_command(words, python)
    if not shutil.which(words[0]):
        if os.path.isfile(words[0]):
            raise HpcprofError(
                f"cannot run {words[0]}. Make it executable and write it with a folder, as in "
                f"./{os.path.basename(words[0])}, or put its interpreter first."
            )
        raise HpcprofError(f"there is no command '{words[0]}' on your PATH. Check its name.")
    for problem in recording_problems(recording, python if script else None, script):
        messages.say(problem.sentence)
    return words


def _refuse_work_elsewhere(program: str) -> None:
    """Refuses a command that starts its work elsewhere, which would be recorded as idle."""
    if program == "sbatch":
        raise HpcprofError("sbatch only queues a job. Use `hpcprof submit --from SCRIPT`.")
    if program in ("srun", "salloc") and "SLURMD_NODENAME" not in os.environ:
        raise HpcprofError(
            f"from here, {program} starts its tasks where hpcprof cannot see them. Put it first, "
            "as in `srun -c 4 hpcprof run train.py`, or use `hpcprof submit`."
        )


def _take_cpus(count: int) -> None:
    from hpcprof.agent import cpus, messages

    available = len(cpus.usable_cpus())
    if not 1 <= count <= available:
        raise HpcprofError(
            f"-c {count} is not possible here: choose from 1 to {available}, the CPUs that you "
            "may use. `hpcprof submit` asks a cluster for more."
        )
    if hasattr(os, "sched_setaffinity"):
        cpus.bind(count)
    else:
        messages.say(f"this system cannot bind a job, so it may use more than {count} CPUs.")
    # Programs size their pools by this variable. Inside a job it must stay, since srun checks it.
    if "SLURM_JOB_ID" not in os.environ:
        os.environ["SLURM_CPUS_PER_TASK"] = str(count)


def _has_readings(folder: Path, node: str) -> bool:
    return os.path.exists(os.path.join(layout.node_folder(str(folder), node), layout.NODE_STATE))

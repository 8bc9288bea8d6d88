"""Picks the command, and is the one place that prints errors."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from types import ModuleType

from hpcprof import __version__
from hpcprof.cli.search_path import prefer_own_packages
from hpcprof.errors import HpcprofError

# Each is a module of this package with build_parser() and main(argv) -> exit status.
COMMANDS = {
    "run": "profile a script or command here and now",
    "generate": "write an sbatch script that profiles a job",
    "submit": "submit a profiled job to Slurm",
    "sbatch": "sbatch itself, with the job recorded",
    "report": "say how a job used its cores, and what to change",
    "attach": "record a job that is already running",
    "list": "show your recorded runs, newest first",
    "tune": "correct a script's request from its past runs",
    "check": "find mistakes in an sbatch script before it queues",
    "scale": "run a job at several sizes to see how it scales",
    "compare": "show what changed between two runs",
    "audit": "rank the waste across many jobs",
    "model": "count a model's FLOPs and time its operators",
    "doctor": "check what works on this cluster",
    "completion": "print a script for Tab completion in your shell",
}

_HELP = """\
usage: hpcprof COMMAND [OPTIONS]

Did my Slurm job use the cores it requested? If not, which line is to blame?

commands:
{commands}

example:
  hpcprof submit -c 4 --wait train.py

`hpcprof COMMAND --help` lists a command's options; `hpcprof --version` prints the version."""


def main(argv: Sequence[str] | None = None) -> int:
    prefer_own_packages()
    args = list(sys.argv[1:] if argv is None else argv)
    is_link = argv is None and os.path.basename(sys.argv[0]) == "sbatch"
    if args[:2] == ["supervise", "--summary"] and len(args) == 3:
        load_command("job_summary").print_job_summary(args[2])
    if args[:1] == ["supervise"] and not is_link:
        # Generated scripts call this. It handles its own errors, as the job must run anyway.
        from hpcprof.agent.entry import main as supervise

        return supervise(args[1:])
    try:
        if is_link:
            load_command("sbatch").stand_in(args)
        status = _dispatch(args)
        if sys.stdout:
            sys.stdout.flush()
        return status
    except HpcprofError as error:
        return _fail(str(error))
    except BrokenPipeError:
        # The reader, such as `head`, has gone. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception as error:
        if os.environ.get("HPCPROF_DEBUG"):
            raise
        return _fail(
            f"internal error ({type(error).__name__}: {error}). "
            "Run it again with HPCPROF_DEBUG=1 for the details to put in a bug report."
        )


def _dispatch(args: list[str]) -> int:
    if args[:1] == ["help"]:
        args = [*args[1:2], "--help"]
    if not args or args[0] in ("-h", "--help"):
        rows = "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items())
        print(_HELP.format(commands=rows))
        return 0
    if args[0] in ("-V", "--version"):
        print(f"hpcprof {__version__}")
        return 0
    if args[0] not in COMMANDS:
        from hpcprof.text import did_you_mean

        fix = did_you_mean(args[0], list(COMMANDS)) or "`hpcprof --help` lists them."
        raise HpcprofError(f"there is no command '{args[0]}'. {fix}")
    status: int = load_command(args[0]).main(args[1:])
    return status


def load_command(name: str) -> ModuleType:
    return importlib.import_module(f"hpcprof.cli.{name}")


def _fail(message: str) -> int:
    from hpcprof.cli.messages import tell_lines

    tell_lines(message)
    return 2

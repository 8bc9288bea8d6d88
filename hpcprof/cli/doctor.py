"""``hpcprof doctor``."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.cli import output
from hpcprof.cli.parser import Parser
from hpcprof.errors import HpcprofError
from hpcprof.text import plural

if TYPE_CHECKING:
    from hpcprof.slurm.doctor import Check


def build_parser() -> Parser:
    parser = Parser(
        "doctor",
        "Say what works on this cluster, and what to do about the rest. It submits nothing.",
        examples=["hpcprof doctor", "hpcprof doctor --python ~/envs/ml/bin/python"],
    )
    parser.add_argument(
        "--python", metavar="PATH", help="the Python that your jobs use (default: the one on PATH)"
    )
    parser.add_argument("--results", type=Path, metavar="FOLDER", help="the results folder")
    output.add_format_options(parser, ("text", "json"))
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_args(argv)
    output.chosen_format(options)

    from hpcprof.analysis.remedies import Remedies
    from hpcprof.config import Config, load_config
    from hpcprof.slurm.doctor import Check, examine
    from hpcprof.slurm.interpreter import python_on_path

    try:
        config = load_config()
        Remedies(config.remedies)
        files = ", ".join(map(str, config.files))
        said = f"Defaults come from {files}." if files else "No config file, and none is needed."
        first = Check("config", "ok", said)
    except HpcprofError as error:
        config, first = Config(), Check("config", "problem", str(error))
    python = options.python or config.job.python or python_on_path() or sys.executable
    checks = [first, *examine(options.results or Path(config.recording.results), python)]
    output.write_checks({"checks": list(map(asdict, checks))}, _lines(checks), options)
    return 0


def _lines(checks: list[Check]) -> list[str]:
    lines = []
    for check in checks:
        lines.append(f"{check.status:<9}{check.message}")
        if check.fix:
            lines.append(f"{'':<9}{check.fix}")
    problems = sum(check.status == "problem" for check in checks)
    return [*lines, "", f"{plural(problems, 'problem')}." if problems else "Ready to profile jobs."]

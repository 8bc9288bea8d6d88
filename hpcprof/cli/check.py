"""``hpcprof check``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.cli import output
from hpcprof.cli.parser import Parser
from hpcprof.text import plural

if TYPE_CHECKING:
    from hpcprof.slurm.problem import Problem


def build_parser() -> Parser:
    parser = Parser(
        "check",
        "Find the mistakes in an sbatch script before it queues. Exits 1 if one is an error.",
        examples=["hpcprof check job.sbatch", "hpcprof check job.sbatch --offline --format json"],
    )
    parser.add_argument("script", type=Path, metavar="SCRIPT", help="the script, or - for stdin")
    output.add_format_options(parser, ("text", "json"))
    parser.add_argument(
        "--offline",
        action="store_true",
        help="for another cluster's script: ask this one nothing, and only warn of what may differ",
    )
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_args(argv)
    output.chosen_format(options, inputs=[options.script])

    from hpcprof.slurm.check import check_file

    name = str(options.script)
    problems = check_file(options.script, ask_cluster=not options.offline)
    data = {"file": name, "findings": list(map(asdict, problems))}
    output.write_checks(data, _lines(name, problems), options)
    return int(any(problem.severity == "error" for problem in problems))


def _lines(name: str, problems: list[Problem]) -> list[str]:
    lines = []
    for problem in problems:
        place = f"{name}:{problem.line}" if problem.line else name
        lines += [f"{place}: {problem.severity}: {problem.message} [{problem.id}]"]
        lines += [f"    Fix: {problem.fix}"]
    errors = sum(problem.severity == "error" for problem in problems)
    total = f"{plural(errors, 'error')}, {plural(len(problems) - errors, 'warning')}"
    return [*lines, f"{name}: {total if problems else 'no mistakes found'}"]

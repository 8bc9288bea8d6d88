"""``hpcprof check``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.cli.parser import Parser
from hpcprof.text import plural, printable

if TYPE_CHECKING:
    from hpcprof.slurm.problem import Problem

_FORMAT_VERSION = 1


def build_parser() -> Parser:
    parser = Parser(
        "check",
        "Find the mistakes in an sbatch script before it queues. Exits 1 if one is an error.",
        examples=["hpcprof check job.sbatch", "hpcprof check job.sbatch --offline --format json"],
    )
    parser.add_argument("script", type=Path, metavar="SCRIPT", help="the script, or - for stdin")
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    parser.add_argument(
        "--offline",
        action="store_true",
        help="do not ask this cluster whether it would accept the request",
    )
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_args(argv)

    import json
    from dataclasses import asdict

    from hpcprof.slurm.check import check_file

    name = str(options.script)
    problems = check_file(options.script, ask_cluster=not options.offline)
    if options.format == "json":
        findings = [asdict(problem) for problem in problems]
        report = {"format_version": _FORMAT_VERSION, "file": name, "findings": findings}
        print(json.dumps(report, indent=2))
    else:
        print("\n".join(map(printable, _lines(name, problems))))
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

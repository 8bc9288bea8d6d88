"""``hpcprof list``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.cli import output
from hpcprof.cli.parser import Parser
from hpcprof.text import did_you_mean, listed

if TYPE_CHECKING:
    from hpcprof.analysis.history import PastJob

_USUAL_ROWS = 20


def build_parser() -> Parser:
    parser = Parser(
        "list",
        "Show your recorded runs, newest first, wherever they were written.",
        usage="hpcprof list [NAME] [--format FORMAT] [-o FILE] [OPTIONS]",
        examples=[
            "hpcprof list",
            "hpcprof list train.sbatch",
            "hpcprof list 'align*' --format csv",
        ],
    )
    parser.add_argument("name", nargs="?", metavar="NAME", help="a job's name, or a shell pattern")
    parser.add_argument("--results", type=Path, metavar="FOLDER", help="only the runs in FOLDER")
    output.add_format_options(parser)
    parser.add_argument("--top", type=output.count, metavar="N", help="the newest N runs")
    parser.add_argument("--all", action="store_true", help=f"text shows {_USUAL_ROWS} without it")
    parser.set_defaults(table=None)
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_args(argv)
    is_for_people = output.chosen_format(options) not in ("json", "csv")

    from hpcprof.analysis.history import as_rows
    from hpcprof.cli.past_jobs import chosen_past_jobs
    from hpcprof.cli.report import MOST_PROCESSES
    from hpcprof.report.subjects.job_list import of_runs

    every = chosen_past_jobs(options.results)
    jobs = [job for job in every if options.name is None or job.is_named(options.name)]
    most = options.top or (_USUAL_ROWS if is_for_people and not options.all else len(jobs))
    rows = as_rows(jobs[:most], MOST_PROCESSES)
    newest = f"The newest, {rows[0].id}: {rows[0].verdict}" if rows else None
    verdict = newest or _why_none(options.name, every)
    output.write_report(of_runs(rows, options.name, verdict, len(jobs) - len(rows)), options)
    return 0


def _why_none(name: str | None, every: Sequence[PastJob]) -> str:
    if name is None or not every:
        return (
            "You have no recorded runs yet. Submit with `hpcprof sbatch` in place of `sbatch`. "
            "`hpcprof report JOBID` needs no record."
        )
    names = list(dict.fromkeys(each.job.name for each in every if each.job.name))
    others = did_you_mean(name, names) or f"There are runs of {listed(names or ['no name'])}."
    return f"No run has that name. {others}"

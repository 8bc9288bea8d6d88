"""``hpcprof report``."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

from hpcprof.cli import output
from hpcprof.cli.parser import Parser
from hpcprof.errors import HpcprofError

if TYPE_CHECKING:
    from hpcprof.accounting.lookup import Found

MOST_PROCESSES = 4  # a login node is shared


def build_parser() -> Parser:
    parser = Parser(
        "report",
        "Say how a job used its cores, which lines left them idle, and what to request.",
        usage="hpcprof report [JOBID... | RUN] [--format FORMAT] [-o FILE] [--follow] [OPTIONS]",
        examples=[
            "hpcprof report 4812                   any job, recorded or not, from any folder",
            "hpcprof report slurm-4812.out",
            "hpcprof report                        the newest job that was recorded here",
            "hpcprof report 4812 -o report.html    one page to open",
            "hpcprof report 4812 --no-source -o report.html",
            "hpcprof report 4812 --follow          watch it run, then read its report",
            "hpcprof report 4812 --table functions --sort cumulative",
            "hpcprof report train.py.lprof",
        ],
    )
    parser.add_argument(
        "run",
        nargs="*",
        metavar="RUN",
        help="job ids, a job's output file, a run, results or study folder, or .lprof or .prof "
        "files (default: the newest job)",
    )
    parser.add_argument("--results", type=Path, metavar="FOLDER", help="where to look for a job")
    parser.add_argument(
        "-M", "--clusters", "--cluster", dest="cluster", metavar="CLUSTER", help="the job's cluster"
    )
    parser.add_argument(
        "--follow", action="store_true", help="wait for the job, watch it run, then report"
    )
    add_report_options(parser)
    return parser


def add_report_options(parser: Parser) -> None:
    """Those that ``report_one`` reads."""
    parser.add_argument(
        "--no-source", action="store_true", help="leave out all source text, to pass the report on"
    )
    output.add_output_options(parser, (*output.FORMATS, "speedscope"))
    parser.add_argument(
        "--sort", choices=("own", "cumulative"), help="show the functions, ordered by this time"
    )


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_intermixed_args(argv)
    format = output.chosen_format(options)

    from hpcprof.accounting.lookup import find
    from hpcprof.cli.recording import default_results

    results = options.results or default_results()
    if options.follow:
        from hpcprof.cli.follow import follow

        # Whatever reads data from stdout should get the data alone.
        screen = output.screen(options) if format == "text" else None
        report_one(follow(options.run, results, options.cluster, screen), options)
        return 0
    found, problems = find(options.run, results, options.cluster)
    if len(found) > 1 or problems:
        _report_several(found, problems, options)
    else:
        report_one(found[0], options)
    return 0


def _report_several(
    found: Sequence[Found], problems: Sequence[str], options: argparse.Namespace
) -> None:
    from hpcprof.accounting.lookup import as_row
    from hpcprof.report.subjects.job_list import of_ids

    if output.chosen_format(options) == "speedscope":
        raise HpcprofError("speedscope shows one recorded run. Name one job.")
    notes = [problem[0].upper() + problem[1:] for problem in problems]
    output.write_report(of_ids([as_row(each, MOST_PROCESSES) for each in found], notes), options)


def report_one(found: Found, options: argparse.Namespace) -> None:
    from hpcprof.accounting.lookup import Unrecorded, load_found
    from hpcprof.analysis.without_source import without_source
    from hpcprof.collect.locate import source_mode
    from hpcprof.report.subjects.jobs import document

    subject = load_found(found, MOST_PROCESSES)
    mode = 0o666 if options.no_source or isinstance(found, Unrecorded) else source_mode(found)
    subject = without_source(subject) if options.no_source else subject
    if output.chosen_format(options) == "speedscope":
        from hpcprof.report.render.speedscope import as_speedscope

        output.deliver(as_speedscope(subject, options.table), options, mode)
    else:
        output.write_report(document(subject, options.sort), options, mode)


def print_report(words: Sequence[str], results: Path, stream: IO[str]) -> None:
    """The text report, for commands that end with one."""
    from hpcprof.analysis.loading import load_subject
    from hpcprof.collect.locate import locate
    from hpcprof.report.formats import render
    from hpcprof.report.subjects.jobs import document

    subject = load_subject(locate(words, results), MOST_PROCESSES)
    stream.writelines(render(document(subject), "text", stream=stream))
    stream.flush()

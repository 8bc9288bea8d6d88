"""``hpcprof report``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import IO

from hpcprof.cli import output
from hpcprof.cli.parser import Parser

_MOST_PROCESSES = 4  # a login node is shared


def build_parser() -> Parser:
    parser = Parser(
        "report",
        "Say how a job used its cores, which lines left them idle, and what to request.",
        usage="hpcprof report [RUN] [--format FORMAT] [-o FILE] [--follow] [OPTIONS]",
        examples=[
            "hpcprof report                        the newest job",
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
        help="a job id, a run, results or study folder, or .lprof or .prof files "
        "(default: the newest job)",
    )
    parser.add_argument("--results", type=Path, metavar="FOLDER", help="where to look for a job")
    parser.add_argument(
        "--follow", action="store_true", help="wait for the job, watch it run, then report"
    )
    parser.add_argument(
        "--no-source", action="store_true", help="leave out all source text, to pass the report on"
    )
    output.add_output_options(parser, (*output.FORMATS, "speedscope"))
    parser.add_argument(
        "--sort", choices=("own", "cumulative"), help="show the functions, ordered by this time"
    )
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_intermixed_args(argv)
    format = output.chosen_format(options)

    from hpcprof.analysis.loading import load_subject
    from hpcprof.analysis.without_source import without_source
    from hpcprof.cli.recording import default_results
    from hpcprof.collect.locate import locate, source_mode
    from hpcprof.report.subjects.jobs import document

    results = options.results or default_results()
    if options.follow:
        from hpcprof.cli.follow import follow

        # Whatever reads data from stdout should get the data alone.
        target = follow(options.run, results, output.screen(options) if format == "text" else None)
    else:
        target = locate(options.run, results)
    subject = load_subject(target, _MOST_PROCESSES)
    mode = 0o666 if options.no_source else source_mode(target)
    subject = without_source(subject) if options.no_source else subject
    if format == "speedscope":
        from hpcprof.report.render.speedscope import as_speedscope

        output.deliver(as_speedscope(subject, options.table), options, mode)
    else:
        output.write_report(document(subject, options.sort), options, mode)
    return 0


def print_report(words: Sequence[str], results: Path, stream: IO[str]) -> None:
    """The text report, for commands that end with one."""
    from hpcprof.analysis.loading import load_subject
    from hpcprof.collect.locate import locate
    from hpcprof.report.formats import render
    from hpcprof.report.subjects.jobs import document

    subject = load_subject(locate(words, results), _MOST_PROCESSES)
    stream.writelines(render(document(subject), "text", stream=stream))
    stream.flush()

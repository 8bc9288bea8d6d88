"""``hpcprof compare``."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.cli import output
from hpcprof.cli.parser import Parser
from hpcprof.errors import HpcprofError

if TYPE_CHECKING:
    from hpcprof.accounting.lookup import Found
    from hpcprof.analysis.model import Summary


def build_parser() -> Parser:
    parser = Parser(
        "compare",
        "Show what changed between two runs: time, efficiency, memory, core-hours and each line.",
        usage="hpcprof compare [BEFORE AFTER] [--format FORMAT] [-o FILE] [OPTIONS]",
        examples=[
            "hpcprof compare                the last two runs of the newest job's name",
            "hpcprof compare 4812 4830",
            "hpcprof compare old-results new-results -o change.html",
            "hpcprof compare before.lprof after.lprof",
        ],
    )
    run = "a job id, a run folder, a results folder (its newest job) or a profile file"
    parser.add_argument("before", nargs="?", metavar="BEFORE", help=run)
    parser.add_argument("after", nargs="?", metavar="AFTER", help="the same, for the later run")
    parser.add_argument("--results", type=Path, metavar="FOLDER", help="where to look for a job")
    output.add_output_options(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_intermixed_args(argv)
    output.chosen_format(options)

    from hpcprof.analysis.comparison import compare
    from hpcprof.analysis.edits import edits_between
    from hpcprof.collect.locate import RunFolder, source_mode
    from hpcprof.report.subjects.comparison import document
    from hpcprof.report.subjects.comparison_edits import with_edits

    before, after = (_load(word, found) for word, found in _two_jobs(options))
    totals = document(compare(before, after))
    in_full = options.all or options.table or output.chosen_format(options) == "html"
    mode = 0o666
    for folder in filter(None, (before.run.path, after.run.path)):
        mode &= source_mode(RunFolder(folder))
    edits = edits_between(before, after)
    output.write_report(with_edits(totals, edits, in_full=bool(in_full)), options, mode)
    return 0


def _two_jobs(options: argparse.Namespace) -> list[tuple[str, Found]]:
    from hpcprof.accounting.lookup import find_one
    from hpcprof.analysis.history import last_two
    from hpcprof.cli.past_jobs import chosen_past_jobs
    from hpcprof.cli.recording import default_results

    if options.before is None:
        return [(each.id, each.record) for each in last_two(chosen_past_jobs(options.results))]
    if options.after is None:
        raise HpcprofError("give two runs, BEFORE and AFTER, or none for your last two.")
    results = options.results or default_results()
    return [(word, find_one([word], results)) for word in (options.before, options.after)]


def _load(word: str, target: Found) -> Summary:
    from hpcprof.accounting.lookup import load_found
    from hpcprof.analysis.model import Summary
    from hpcprof.collect.locate import ArrayFolders, StudyFolder

    if isinstance(target, ArrayFolders):
        raise HpcprofError(f"{word} is an array. Name one task, such as {target.paths[0].name}.")
    if isinstance(target, StudyFolder):
        raise HpcprofError(
            f"{word} is a scaling study. Name one of the folders in {target.path}, "
            "or see all its sizes with `hpcprof report`."
        )
    summary = load_found(target)
    if not isinstance(summary, Summary):
        raise HpcprofError(f"{word} is an array. Name one task, as in {word}_1.")
    return summary

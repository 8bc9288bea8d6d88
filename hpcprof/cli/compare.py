"""``hpcprof compare``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.cli import output
from hpcprof.cli.parser import Parser
from hpcprof.errors import HpcprofError

if TYPE_CHECKING:
    from hpcprof.analysis.model import Summary


def build_parser() -> Parser:
    parser = Parser(
        "compare",
        "Show what changed between two runs: time, efficiency, memory, core-hours and each line.",
        usage="hpcprof compare BEFORE AFTER [--format FORMAT] [-o FILE] [OPTIONS]",
        examples=[
            "hpcprof compare 4812 4830",
            "hpcprof compare old-results new-results -o change.html",
            "hpcprof compare before.lprof after.lprof",
        ],
    )
    run = "a job id, a run folder, a results folder (its newest job) or a profile file"
    parser.add_argument("before", metavar="BEFORE", help=run)
    parser.add_argument("after", metavar="AFTER", help="the same, for the later run")
    parser.add_argument("--results", type=Path, metavar="FOLDER", help="where to look for a job")
    output.add_output_options(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_args(argv)
    output.chosen_format(options)

    from hpcprof.analysis.comparison import compare
    from hpcprof.cli.recording import default_results
    from hpcprof.report.subjects.comparison import document

    results = options.results or default_results()
    comparison = compare(_load(options.before, results), _load(options.after, results))
    output.write_report(document(comparison), options)
    return 0


def _load(word: str, results: Path) -> Summary:
    from hpcprof.analysis.loading import load_subject
    from hpcprof.analysis.model import Summary
    from hpcprof.collect.locate import ArrayFolders, StudyFolder, locate

    target = locate([word], results)
    if isinstance(target, ArrayFolders):
        raise HpcprofError(f"{word} is an array. Name one task, such as {target.paths[0].name}.")
    if isinstance(target, StudyFolder):
        raise HpcprofError(
            f"{word} is a scaling study. Name one of the folders in {target.path}, "
            "or see all its sizes with `hpcprof report`."
        )
    summary = load_subject(target)
    assert isinstance(summary, Summary)
    return summary

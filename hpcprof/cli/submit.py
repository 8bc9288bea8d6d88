"""``hpcprof submit``."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.cli.closing_report import print_closing_report
from hpcprof.cli.job_options import add_job_options, parse_job, usage
from hpcprof.cli.messages import tell, wait_with_progress
from hpcprof.cli.parser import Parser
from hpcprof.record.settings import DEFAULT_RESULTS
from hpcprof.text import printable

if TYPE_CHECKING:
    from hpcprof.slurm.watch import Outcome

_TAIL_LINES = 10
_IF_MISSING = "The job's output may say why; --results must be on a shared file system."


def build_parser() -> Parser:
    parser = Parser(
        "submit",
        "Submit a profiled job to Slurm, and print its id.",
        usage=usage("submit", "[--wait] "),
        examples=[
            "hpcprof submit -c 4 --wait train.py --epochs 3",
            "hpcprof submit --spec job.yaml -p debug",
            "hpcprof submit --from job.sbatch input.dat",
        ],
    )
    parser.add_argument(
        "-W",
        "--wait",
        action="store_true",
        help="show progress and then the report on stderr, and exit with the job's status",
    )
    add_job_options(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    job, options = parse_job(build_parser(), argv)

    from hpcprof.slurm.submit import submit

    submitted = submit(job, tell)
    print(submitted.job_id, flush=True)
    results = job.recording.results
    where = "" if results == DEFAULT_RESULTS else f" --results {shlex.quote(results)}"
    report_command = f"hpcprof report {submitted.job_id}{where}"
    if not options.wait:
        tell(f"submitted job {submitted.job_id}. Once it has started, run: {report_command}")
        return 0
    try:
        outcome = wait_with_progress(submitted)
    except KeyboardInterrupt:
        tell(f"the job carries on. Run `{report_command}` later, or `scancel {submitted.job_id}`.")
        raise
    if outcome.started:
        _show_output(outcome)
        print_closing_report(submitted.job_id, Path(results), _IF_MISSING)
    return outcome.status


def _show_output(outcome: Outcome) -> None:
    """The job's streams stay in Slurm's files. After a failure, their end usually says why."""
    files = [path for path in dict.fromkeys((outcome.output, outcome.errors)) if path]
    if files:
        tell(f"its output is in {' and '.join(files)}")
    if not outcome.status or not files or not os.path.isfile(files[-1]):
        return
    with contextlib.suppress(OSError), open(files[-1], "rb") as file:
        file.seek(max(0, os.path.getsize(files[-1]) - 4096))
        lines = file.read().decode(errors="replace").expandtabs().splitlines()
        for line in [line for line in lines if not line.startswith("hpcprof: ")][-_TAIL_LINES:]:
            print("  |", printable(line), file=sys.stderr)

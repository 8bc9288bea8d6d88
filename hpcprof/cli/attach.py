"""``hpcprof attach``."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.cli import output
from hpcprof.cli.messages import tell
from hpcprof.cli.parser import Parser
from hpcprof.cli.recording import duration
from hpcprof.cli.report import add_report_options, report_one
from hpcprof.errors import HpcprofError
from hpcprof.text import listed, plural
from hpcprof.units import format_duration

if TYPE_CHECKING:
    from hpcprof.collect.locate import RunFolder
    from hpcprof.slurm.job_rows import JobRows

_USUAL_SECONDS = 20.0
_FEWEST_READINGS = 4


def build_parser() -> Parser:
    parser = Parser(
        "attach",
        "Record a job of yours that is already running, on all its nodes, and report on it.",
        usage="hpcprof attach JOBID [--for DURATION] [--format FORMAT] [-o FILE] [OPTIONS]",
        examples=["hpcprof attach 4812", "hpcprof attach 4812_7 --for 5m -o window.html"],
    )
    parser.add_argument("job", metavar="JOBID", help="a job id, or the job's output file")
    parser.add_argument(
        "--for",
        dest="seconds",
        type=duration,
        default=_USUAL_SECONDS,
        metavar="DURATION",
        help=f"how long to watch, such as 90s or 10m (default: {_USUAL_SECONDS:g}s)",
    )
    parser.add_argument("--results", metavar="FOLDER", help="where the record goes")
    add_report_options(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_intermixed_args(argv)
    output.chosen_format(options)

    from hpcprof.accounting.figures import seconds_in, time_limit
    from hpcprof.collect.locate import RunFolder
    from hpcprof.config import load_config
    from hpcprof.slurm import attaching, running_job

    usual = load_config().recording
    recording = usual._replace(
        profiler="sample",
        results=options.results or usual.results,
        interval=min(usual.interval, options.seconds / _FEWEST_READINGS),
    )
    components = _own_running_job(options.job)
    rows = components[0]
    if record := _live_record(rows, Path(recording.results)):
        tell(f"job {rows.id} is already being recorded, so this is its report so far.")
        report_one(record, options)
        return 0
    job = running_job.describe([each.job for each in components])
    age, limit = (seconds_in(rows.job[name]) for name in ("Elapsed", "Timelimit"))
    manifest = running_job.window_manifest(job, age or 0.0, time_limit(limit), recording)
    tell(
        f"watching job {job.id} on {plural(len(job.nodes), 'node')} for "
        f"{format_duration(options.seconds)}. Ctrl-C stops that, and leaves the job alone."
    )
    report_one(
        RunFolder(attaching.record_window(job, manifest, recording, options.seconds)), options
    )
    return 0


def _own_running_job(word: str) -> list[JobRows]:
    """With a row for each of its components."""
    from hpcprof.accounting.asking import ask_controller
    from hpcprof.accounting.lookup import JOB_ID, as_job_ids

    ids, _ = as_job_ids([word])
    if len(ids) > 1 or not JOB_ID.fullmatch(ids[0]):
        raise HpcprofError(f"{word} is not a job id. `squeue --me` lists your jobs.")
    answer = ask_controller(job_id := ids[0].partition("+")[0])
    if answer.controller_error:
        raise HpcprofError(f"cannot attach to job {job_id}: {answer.why_unknown()}")
    jobs = answer.named(job_id)
    running = [job for job in jobs if job.state == "RUNNING"]
    if not running:
        state = jobs[0].state if jobs else "not in the queue"
        raise HpcprofError(
            f"job {job_id} is {state}, and only a running job can be attached to. "
            f"`hpcprof report {job_id}` shows what Slurm knows of it."
        )
    if len(running) > 1 and "+" not in running[0].id:
        raise HpcprofError(
            f"{job_id} is {len(running):,} running jobs. Name one: "
            f"{listed([job.id for job in running], last='or')}."
        )
    if running[0].job["UID"] != str(os.getuid()):
        raise HpcprofError(
            f"job {job_id} is {running[0].job['User']}'s, and you can attach only to your own. "
            f"`hpcprof report {job_id}` shows what Slurm knows of it."
        )
    if running[0].id.partition("+")[0] != job_id and "+" in running[0].id:
        return _own_running_job(running[0].id)  # a later component was named by its own number
    return sorted(running, key=lambda job: int(job.id.partition("+")[2] or 0))


def _live_record(rows: JobRows, results: Path) -> RunFolder | None:
    """The record that the job is writing of itself, which shows more than a window would."""
    from hpcprof.accounting.lookup import record_of
    from hpcprof.collect.locate import RunFolder, job_of
    from hpcprof.collect.run import read_run

    record = record_of(rows.id, [rows], [results])
    if not isinstance(record, RunFolder) or job_of(record).window or not job_of(record).batch:
        return None
    return record if read_run(record.path).job.state == "RUNNING" else None

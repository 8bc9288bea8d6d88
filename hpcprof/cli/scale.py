"""``hpcprof scale``."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.cli.job_options import add_job_options, parse_job, usage
from hpcprof.cli.messages import tell, wait_with_progress
from hpcprof.cli.parser import Parser
from hpcprof.errors import HpcprofError
from hpcprof.record.layout import MANIFEST
from hpcprof.text import plural

if TYPE_CHECKING:
    from hpcprof.collect.study import Trial
    from hpcprof.slurm.client import Submitted
    from hpcprof.slurm.job import JobSpec

_MOST_RUNS = 200
_SIZE = "{cpus}"


def build_parser() -> Parser:
    parser = Parser(
        "scale",
        "Run one job at several sizes, to measure its speed-up and find the best size.\n"
        f"The job finds its size in $SLURM_CPUS_PER_TASK, and {_SIZE} in an argument becomes it.",
        usage=usage("scale", "--cpus N,N,... [--local] "),
        examples=[
            "hpcprof scale --cpus 1,2,4,8 --mem 8G -t 1:00:00 train.py",
            "hpcprof scale --cpus 1,4,16 --repeats 3 --wait --from job.sbatch",
            f"hpcprof scale --cpus 1,2 --local -- xz -kf -T{_SIZE} data.tar",
        ],
    )
    parser.add_argument(
        "--cpus", type=_sizes, required=True, metavar="N,N,...", help="the CPUs per task to try"
    )
    parser.add_argument(
        "--repeats", "--repeat", type=int, default=1, metavar="N", help="runs at each size"
    )
    parser.add_argument("--local", action="store_true", help="run here, in turn, without Slurm")
    parser.add_argument("-W", "--wait", action="store_true", help="wait, then show the report")
    add_job_options(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    parser = build_parser()
    job, options = parse_job(parser, argv)
    _check(job, options, parser)

    from hpcprof.cli.report import print_report

    folder = Path(job.recording.results, f"scale-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")
    report_command = f"hpcprof report {shlex.quote(str(folder))}"
    if options.local:
        from hpcprof.cli.scale_local import run_local, warn_local

        warn_local(job)
        _start_all(job, options, folder, run_local)
    else:
        submitted = _submit_all(job, options, folder)
        print(folder, flush=True)
        if not options.wait:
            tell(f"as the jobs finish, run: {report_command}")
            return 0
        _wait(submitted, report_command)
    print_report([str(folder)], folder.parent, sys.stderr)
    tell(f"to see this again: {report_command}")
    return 0


def _sizes(text: str) -> list[int]:
    words = text.replace(",", " ").split()
    if not all(word.isdecimal() and int(word) > 0 for word in words):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of CPU counts such as 1,2,4,8")
    sizes = sorted(set(map(int, words)))
    if len(sizes) < 2:
        raise argparse.ArgumentTypeError("a study needs at least two sizes, as in 1,2,4,8")
    return sizes


def _check(job: JobSpec, options: argparse.Namespace, parser: Parser) -> None:
    if options.repeats < 1 or options.repeats * len(options.cpus) > _MOST_RUNS:
        parser.error(f"--repeats must be 1 or more, and a study has at most {_MOST_RUNS} runs")
    if "cpus-per-task" in job.flags:
        parser.error("--cpus gives the sizes, so leave out -c")
    if "array" in job.request:
        raise HpcprofError("a study times one job at each size. Leave out --array.")
    if job.source == Path("-"):
        raise HpcprofError("a study reads its script once for each size. Give --from a file.")


def _start_all(
    job: JobSpec,
    options: argparse.Namespace,
    folder: Path,
    start: Callable[[JobSpec, int], str | None],
) -> None:
    """``start`` returns a job id, or raises HpcprofError for a size that cannot run."""
    from hpcprof.collect.study import Trial, write_study

    # Every size once before any repeat, so that a drift in the machine's speed favours none.
    trials = [Trial(cpus, n + 1) for n in range(options.repeats) for cpus in options.cpus]
    name = job.request.get("job-name") or (job.source or Path(job.program[0])).name
    folder.mkdir(parents=True)
    write_study(folder, name, trials)
    try:
        for index, trial in enumerate(trials):
            try:
                job_id = start(_sized(job, trial, folder), trial.cpus)
                trials[index] = replace(trial, job_id=job_id)
            except HpcprofError as error:
                trials[index] = replace(trial, problem=" ".join(str(error).split()))
            write_study(folder, name, trials)
    finally:
        if not any(trial.job_id for trial in trials) and not any(folder.glob(f"*/*/{MANIFEST}")):
            shutil.rmtree(folder)
    problems = [trial for trial in trials if trial.problem]
    if len(problems) == len(trials):
        raise HpcprofError(str(problems[0].problem))
    for trial in problems:
        tell(f"the study goes on without a run on {plural(trial.cpus, 'CPU')}: {trial.problem}")


def _sized(job: JobSpec, trial: Trial, folder: Path) -> JobSpec:
    def filled(words: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(word.replace(_SIZE, str(trial.cpus)) for word in words)

    # Tracing slows the serial part more than the rest, which would bend the curve.
    profiler = "sample" if job.recording.profiler == "auto" else job.recording.profiler
    recording = job.recording._replace(profiler=profiler)
    job = replace(job, program=filled(job.program), args=filled(job.args), recording=recording)
    job = job.with_flags({"cpus-per-task": str(trial.cpus)})
    return job.with_results((folder / trial.folder_name).absolute())


def _submit_all(job: JobSpec, options: argparse.Namespace, folder: Path) -> list[Submitted]:
    from hpcprof.slurm.submit import submit

    submitted: list[Submitted] = []
    tell_once = cache(tell)

    def start(sized: JobSpec, cpus: int) -> str:
        submitted.append(submit(sized, tell_once))
        tell(f"submitted job {submitted[-1].job_id} with {plural(cpus, 'CPU')}.")
        return submitted[-1].job_id

    _start_all(job, options, folder, start)
    return submitted


def _wait(submitted: list[Submitted], report_command: str) -> None:
    try:
        for job in submitted:
            wait_with_progress(job)
    except KeyboardInterrupt:
        tell(f"the jobs carry on. Run `{report_command}` later.")
        raise

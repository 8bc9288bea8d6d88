"""``hpcprof scale``."""

from __future__ import annotations

import argparse
import math
import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product, starmap
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.cli.job_options import add_job_options, parse_job, usage
from hpcprof.cli.messages import tell, wait_with_progress
from hpcprof.cli.parser import Parser
from hpcprof.errors import HpcprofError
from hpcprof.record.layout import MANIFEST
from hpcprof.slurm import options as sbatch
from hpcprof.slurm.validate import check_for_any_release

if TYPE_CHECKING:
    from hpcprof.collect.study import Size, Trial
    from hpcprof.slurm.client import Submitted
    from hpcprof.slurm.job import JobSpec

_MOST_RUNS = 200
_OPTIONS = {"cpus": "cpus-per-task", "tasks": "ntasks", "nodes": "nodes"}  # as sbatch names them


def build_parser() -> Parser:
    parser = Parser(
        "scale",
        "Run one job at several sizes, to measure its speed-up and find the best size.\n"
        "The job finds its size in Slurm's variables, such as $SLURM_CPUS_PER_TASK.\n"
        "{cpus}, {tasks} or {nodes} in an argument becomes the count that is being varied.",
        usage=usage("scale", "--cpus|--tasks|--nodes N,N,... "),
        examples=[
            "hpcprof scale --cpus 1,2,4,8 --mem 8G -t 1:00:00 train.py",
            "hpcprof scale --cpus 1,4,16 --repeats 3 --wait --from job.sbatch",
            "hpcprof scale --cpus 1,2 --local -- xz -kf -T{cpus} data.tar",
            "hpcprof scale --nodes 1,2,4 --ntasks-per-node 32 --from mpi.sbatch",
        ],
    )
    parser.add_argument(
        "--cpus", type=partial(_counts, "CPU"), metavar="N,N,...", help="the CPUs per task to try"
    )
    for what, flags in (("task", ("-n", "--tasks", "--ntasks")), ("node", ("-N", "--nodes"))):
        parser.add_argument(
            *flags,
            type=partial(_counts_or_value, what, _OPTIONS[f"{what}s"]),
            metavar="N,N,...",
            help=f"the numbers of {what}s to try, or one for every run",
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
    job = _with_fixed_counts(job, options)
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


def _counts(what: str, text: str) -> list[int]:
    words = text.replace(",", " ").split()
    if not all(word.isdecimal() and int(word) > 0 for word in words):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of {what} counts such as 1,2,4,8")
    counts = sorted(set(map(int, words)))
    if len(counts) < 2:
        raise argparse.ArgumentTypeError("a study needs at least two sizes, as in 1,2,4,8")
    return counts


def _counts_or_value(what: str, option: str, text: str) -> list[int] | str:
    """A value that is no list is sbatch's, and the same for every run."""
    if "," in text:
        return _counts(what, text)
    try:
        check_for_any_release(option, text)
    except sbatch.OptionError as error:
        raise HpcprofError(str(error)) from None
    return text


def _with_fixed_counts(job: JobSpec, options: argparse.Namespace) -> JobSpec:
    for field in ("tasks", "nodes"):
        if isinstance(value := getattr(options, field), str):
            job = job.with_flags({_OPTIONS[field]: value})
            setattr(options, field, None)
    return job


def _check(job: JobSpec, options: argparse.Namespace, parser: Parser) -> None:
    varied = {field: counts for field in _OPTIONS if (counts := getattr(options, field))}
    if not varied:
        parser.error("give the sizes to try with --cpus, --tasks or --nodes, as in --cpus 1,2,4,8")
    if options.repeats < 1 or options.repeats * math.prod(map(len, varied.values())) > _MOST_RUNS:
        parser.error(f"--repeats must be 1 or more, and a study has at most {_MOST_RUNS} runs")
    for field, short in (("cpus", "-c"), ("tasks", "-n"), ("nodes", "-N")):
        if field in varied and _OPTIONS[field] in job.flags:
            parser.error(f"--{field} gives the sizes, so leave out {short}")
    if options.local and (options.tasks or options.nodes):
        parser.error("only Slurm can start several tasks or nodes, so leave out --local")
    if "array" in job.request:
        raise HpcprofError("a study times one job at each size. Leave out --array.")
    if job.source == Path("-"):
        raise HpcprofError("a study reads its script once for each size. Give --from a file.")


def _sizes(job: JobSpec, options: argparse.Namespace) -> list[Size]:
    """Every combination that has a task for each node."""
    from hpcprof.collect.study import Size
    from hpcprof.slurm.directives import parse_script
    from hpcprof.slurm.render import render

    request: sbatch.Options = {}
    if options.tasks or options.nodes:
        request = parse_script(render(job).text).request(os.environ, job.flags)
    cpus = options.cpus or [sbatch.count(request, "cpus-per-task") or 1]
    every = starmap(Size, product(cpus, options.tasks or [None], options.nodes or [None]))
    tasks, nodes = sbatch.count(request, "ntasks"), sbatch.count(request, "nodes") or 1
    sizes = [size for size in every if (size.tasks or tasks or math.inf) >= (size.nodes or nodes)]
    if len(sizes) < 2:
        raise HpcprofError(
            "fewer than two of these sizes have a task for each node. Ask for more tasks or "
            "fewer nodes."
        )
    return sorted(sizes, key=lambda size: size.order)


def _start_all(
    job: JobSpec,
    options: argparse.Namespace,
    folder: Path,
    start: Callable[[JobSpec, Size], str | None],
) -> None:
    """``start`` returns a job id, or raises HpcprofError for a size that cannot run."""
    from hpcprof.collect.study import Trial, write_study

    # Every size once before any repeat, so that a drift in the machine's speed favours none.
    runs = product(range(1, options.repeats + 1), _sizes(job, options))
    trials = [Trial(size.cpus, n, tasks=size.tasks, nodes=size.nodes) for n, size in runs]
    varied = [field for field in _OPTIONS if getattr(options, field)]
    name = job.request.get("job-name") or (job.source or Path(job.program[0])).name
    folder.mkdir(parents=True)
    write_study(folder, name, trials)
    try:
        for index, trial in enumerate(trials):
            try:
                job_id = start(_sized(job, trial, varied, folder), trial.size)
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
        tell(f"the study goes on without a run on {trial.size.label}: {trial.problem}")


def _sized(job: JobSpec, trial: Trial, varied: Sequence[str], folder: Path) -> JobSpec:
    counts = {field: str(getattr(trial, field)) for field in varied}

    def filled(words: tuple[str, ...]) -> tuple[str, ...]:
        for field, count in counts.items():
            words = tuple(word.replace(f"{{{field}}}", count) for word in words)
        return words

    # Tracing slows the serial part more than the rest, which would bend the curve.
    profiler = "sample" if job.recording.profiler == "auto" else job.recording.profiler
    recording = job.recording._replace(profiler=profiler)
    job = replace(job, program=filled(job.program), args=filled(job.args), recording=recording)
    job = job.with_flags({_OPTIONS[field]: count for field, count in counts.items()})
    return job.with_results((folder / trial.folder_name).absolute())


def _submit_all(job: JobSpec, options: argparse.Namespace, folder: Path) -> list[Submitted]:
    from hpcprof.slurm.submit import submit

    submitted: list[Submitted] = []
    tell_once = cache(tell)

    def start(sized: JobSpec, size: Size) -> str:
        submitted.append(submit(sized, tell_once))
        tell(f"submitted job {submitted[-1].job_id} with {size.label}.")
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

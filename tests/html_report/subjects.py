"""A real subject for each kind of page, made once from generated run folders."""

import dataclasses
import tempfile
from functools import cache
from pathlib import Path

from benchmarks import synthetic
from benchmarks.synthetic_jobs import HEALTHY, TASK, WASTEFUL, make_phases
from hpcprof.analysis.comparison import compare
from hpcprof.analysis.scaling import summarize_study
from hpcprof.analysis.summary import summarize
from hpcprof.collect.run import read_run
from hpcprof.collect.study import StudyRecord, Trial
from tests.analysis.builders import make_array
from tests.report.rendering import render
from tests.report.subjects import models
from tests.support import DATA


@cache
def recorded(job=WASTEFUL, **changes):
    with tempfile.TemporaryDirectory() as results:
        return read_run(synthetic.write_job(Path(results), dataclasses.replace(job, **changes)))


@cache
def summary(job=WASTEFUL, **changes):
    return summarize(recorded(job, **changes))


@cache
def array():
    with tempfile.TemporaryDirectory() as results:
        task = dataclasses.replace(TASK, seconds=100)
        return make_array("5000", map(read_run, synthetic.write_array(Path(results), 20, task)))


@cache
def study():
    """A tenth of the job is serial, and the largest size has not started."""
    trials = [(Trial(32, 1, "7032"), None)]
    for cpus in (1, 2, 4, 8, 16):
        phases = make_phases(read=1, featurize=9, epoch=7.5 / cpus, save=0.01)
        seconds = 2 * sum(phase.weight for phase in phases)
        run = recorded(id=str(7000 + cpus), cpus=cpus, phases=phases, seconds=seconds)
        trials.append((Trial(cpus, 1, run.job.id), run))
    return summarize_study(StudyRecord("train.py", tuple(trials)))


@cache
def comparison():
    return compare(summary(), summary(HEALTHY, id="4830", seconds=630))


@cache
def audit():
    from hpcprof.audit import build

    return build.audit([DATA / "sacct" / "all-fields.psv"])


SUBJECTS = {
    "run": lambda: summary(gpus=1),
    "many nodes": lambda: summary(nodes=6, cpus=4, seconds=120),
    "array": array,
    "study": study,
    "comparison": comparison,
    "audit": audit,
    "model": lambda: models()[1:],
}


def page_of(subject):
    return render(subject, "html")

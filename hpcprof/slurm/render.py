"""A job as the text of a profiled batch script."""

from __future__ import annotations

from pathlib import Path

from hpcprof.slurm.directives import parse_script
from hpcprof.slurm.existing_script import render_existing
from hpcprof.slurm.job import JobSpec
from hpcprof.slurm.new_script import render_new
from hpcprof.slurm.preflight import results_problem
from hpcprof.slurm.rendered import Rendered


def render(job: JobSpec) -> Rendered:
    rendered = render_existing(job, job.source) if job.source else render_new(job)
    rendered.notes += job.notes
    rendered.notes += [
        f"{problem.message} It is passed on, in case your Slurm is newer. {problem.fix}"
        for problem in parse_script(rendered.text).unfamiliar
    ]
    if problem := results_problem(Path(job.recording.results)):
        rendered.notes.append(problem.sentence)
    return rendered

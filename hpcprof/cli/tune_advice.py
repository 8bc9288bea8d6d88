"""The script that `tune` proposes, and what the user should know about it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hpcprof.accounting.sizing import cautious, made_safe
from hpcprof.analysis.memory_request import step_memory
from hpcprof.analysis.model import Recommendation
from hpcprof.analysis.sizing import CurrentRequest, Need
from hpcprof.analysis.thresholds import thresholds_from
from hpcprof.analysis.tuning import tuned
from hpcprof.cli.past_jobs import chosen_past_jobs
from hpcprof.cli.tune_runs import Evidence, jobs_of_script, named_jobs, none_completed
from hpcprof.config import load_config
from hpcprof.masking import MASK
from hpcprof.slurm.body_checks import command_lines
from hpcprof.slurm.check import overruled
from hpcprof.slurm.directives import Script, parse_script
from hpcprof.slurm.editing import with_option
from hpcprof.slurm.fixed_counts import counts_left_behind
from hpcprof.slurm.restating import NodeShare, restated
from hpcprof.text import listed, plural


def advise(
    path: Path, script: Script, runs: Sequence[str], results: Path | None
) -> tuple[Script, list[str]]:
    config, asked = load_config(), script.request({}, {})
    limits = thresholds_from(config.thresholds)
    name = asked.get("job-name") or path.name
    if runs:
        jobs = named_jobs(runs, results or Path(config.recording.results), limits)
        used = [(job, job.completed + job.others) for job in jobs]
        notes = list(_of_other_scripts(jobs, path, name))
    else:
        jobs = jobs_of_script(path, name, chosen_past_jobs(results), limits)
        used = _telling(jobs)
        if not used:
            raise none_completed(path, jobs)
        notes = list(_left_out(jobs, [job for job, _ in used]))
        if _was_edited(script, used[0][0].script_text):
            notes.append(
                "warning: its commands have changed since the last run, and may need more."
            )
    needs = _with_steps_of(script, [need for _, some in used for need in some])
    doubt = next((job.doubt for job, _ in used[: None if runs else 1] if job.doubt), None)
    if all(job.is_recorded for job in jobs):
        advice, seen = tuned(needs, asked, limits, doubt)
    else:
        advice, seen = tuned(needs, asked, cautious(limits), doubt)
        advice = made_safe(advice, seen)
    ids = listed([job.job_id for job, _ in used])
    notes.insert(0, f"Sized over {plural(len(needs), 'run')}: {ids}. {_reasons(advice)}".strip())
    edited, warnings = _applied(script, advice, seen[0].current, str(path))
    return edited, notes + warnings


def _with_steps_of(script: Script, needs: Sequence[Need]) -> list[Need]:
    """An srun's own memory counts though no run shows it, as in a branch that none took."""
    body = "\n".join(command_lines(script).values()).replace("\\\n", " ")
    asked = [step_memory(srun) for srun in re.findall(r"\bsrun\s.*", body)]
    return [
        replace(need, reserved=max(filter(None, [need.reserved, *asked]), default=None))
        for need in needs
    ]


def _telling(jobs: Sequence[Evidence]) -> list[tuple[Evidence, list[Need]]]:
    """The completed runs, and those killed at a limit with no job completed since."""
    used: list[tuple[Evidence, list[Need]]] = []
    for job in jobs:
        is_past = any(newer.completed for newer, _ in used)
        if needs := job.completed + ([] if is_past else job.killed):
            used.append((job, needs))
    return used


def _left_out(jobs: Sequence[Evidence], used: Sequence[Evidence]) -> Iterator[str]:
    if ids := [job.job_id for job in jobs if job not in used]:
        yield f"Left out, for not having completed: {listed(ids)}. Name the runs to count them."
    for problem in [job.unreadable for job in jobs if job.unreadable][:1]:
        yield f"warning: a record cannot be read, and is left out: {problem}"


def _was_edited(script: Script, recorded: str | None) -> bool:
    """Unknown, and so false, where the record has masked a secret."""
    if recorded is None or MASK in recorded:
        return False
    was, now = (filter(None, command_lines(s).values()) for s in (parse_script(recorded), script))
    return list(was) != list(now)


def _of_other_scripts(jobs: Sequence[Evidence], path: Path, name: str) -> Iterator[str]:
    for job in jobs:
        if job.script and os.path.realpath(job.script) != os.path.realpath(path):
            yield f"warning: job {job.job_id} ran another script, {job.script}."
        elif job.name not in (None, name):
            yield f"warning: job {job.job_id} is named {job.name}, and may have run another script."


def _reasons(advice: Recommendation) -> str:
    """As a report gives them, but here the script's own memory option stays."""
    text = re.sub(r" ?--mem takes the place of [^.]*\.", "", advice.explanation or "")
    return text.replace("the slowest task", "the slowest run").strip()


def _applied(
    script: Script, advice: Recommendation, now: CurrentRequest, name: str
) -> tuple[Script, list[str]]:
    options = dict(line.removeprefix("#SBATCH --").split("=", 1) for line in advice.directives)
    has_layout = options.keys() & {"nodes", "ntasks"}
    cpus = advice.cpus_per_task or (
        now.request.cpus_per_task or 1 if has_layout else now.cpus_per_task
    )
    node_cpus = min(cpus * now.tasks, now.node_cpus * cpus // now.cpus_per_task)
    node = NodeShare(max(node_cpus, cpus), now.request.gpus)
    edited, changes = script, restated(options, script.request({}, {}), node)
    for option, value in changes.items():
        edited = with_option(edited, option, value)
    lines = {edited.components[0][option].line for option in changes}
    problems = [problem for problem in overruled(edited, {}) if problem.line in lines]
    layout = changes | options if changes else {}
    problems += counts_left_behind(edited, (now.cpus_per_task, cpus), layout)
    warnings = [f"warning: {problem.located(name)}" for problem in problems]
    if changes and len(script.components) > 1:
        warnings.append("Only the first part of a heterogeneous job is recorded, and so tuned.")
    return edited, warnings

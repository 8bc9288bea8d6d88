"""What accounting cannot show of a job, and how to see it next time."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator

from hpcprof.accounting import sizing
from hpcprof.accounting.asking import Answer, reason_of
from hpcprof.accounting.figures import Figures
from hpcprof.masking import masked_text
from hpcprof.slurm.job_rows import NoAccounting, Row
from hpcprof.text import plural
from hpcprof.units import format_duration

_CPU_UNKNOWN = {
    "not-started": "it ran for under a second, and Slurm counts whole seconds",
    "running": "Slurm stores it when a step ends, and there is no reading from sstat, which "
    "answers only a job's owner on its own cluster",
    "impossible": "Slurm's figure is more than the allocation holds: the job was not bound to its "
    "CPUs, or the record is damaged",
    "killed": "the job was killed before Slurm recorded any",
}
_WAITS_FOR = {
    "Priority": "jobs of higher priority are ahead of it",
    "Resources": "it is next, and waits for its resources to come free",
    "Dependency": "it waits for another job",
    "DependencyNeverSatisfied": "the job that it waits for failed, so it will never start",
    "JobHeldUser": "it is held, until `scontrol release`",
    "JobHeldAdmin": "an administrator has held it",
    "BeginTime": "it was told to start later",
    "PartitionTimeLimit": "its time limit is longer than the partition allows",
}


def why_waiting(job: Row) -> str:
    reason = job["Reason"]
    if reason in ("", "None"):
        return ""
    return f": {_WAITS_FOR[reason]} ({reason})" if reason in _WAITS_FOR else f" ({reason})"


def of_answer(answer: Answer) -> Iterator[str]:
    if isinstance(answer.database_error, NoAccounting):
        yield "This cluster keeps no accounting, so Slurm has no figures for a step that has ended."
    elif answer.database_error:
        yield (
            f"Slurm's accounting database cannot be reached ({reason_of(answer.database_error)}), "
            "so there are no figures for a step that has ended."
        )
    if answer.controller_error:
        yield (
            f"Slurm's controller cannot be reached ({reason_of(answer.controller_error)}), so the "
            "job's state may be out of date."
        )


def of_job(job: Figures) -> Iterator[str]:
    if not job.has_started:
        return
    if job.unknown:
        usual = "Slurm has none on record, as where a site does not gather it"
        yield f"Its CPU time is unknown: {_CPU_UNKNOWN.get(job.unknown, usual)}."
    elif job.is_running:
        yield "The figures are those so far, from Slurm's samples of the running steps (sstat)."
    elif job.is_from_samples:
        yield (
            "Slurm misses some of the CPU time of the processes that are alive when it kills a "
            "job, so the true efficiency may be higher."
        )
    if job.peak_memory_bytes is None:
        yield "Its peak memory is unknown: Slurm has no sample of it."
    elif not sizing.is_well_sampled(job):
        yield (
            "Slurm samples memory, by default every 30 s, and may have missed the peak of a job "
            f"of {format_duration(job.elapsed_seconds)}. No less memory is advised from it."
        )
    elif sizing.fills_its_memory(job):
        yield (
            "Slurm's peak can include the file cache, and pages that several processes share once "
            "for each. The job may need much less, so no change of memory is advised."
        )
    if "first-node-memory" in job.flags:
        yield f"With no srun step, Slurm saw only the first of the job's {job.nodes} nodes."
    if job.gpus and job.gpu_busy is None:
        yield f"Slurm has no readings of the use of its {plural(job.gpus, 'GPU')}."


def what_a_record_adds(job: Figures) -> str:
    if not job.has_started:
        return f"Nothing is recorded of it. To record a job, submit it with:\n{how_to_record(job)}"
    now = f"`hpcprof attach {job.rows.id}` records it now. " * job.is_running
    return (
        "This job was not recorded, and Slurm's accounting has only totals. They cannot show which "
        "line or command left cores idle, when, or whether busy cores worked or only spun. "
        f"{now}To record it next time:\n{how_to_record(job)}"
    )


def how_to_record(job: Figures) -> str:
    """One command, which works from the current folder."""
    row = job.rows.job
    program, _, arguments = masked_text(row.get("SubmitLine", "")).partition(" ")
    if os.path.basename(program) in ("srun", "salloc") or row.get("BatchFlag") == "0":
        return "hpcprof run -- COMMAND"
    # Slurm joins the words with spaces, which loses their quoting.
    options, *wrapped = re.split(r"(?<!\S)--wrap[= ]", arguments, maxsplit=1)
    script = row.get("Command", "")  # which may have its arguments after it
    is_plain = re.fullmatch(r"[\w@%+=:,./ -]*", options) and " " not in row["JobName"]
    if arguments and is_plain:
        # A word with a dash may be the command's, or sbatch's own again.
        for command in wrapped:
            arguments = f"{options}--wrap {'COMMAND' if ' -' in command else shlex.quote(command)}"
    elif script.startswith("/") and (" " not in script or os.path.isfile(script)):
        arguments = shlex.quote(script)
    else:
        arguments = "YOUR-USUAL-ARGUMENTS"
    folder = row["WorkDir"]
    is_here = not folder or os.path.realpath(folder) == os.path.realpath(".")
    return f"{'' if is_here else f'cd {shlex.quote(folder)} && '}hpcprof sbatch {arguments}"

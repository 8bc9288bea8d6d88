"""A scaling study's folder: study.json, and a results folder for each run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from hpcprof.collect.files import read_json
from hpcprof.collect.locate import find_runs
from hpcprof.collect.model import Run
from hpcprof.collect.run import read_run
from hpcprof.errors import HpcprofError
from hpcprof.record import atomic, layout
from hpcprof.record.job_files import StudyFile, TrialRow
from hpcprof.text import plural
from hpcprof.units import MIB


class Size(NamedTuple):
    """One of the requests that a study tries. Its tasks and nodes are None unless they vary."""

    cpus: int  # per task
    tasks: int | None = None
    nodes: int | None = None

    @property
    def is_cpus_only(self) -> bool:
        return not (self.tasks or self.nodes)

    @property
    def order(self) -> tuple[int, int, int]:
        """The smallest first, and then the one with fewer nodes or tasks."""
        return self.cpus * (self.tasks or self.nodes or 1), self.nodes or 0, self.tasks or 0

    @property
    def label(self) -> str:
        """``4 CPUs``, ``8 tasks``, or ``8 tasks of 4 CPUs over 2 nodes``."""
        cpus, nodes = plural(self.cpus, "CPU"), plural(self.nodes or 0, "node")
        if not self.tasks:
            return nodes + f" with {cpus} a task" * (self.cpus > 1) if self.nodes else cpus
        tasks = plural(self.tasks, "task") + f" of {cpus}" * (self.cpus > 1)
        return f"{tasks} over {nodes}" if self.nodes else tasks

    @property
    def short(self) -> str:
        """For a sentence that has already named the unit."""
        return str(self.cpus) if self.is_cpus_only else self.label

    @property
    def options(self) -> dict[str, int]:
        """As sbatch names them."""
        named = {"nodes": self.nodes, "ntasks": self.tasks, "cpus-per-task": self.cpus}
        return {name: count for name, count in named.items() if count}


@dataclass(frozen=True)
class Trial(TrialRow):
    """One run that the study asked for."""

    @property
    def size(self) -> Size:
        return Size(self.cpus, self.tasks, self.nodes)

    @property
    def folder_name(self) -> str:
        return layout.trial_name(self.cpus, self.repeat, self.tasks, self.nodes)


@dataclass(frozen=True)
class StudyRecord:
    name: str
    trials: tuple[tuple[Trial, Run | None], ...]


def write_study(folder: Path, name: str, trials: Sequence[Trial]) -> None:
    study = StudyFile(format_version=layout.FORMAT_VERSION, name=name, runs=trials)
    atomic.replace_file(str(folder / layout.STUDY), study.to_json(indent=1))


def read_study(folder: Path, read: Callable[[Path], Run] = read_run) -> StudyRecord:
    study = read_json(StudyFile, folder, layout.STUDY, limit=MIB)
    if study.format_version > layout.FORMAT_VERSION:
        raise HpcprofError(f"{folder} was made by a newer hpcprof. Upgrade hpcprof to open it.")
    trials = [Trial(**vars(row)) for row in study.runs if row.cpus]
    if not trials:
        raise HpcprofError(f"{folder / layout.STUDY} lists no runs; was it copied whole?")
    return StudyRecord(study.name or folder.name, tuple(_read(folder, t, read) for t in trials))


def _read(study: Path, trial: Trial, read: Callable[[Path], Run]) -> tuple[Trial, Run | None]:
    """The last attempt. A damaged run must not spoil the others."""
    results = study / trial.folder_name
    try:
        if results.is_symlink():
            raise HpcprofError(f"{results} is a link, and a study holds only its own runs.")
        runs = [read(folder) for folder in find_runs(results)]
    except HpcprofError as error:
        return replace(trial, problem=str(error)), None
    return trial, max(runs, key=lambda run: run.job.attempt, default=None)

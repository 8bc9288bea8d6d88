"""A scaling study's folder: study.json, and a results folder for each run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcprof.collect.files import read_json
from hpcprof.collect.locate import find_runs
from hpcprof.collect.model import Run
from hpcprof.collect.run import read_run
from hpcprof.errors import HpcprofError
from hpcprof.record import atomic, layout
from hpcprof.record.job_files import StudyFile, TrialRow
from hpcprof.units import MIB


@dataclass(frozen=True)
class Trial(TrialRow):
    """One run that the study asked for."""

    @property
    def folder_name(self) -> str:
        return layout.trial_name(self.cpus, self.repeat)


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
        return Trial(trial.cpus, trial.repeat, trial.job_id, str(error)), None
    return trial, max(runs, key=lambda run: run.job.attempt, default=None)

"""A scaling study's folder: study.json, and a results folder for each run."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from hpcprof.collect.files import Fields, read_json
from hpcprof.collect.locate import find_runs
from hpcprof.collect.model import Run
from hpcprof.collect.run import read_run
from hpcprof.errors import HpcprofError
from hpcprof.record import atomic, layout
from hpcprof.units import MIB


@dataclass(frozen=True)
class Trial:
    """One run that the study asked for."""

    cpus: int
    repeat: int
    job_id: str | None = None
    problem: str | None = None  # why it did not run, or cannot be read

    @property
    def folder_name(self) -> str:
        return f"cpus{self.cpus}-run{self.repeat}"


@dataclass(frozen=True)
class StudyRecord:
    name: str
    trials: tuple[tuple[Trial, Run | None], ...]


def write_study(folder: Path, name: str, trials: Sequence[Trial]) -> None:
    content = {
        "format_version": layout.FORMAT_VERSION,
        "name": name,
        "runs": [asdict(trial) for trial in trials],
    }
    atomic.replace_file(str(folder / layout.STUDY), json.dumps(content, indent=1).encode())


def read_study(folder: Path, read: Callable[[Path], Run] = read_run) -> StudyRecord:
    study = Fields(read_json(folder, layout.STUDY, limit=MIB))
    if (study.integer("format_version") or 0) > layout.FORMAT_VERSION:
        raise HpcprofError(f"{folder} was made by a newer hpcprof. Upgrade hpcprof to open it.")
    trials = [
        Trial(cpus, entry.integer("repeat") or 1, entry.text("job_id"), entry.text("problem"))
        for entry in study.children("runs")
        if (cpus := entry.integer("cpus"))
    ]
    if not trials:
        raise HpcprofError(f"{folder / layout.STUDY} lists no runs; was it copied whole?")
    return StudyRecord(
        study.text("name") or folder.name, tuple(_read(folder, t, read) for t in trials)
    )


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

"""What a user means by RUN: a folder, a job id, some profile files, or the newest job."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcprof.collect.files import read_json
from hpcprof.errors import HpcprofError
from hpcprof.record import layout
from hpcprof.record.job_files import JobRow, Manifest
from hpcprof.units import MIB

_JOB_FOLDER = re.compile(layout.RUN_NAME)


@dataclass(frozen=True)
class RunFolder:
    path: Path


@dataclass(frozen=True)
class ArrayFolders:
    array_job_id: str
    paths: tuple[Path, ...]  # each task's last attempt, in task order


@dataclass(frozen=True)
class StudyFolder:
    path: Path


@dataclass(frozen=True)
class ProfileFiles:
    paths: tuple[Path, ...]


Target = RunFolder | ArrayFolders | StudyFolder | ProfileFiles


class NothingRecorded(HpcprofError):
    """There is no such run, or none yet."""


def locate(words: Sequence[str], results: Path) -> Target:
    paths = [Path(word) for word in words]
    if not paths:
        return _newest(results)
    if all(path.is_file() for path in paths):
        return ProfileFiles(tuple(paths))
    if len(paths) > 1:
        odd = next(path for path in paths if not path.is_file())
        if not odd.exists() and not _JOB_FOLDER.fullmatch(str(odd)):
            raise HpcprofError(f"{odd} does not exist.")
        raise HpcprofError(
            "give one run, or several profile files. `hpcprof compare` takes two runs, "
            "and `hpcprof audit` any number."
        )
    path = paths[0]
    target: Target | None
    if target := _folder_target(path):
        return target
    if _JOB_FOLDER.fullmatch(path.name):
        folder = results if path.parent == Path() else path.parent
        if target := by_job_id(path.name, folder):
            return target
        if not path.is_dir():
            raise NothingRecorded(
                f"{folder} has no record of job {path.name}. If it ran, give --results the "
                "folder that it was recorded in."
            )
    if path.is_dir():
        inner = path / results.name
        return _newest(inner if inner.is_dir() and not _recorded_in(path) else path)
    if target := _folder_target(results / path):
        return target
    raise HpcprofError(f"{path} does not exist. Give a run folder, a job id or a profile file.")


def find_runs(folder: Path, on_error: Callable[[OSError], None] | None = None) -> Iterator[Path]:
    """Every whole run at or below ``folder``. Links to folders are not followed."""
    for parent, subfolders, files in os.walk(folder, onerror=on_error):
        subfolders.sort()
        if layout.MANIFEST in files and _looks_like_run(Path(parent)):
            subfolders.clear()
            if layout.WINDOW not in os.path.basename(parent):
                yield Path(parent)


def source_mode(target: Target) -> int:
    """The widest mode for a file that quotes the target's sources."""
    if isinstance(target, ProfileFiles):
        return 0o666
    mode = 0o666
    for folder in _folders_of(target):
        with contextlib.suppress(OSError):
            readers = (folder / layout.SOURCES).stat().st_mode & 0o044
            mode &= 0o600 | readers | readers >> 1
    return mode


def job_of(target: RunFolder | ArrayFolders) -> JobRow:
    """What the manifest says of the job, or of an array's first task."""
    return _job_in(RunFolder(target.paths[0]) if isinstance(target, ArrayFolders) else target)


def _folders_of(target: RunFolder | ArrayFolders | StudyFolder) -> Iterable[Path]:
    if isinstance(target, ArrayFolders):
        return target.paths
    return [target.path] if isinstance(target, RunFolder) else find_runs(target.path)


def _looks_like_run(folder: Path) -> bool:
    """Tells our manifest.json from another program's. One of ours counts even if damaged."""
    if (folder / layout.NODES).is_dir() or (folder / layout.END).exists():
        return True
    try:
        return read_json(Manifest, folder, layout.MANIFEST, limit=MIB).hpcprof_version is not None
    except HpcprofError:
        return bool(_JOB_FOLDER.fullmatch(folder.name))


def _folder_target(path: Path) -> RunFolder | StudyFolder | None:
    if os.path.lexists(path / layout.MANIFEST):
        return RunFolder(path)
    return StudyFolder(path) if os.path.lexists(path / layout.STUDY) else None


def _recorded_in(results: Path) -> list[RunFolder | StudyFolder]:
    if not results.is_dir():
        return []
    return [target for path in results.iterdir() if (target := _folder_target(path))]


def _newest(results: Path) -> Target:
    if target := _folder_target(results):
        return target
    recorded = _recorded_in(results)
    if not recorded:
        raise NothingRecorded(
            f"there is no recorded job in {results}. Profile one with `hpcprof run` or "
            "`hpcprof submit`, or name a job id or a folder. `hpcprof list` shows your runs."
        )
    newest = max(recorded, key=_started_at)
    match = _JOB_FOLDER.fullmatch(newest.path.name)
    return (match and match["task"] and by_job_id(match["job"], results)) or newest


def _started_at(target: RunFolder | StudyFolder) -> float:
    """The start is taken from the manifest, since copying a folder changes its files' times."""
    return _job_in(target).started_at or target.path.stat().st_mtime


def _job_in(target: RunFolder | StudyFolder) -> JobRow:
    try:
        return read_json(Manifest, target.path, layout.MANIFEST, limit=16 * MIB).job
    except HpcprofError:
        return JobRow()


def by_job_id(
    job_id: str, results: Path, *, by_plain_id: bool = True
) -> RunFolder | ArrayFolders | None:
    """``by_plain_id`` also reads every manifest, where no folder's name has the id."""
    paths = list(results.iterdir()) if results.is_dir() else []
    matches = [
        (match, path)
        for path in paths
        if (match := _JOB_FOLDER.fullmatch(path.name))
        and job_id in (match["job"], match["id"], match[0])
        and _folder_target(path)
    ]
    matches.sort(key=lambda pair: [int(pair[0][n] or 0) for n in ("task", "attempt", "run")])
    last_of_each = {match["id"]: path for match, path in matches}
    if job_id.isdecimal() and any(match["task"] for match, _ in matches):
        return ArrayFolders(job_id, tuple(p for i, p in last_of_each.items() if i != job_id))
    if matches:
        return RunFolder(matches[-1][1])
    # An array task has a plain id too, which %j and SLURM_JOB_ID give.
    tasks = _recorded_in(results) if by_plain_id else []
    tasks = [t for t in tasks if _job_in(t).slurm_job_id == job_id and not _job_in(t).window]
    windows = [_folder_target(p) for p in paths if p.name.startswith(job_id + layout.WINDOW)]
    found = tasks or [window for window in windows if window]
    return RunFolder(max(found, key=_started_at).path) if found else None

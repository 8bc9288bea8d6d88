"""The user's recorded runs, wherever they were written."""

from __future__ import annotations

import os
import pwd
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hpcprof.collect.files import read_json
from hpcprof.errors import HpcprofError
from hpcprof.record import known_folders, layout
from hpcprof.record.job_files import JobRow, Manifest
from hpcprof.record.settings import DEFAULT_RESULTS
from hpcprof.units import MIB


def known_runs(also: Iterable[Path] = ()) -> list[Path]:
    """The folders of whole runs, newest first. ``also`` names more results folders to look in."""
    return [folder for folder, job in known_jobs(also).items() if not job.window]


def known_jobs(also: Iterable[Path] = ()) -> dict[Path, JobRow]:
    """Those and the windows that `attach` recorded, each with what its manifest says."""
    runs = [run for results in results_folders(also) for run in _own_runs(results)]
    runs.sort(key=lambda run: (run[1].started_at or 0.0, run[0]), reverse=True)
    return dict(runs)


def results_folders(also: Iterable[Path] = ()) -> list[Path]:
    """``also``, the default folder here, and those that the user's jobs have written to."""
    named = (*map(str, also), DEFAULT_RESULTS, *known_folders.remembered())
    return list(dict.fromkeys(Path(os.path.realpath(f)) for f in named if os.path.isdir(f)))


def _own_runs(results: Path) -> Iterator[tuple[Path, JobRow]]:
    with suppress(OSError):
        for folder in results.iterdir():
            with suppress(OSError, HpcprofError):
                manifest = read_json(Manifest, folder, layout.MANIFEST, limit=16 * MIB)
                if manifest.hpcprof_version and _is_own(folder, manifest.job):
                    yield folder, manifest.job


def _is_own(folder: Path, job: JobRow) -> bool:
    """A group may share a results folder, and a file server may give every file one owner."""
    if folder.stat().st_uid == os.getuid():
        return True
    try:
        return job.user == pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return False

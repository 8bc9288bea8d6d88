"""From the words on a command line to what a report is about."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from hpcprof.analysis import array, scaling
from hpcprof.analysis.summary import summarize
from hpcprof.collect.locate import ArrayFolders, ProfileFiles, RunFolder, Target
from hpcprof.collect.model import Run
from hpcprof.collect.run import read_run
from hpcprof.config import load_config
from hpcprof.errors import HpcprofError
from hpcprof.report.tables import Subject


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Reading makes millions of tuples and no cycles, so the usual collections only cost time."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_collecting_seldom()
def load_subject(target: Target) -> Subject:
    thresholds = load_config().thresholds
    if isinstance(target, RunFolder):
        return summarize(read_run(target.path), thresholds)
    if isinstance(target, ArrayFolders):
        return _load_array(target, thresholds)
    if isinstance(target, ProfileFiles):
        from hpcprof.collect.lprof import read_profile_files

        return summarize(read_profile_files(target.paths), thresholds)
    from hpcprof.collect.study import read_study

    return scaling.summarize_study(read_study(target.path), thresholds)


def _load_array(target: ArrayFolders, thresholds: Mapping[str, float]) -> array.ArraySummary:
    # Filled as the runs are read, one at a time, so that a large array is never held whole.
    notes: list[str] = []
    runs = _readable_runs(target.paths, notes)
    return array.summarize_array(target.array_job_id, runs, thresholds, notes)


def _readable_runs(folders: Sequence[Path], notes: list[str]) -> Iterator[Run]:
    """One damaged task must not hide the others."""
    problems = []
    for folder in folders:
        try:
            yield read_run(folder)
        except (HpcprofError, OSError) as error:
            problems.append(str(error))
    if len(problems) == len(folders):
        raise HpcprofError(problems[0])
    if problems:
        notes.append(
            f"{len(problems):,} of the {len(folders):,} task folders could not be read. "
            f"The first: {problems[0]}"
        )

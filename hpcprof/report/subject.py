"""From the words on a command line to what a report is about."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from hpcprof.agent.cpus import usable_cpus
from hpcprof.analysis import array, scaling
from hpcprof.analysis.array_model import ArraySummary
from hpcprof.analysis.summary import summarize
from hpcprof.analysis.thresholds import Thresholds, thresholds_from
from hpcprof.collect.locate import ArrayFolders, ProfileFiles, RunFolder, Target
from hpcprof.collect.model import Run
from hpcprof.collect.run import read_run
from hpcprof.config import load_config
from hpcprof.errors import HpcprofError
from hpcprof.report.sharing import shared_map
from hpcprof.report.tables import Subject
from hpcprof.slurm.accounts import Accounts

_TASKS_A_PROCESS = 100  # fewer are read too soon to be worth another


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
def load_subject(target: Target, most_processes: int = 1, *, ask_slurm: bool = True) -> Subject:
    """More than one process means a fork, which is safe only in hpcprof's own program."""
    thresholds = load_config().thresholds
    read = partial(read_run, accounts=Accounts() if ask_slurm else None)
    if isinstance(target, RunFolder):
        return summarize(read(target.path), thresholds)
    if isinstance(target, ArrayFolders):
        return _load_array(target, read, thresholds_from(thresholds), most_processes)
    if isinstance(target, ProfileFiles):
        from hpcprof.collect.lprof import read_profile_files

        return summarize(read_profile_files(target.paths), thresholds)
    from hpcprof.collect.study import read_study

    return scaling.summarize_study(read_study(target.path, read), thresholds)


def _load_array(
    target: ArrayFolders, read_task: Callable[[Path], Run], limits: Thresholds, most_processes: int
) -> ArraySummary:
    def digest(folder: Path) -> array.Digest | str:
        """One damaged task must not hide the others."""
        try:
            run = read_task(folder)
        except (HpcprofError, OSError) as error:
            return str(error)
        return array.digest_task(run, limits)

    folders = target.paths
    processes = min(most_processes, len(usable_cpus()), 1 + len(folders) // _TASKS_A_PROCESS)
    read = shared_map(digest, folders, processes)
    problems = [each for each in read if isinstance(each, str)]
    if len(problems) == len(folders):
        raise HpcprofError(problems[0])
    notes = [
        f"{len(problems):,} of the {len(folders):,} task folders could not be read. "
        f"The first: {problem}"
        for problem in problems[:1]
    ]
    digests = [each for each in read if not isinstance(each, str)]
    return array.summarize_array(target.array_job_id, digests, limits, notes)

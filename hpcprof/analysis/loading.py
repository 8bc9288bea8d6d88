"""Reads and analyses whatever a report is about: a run, an array or a study."""

from __future__ import annotations

import gc
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from hpcprof.agent.cpus import usable_cpus
from hpcprof.analysis import array, scaling
from hpcprof.analysis.array_model import ArraySummary
from hpcprof.analysis.model import Summary
from hpcprof.analysis.remedies import Remedies
from hpcprof.analysis.scaling_model import Study
from hpcprof.analysis.summary import summarize
from hpcprof.analysis.thresholds import Thresholds, thresholds_from
from hpcprof.collect.locate import ArrayFolders, ProfileFiles, RunFolder, Target
from hpcprof.collect.model import Run
from hpcprof.collect.run import read_run
from hpcprof.config import load_config
from hpcprof.errors import HpcprofError
from hpcprof.slurm.accounts import Accounts

Subject = Summary | ArraySummary | Study

_TASKS_A_PROCESS = 100  # fewer than this are read in less time than it takes to start a process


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
def load_subject(
    target: Target,
    most_processes: int = 1,
    *,
    ask_slurm: bool = True,
    accounts: Accounts | None = None,
) -> Subject:
    """More than one process means a fork, which is safe only in hpcprof's own program."""
    config = load_config()
    thresholds, remedies = config.thresholds, Remedies(config.remedies)
    read = partial(read_run, accounts=(accounts or Accounts()) if ask_slurm else None)
    if isinstance(target, RunFolder):
        return summarize(read(target.path), thresholds, remedies)
    if isinstance(target, ArrayFolders):
        return _load_array(target, read, thresholds_from(thresholds), remedies, most_processes)
    if isinstance(target, ProfileFiles):
        from hpcprof.collect.lprof import read_profile_files

        return summarize(read_profile_files(target.paths), thresholds, remedies)
    from hpcprof.collect.study import read_study

    return scaling.summarize_study(read_study(target.path, read), thresholds, remedies)


def _load_array(
    target: ArrayFolders,
    read_task: Callable[[Path], Run],
    limits: Thresholds,
    remedies: Remedies,
    most_processes: int,
) -> ArraySummary:
    folders = target.paths
    processes = min(most_processes, len(usable_cpus()), 1 + len(folders) // _TASKS_A_PROCESS)
    read = _digests(partial(_digest, read_task, limits, remedies), folders, processes)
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


def _digest(
    read: Callable[[Path], Run], limits: Thresholds, remedies: Remedies, folder: Path
) -> array.Digest | str:
    """A damaged task gives its error as text, since it must not hide the others."""
    try:
        run = read(folder)
    except (HpcprofError, OSError) as error:
        return str(error)
    return array.digest_task(run, limits, remedies)


def _digests(
    digest: Callable[[Path], array.Digest | str], folders: Sequence[Path], processes: int
) -> list[array.Digest | str]:
    if processes > 1:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        try:
            context = multiprocessing.get_context("fork")
            with ProcessPoolExecutor(processes, context, _end_with_parent) as pool:
                # One chunk each, since every chunk asks Slurm about the array again.
                return list(pool.map(digest, folders, chunksize=-(-len(folders) // processes)))
        except (OSError, RuntimeError):
            pass  # A login node's limits refused or killed a worker, so this process does it all.
        finally:
            for worker in multiprocessing.active_children():
                worker.kill()
                worker.join()
    return list(map(digest, folders))


def _end_with_parent() -> None:
    """A pool's workers would otherwise wait for ever once their parent had been killed."""
    import multiprocessing

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()

"""Every job of an audit, at about 160 bytes each. Unknown is NaN, or 0 where noted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcprof.audit.model import Skipped
from hpcprof.errors import HpcprofError

Records = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

MAX_JOBS = 50_000_000
MOST_SECONDS = 1e15  # past any real figure, and within what the table can hold
_MAX_JOB_NAMES = 1_000_000
_SLICE = 1 << 14  # jobs worked on at once: few enough to stay in the processor's cache

LABELS = ("user", "account", "partition", "qos", "cluster", "state")
_FIGURES = [
    ("elapsed", "f8"),
    ("cpu_seconds", "f8"),
    ("requested_memory", "f8"),
    ("time_limit", "f4"),
    ("cpus", "f4"),
    ("nodes", "f4"),
    ("gpus", "f4"),
    ("billing", "f4"),
    ("jobstats_cpu_seconds", "f4"),
    ("jobstats_memory", "f8"),
    ("mean_gpu_use", "f4"),  # from Jobstats or a run folder
]
# Taken from a job's steps: as their sum, as the largest, and as true of any.
_STEP_SUMS = [
    ("step_cpu_seconds", "f8"),
    ("sampled_cpu_seconds", "f4"),
    ("srun_seconds", "f4"),
    ("gpu_seconds", "f4"),  # for which a GPU was busy, by Slurm's reading
]
_STEP_PEAKS = [("peak_memory", "f8"), ("gpu_memory", "f4"), ("step_tasks", "f4")]  # 0 is unknown
_STEP_MARKS = [
    ("has_steps", "?"),
    ("has_srun", "?"),
    ("step_killed", "?"),
    ("sampled", "?"),  # Slurm took a reading of a step's CPU time
    ("gathered", "?"),  # false when the dump shows that Slurm took no reading at all
    ("gpu_sampled", "?"),
    ("gpu_missed", "?"),  # Slurm's readings leave out some of its GPU use
    ("counts_cache", "?"),  # its peak is a cgroup's, which includes the page cache
]
_FROM_STEPS = [*_STEP_SUMS, *_STEP_PEAKS, *_STEP_MARKS]
JOB = np.dtype(
    [
        ("key", "i8"),  # see job_id.py
        *_FIGURES,
        *_FROM_STEPS,
        *[(label, "i4") for label in (*LABELS, "name")],  # codes; 0 is unknown
        ("submit", "u4"),  # the local clock's reading, as seconds since 1970; 0 is unknown
        ("start", "u4"),
        ("source", "i4"),
        ("steps_filtered", "?"),  # its dump has CPU times, though the step rows were taken out
        ("source_without_cpu", "?"),  # its dump has no CPU time for any job
        ("partial", "?"),  # dumps disagree on its CPU time
        ("measured", "?"),  # its figures come from a run folder
        ("gpu_measured", "?"),  # and so does its GPU use
        (
            "gpu_slices",
            "?",
        ),  # its GPUs are MIG slices, whose use Slurm cannot read and records as 0
        ("live", "?"),  # it still runs, and its figures so far were read
        ("memory_per_cpu", "?"),  # its memory came with its CPUs
        ("old_release", "?"),  # from before Slurm 21.08, whose peaks leave out the page cache
        ("repeated", "?"),  # one of several like jobs that were lost
    ]
)
STEP = np.dtype([("key", "i8"), ("jobs_before", "i8"), ("source", "i4"), *_FROM_STEPS])


_BLANK = np.zeros(1, JOB)
for _name, _ in _FIGURES:
    _BLANK[_name] = np.nan


def blank_jobs(count: int) -> Records:
    return np.frombuffer(bytearray(_BLANK.tobytes()) * count, JOB)


def add_steps(jobs: Records, owners: Ints, steps: Records) -> None:
    for name, _ in _STEP_SUMS:
        jobs[name] += np.bincount(owners, steps[name], len(jobs))
    for name, _ in _STEP_PEAKS:
        peaks = jobs[name].copy()  # `at` is many times slower on a field of records
        np.maximum.at(peaks, owners, steps[name].copy())
        jobs[name] = peaks
    for name, _ in _STEP_MARKS:
        jobs[name][owners[steps[name]]] = True


def take(jobs: Records, positions: Ints | Mask) -> Records:
    """``jobs[positions]``, which NumPy would copy a field at a time."""
    return jobs.view(f"V{jobs.itemsize}")[positions].view(jobs.dtype)


def slices(count: int) -> Iterator[slice]:
    return (slice(start, start + _SLICE) for start in range(0, count, _SLICE))


class Labels:
    """Numbers for texts that repeat. Code 0 stands for none."""

    def __init__(self, limit: int | None = None) -> None:
        self.texts: list[str | None] = [None]
        self._codes = {"": 0}
        self._limit = limit
        self.overflowed = False

    def code(self, text: str | None) -> int:
        text = text or ""
        if text not in self._codes:
            if self._limit is not None and len(self.texts) > self._limit:
                self.overflowed = True
                return 0
            self._codes[text] = len(self.texts)
            self.texts.append(text)
        return self._codes[text]

    def where(self, test: Callable[[str], object]) -> Mask:
        """A table to index with codes: true for the texts that pass."""
        return np.array([text is not None and bool(test(text)) for text in self.texts])


class JobTable:
    """Collects jobs from every source, and what could not be read."""

    def __init__(self) -> None:
        self.labels = {name: Labels() for name in (*LABELS, "job_id")}
        self.labels["name"] = Labels(_MAX_JOB_NAMES)
        self.notes: dict[str, None] = {}
        self.source = ""  # the one being read
        self._sources = Labels()
        # A bytearray grows in place, where joining arrays would need twice the memory.
        self._jobs = bytearray()
        self._strays = bytearray()
        self._skipped_rows: Counter[tuple[str, str]] = Counter()
        self._first_lines: dict[tuple[str, str], int | None] = {}
        self.unreadable: list[Skipped] = []

    def __len__(self) -> int:
        return len(self._jobs) // JOB.itemsize

    @property
    def jobs(self) -> Records:
        """A view of the jobs. Drop it before adding more, as a viewed bytearray cannot grow."""
        return np.frombuffer(self._jobs, JOB)

    def in_state(self, names: Collection[str], jobs: Records) -> Mask:
        found: Mask = self.labels["state"].where(names.__contains__)[jobs["state"]]
        return found

    def add(self, jobs: Records) -> None:
        if len(self) + len(jobs) > MAX_JOBS:
            # Unlike an UnreadableDump, which ends one source, this ends the whole audit.
            raise HpcprofError(f"there are over {MAX_JOBS:,} jobs. Audit a shorter period.")
        jobs["source"] = self._sources.code(self.source)
        self._jobs += jobs.tobytes()

    def add_strays(self, steps: Records) -> None:
        """Keeps steps that do not follow their job's row, as in a dump that was sorted."""
        steps["source"] = self._sources.code(self.source)
        self._strays += steps.tobytes()

    def note(self, sentence: str) -> None:
        self.notes[sentence] = None

    def skip(self, reason: str, rows: int = 1, line: int | None = None) -> None:
        key = (self.source, reason)
        self._skipped_rows[key] += rows
        self._first_lines.setdefault(key, line)

    def skipped(self) -> tuple[Skipped, ...]:
        rows = [Skipped(*key, n, self._first_lines[key]) for key, n in self._skipped_rows.items()]
        return (*self.unreadable, *rows)

    def adopt_strays(self) -> None:
        """Adds each stray step to the last earlier job with its id, or else the first later one."""
        steps, self._strays = np.frombuffer(self._strays, STEP), bytearray()
        if not len(steps):
            return
        jobs = self.jobs
        keys = np.unique(steps["key"])
        ranks = np.searchsorted(keys, jobs["key"]).clip(max=len(keys) - 1)
        positions = np.flatnonzero(keys[ranks] == jobs["key"])
        # Each number packs an id's rank above a job's position, so one search finds a step's job.
        # The two appended numbers match no step, and keep that search inside the array.
        places = np.sort(np.append(ranks[positions] << 32 | positions, [-1, len(keys) << 32]))
        for part in slices(len(steps)):
            some = steps[part]
            rank = np.searchsorted(keys, some["key"])
            after = np.searchsorted(places, rank << 32 | some["jobs_before"])
            place = np.where(places[after - 1] >> 32 == rank, places[after - 1], places[after])
            found = place >> 32 == rank
            positions, owners = np.unique(place[found] & 0xFFFFFFFF, return_inverse=True)
            parents = jobs[positions]
            add_steps(parents, owners, some[found])
            jobs[positions] = parents
            for source, count in Counter(some["source"][~found].tolist()).items():
                self.source = self._sources.texts[source] or ""
                self.skip("a step whose job has no readable row", count)

"""The made-up program and jobs that synthetic.py writes run folders for."""

from __future__ import annotations

from dataclasses import dataclass, replace

from hpcprof.units import GIB

SCRIPT = "/home/user/project/train.py"
SOURCE = '''\
"""Fit a solubility model to a library of molecules."""

import numpy as np

from chem import featurize, fit_epoch, read_library


def prepare(path):
    molecules = read_library(path)
    features = [featurize(m) for m in molecules]
    return np.stack(features)


def train(features, epochs):
    weights = np.zeros(features.shape[1])
    for epoch in range(epochs):
        gram = features.T @ features
        weights = fit_epoch(gram, weights, rate=0.1 / (1 + epoch))
        np.save(f"checkpoint-{epoch}.npy", weights)
    return weights


features = prepare("library.sdf")
weights = train(features, epochs=12)
'''
FIRST_LINES = {"<module>": 1, "prepare": 8, "train": 14}


@dataclass(frozen=True)
class Phase:
    """A stretch of the job, spent on one line."""

    weight: float  # its length, relative to the other phases
    stack: tuple[tuple[str, int], ...]  # function and line, outermost first
    parallel: bool
    busy: float  # of each CPU that it uses
    memory: float  # share of the job's peak reached by its end


def make_phases(read: float, featurize: float, epoch: float, save: float) -> tuple[Phase, ...]:
    prepare, train = ("<module>", 23), ("<module>", 24)
    epochs = 12 * (
        Phase(0.3 * epoch, (train, ("train", 17)), True, 0.99, 1.0),
        Phase(0.7 * epoch, (train, ("train", 18)), True, 0.93, 0.9),
        Phase(save, (train, ("train", 19)), False, 0.4, 0.85),
    )
    return (
        Phase(read, (prepare, ("prepare", 9)), False, 0.6, 0.3),
        Phase(featurize, (prepare, ("prepare", 10)), False, 1.0, 0.7),
        *epochs,
    )


@dataclass(frozen=True)
class Job:
    id: str = "4812"
    name: str = "train.py"
    phases: tuple[Phase, ...] = make_phases(read=0.3, featurize=0.7, epoch=8, save=0.1)
    seconds: float = 2520.0
    nodes: int = 1
    cpus: int = 16  # on each node, as are the memory figures
    peak_memory: int = 26 * GIB
    requested_memory: int = 32 * GIB
    time_limit: float = 3600.0
    gpus: int = 0
    state: str = "COMPLETED"
    exit_code: int = 0
    array_tasks: int | None = None
    # Rows are this many times closer together than the logger writes them by default.
    row_density: float = 1.0
    seed: int = 1


HEALTHY = Job()
WASTEFUL = Job(
    phases=make_phases(read=4, featurize=70, epoch=2, save=0.15),
    peak_memory=11 * GIB,
    requested_memory=64 * GIB,
    time_limit=12 * 3600,
)
WEEK = Job(
    phases=make_phases(read=2, featurize=14, epoch=6.5, save=0.5),
    seconds=7 * 86400,
    cpus=128,
    peak_memory=410 * GIB,
    requested_memory=500 * GIB,
    time_limit=8 * 86400,
)
WIDE = Job(seconds=4 * 3600, nodes=64, cpus=32, time_limit=5 * 3600)
TASK = replace(WASTEFUL, seconds=600, cpus=4, peak_memory=3 * GIB, requested_memory=16 * GIB)

"""The sizes and conditions at which each shape is tried.

A fixed sample runs by default. HPCPROF_TEST_WHOLE_GRID=1 runs all of it, which takes minutes.
"""

import os
import random
import shutil
import zlib
from itertools import cycle
from typing import NamedTuple

from hpcprof.analysis.model import Summary
from hpcprof.analysis.summary import summarize
from hpcprof.collect.run import read_run
from tests.simulator.folder import Conditions, Truth, simulate
from tests.simulator.job import Job
from tests.simulator.shapes import SHAPES

NOISE = 0.04
_ON_ANY = ("quiet", "noisy", "neighbour")
_LOST = ("logger-dies", "no-logger")


class Case(NamedTuple):
    name: str
    cores: int
    nodes: int
    setting: str

    def __str__(self):
        return f"{self.name}-{self.cores}x{self.nodes}-{self.setting}"

    @property
    def shape(self):
        return SHAPES[self.name]

    @property
    def conditions(self):
        seed = zlib.crc32(str(self).encode())
        draw = random.Random(seed).uniform
        changes = {
            "quiet": {"noise": 0.0},
            "noisy": {},
            "neighbour": {"neighbours": round(draw(0.5, 1.0), 2)},
            "logger-dies": {"logger_lost_at": round(draw(0.1, 0.7), 2)},
            "no-logger": {"logger_lost_at": 0},
            "refused": {"sampling_refused": True},
        }
        return Conditions(seed, NOISE)._replace(**changes[self.setting])

    @property
    def command(self):
        """What writes this case's folder."""
        words = [f"python -m tests.simulator {self.name} FOLDER"]
        options = {"cores": self.cores, "nodes": self.nodes} | self.conditions._asdict()
        for name, value in options.items():
            if value is not None and value is not False:
                words.append(f"--{name.replace('_', '-')}" + f" {value}" * (value is not True))
        return " ".join(words)


class Outcome(NamedTuple):
    case: Case
    job: Job
    truth: Truth
    summary: Summary

    @property
    def warnings(self):
        return [finding for finding in self.summary.findings if finding.severity != "info"]

    def __str__(self):
        found = [f"{each.id} at line {each.line}: {each.message}" for each in self.warnings]
        return "\n".join([self.summary.verdict, *found, self.case.command])


def outcome_of(case, folder):
    job = case.shape.build(case.cores, case.nodes)
    truth = simulate(job, folder, case.conditions)
    summary = summarize(read_run(folder))
    shutil.rmtree(folder)
    return Outcome(case, job, truth, summary)


def cases():
    if os.environ.get("HPCPROF_TEST_WHOLE_GRID"):
        return [
            Case(name, cores, nodes, setting)
            for name, shape in SHAPES.items()
            for cores, nodes in shape.sizes
            for setting in _ON_ANY + _LOST * (nodes > 1)
        ]
    return [case for name in SHAPES for case in _sample(name)]


def _sample(name):
    """Five cases, among which are each number of cores and of nodes, and each kind of setting."""
    rng, sizes = random.Random(name), SHAPES[name].sizes
    cores = sorted({each for each, _ in sizes})
    rng.shuffle(cores)
    fewest, most = min(nodes for _, nodes in sizes), max(nodes for _, nodes in sizes)
    settings = [(fewest, setting) for setting in (*_ON_ANY, rng.choice(_ON_ANY[1:]))]
    settings.append((most, rng.choice(_LOST if most > 1 else _ON_ANY)))
    chosen = (Case(name, each, *rest) for rest, each in zip(settings, cycle(cores)))
    return list(dict.fromkeys(chosen))

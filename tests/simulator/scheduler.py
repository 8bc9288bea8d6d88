"""Works out when each thread does what, under a fair-share scheduler.

Threads are fluids. A stage is cut into a few segments, in each of which a thread spends a steady
share of its time on each act. A node's history is then a sequence of those segments.
"""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from tests.simulator.history import History, Lived, Timeline
from tests.simulator.job import ONE_EACH, until_done

# Threads that finish within this share of a stage of one another do so in one segment.
_CLOSE = 0.1


class _Segment(NamedTuple):
    seconds: float
    alive: set
    spent: list  # of a team, an act and its share of the time, by node, process and thread
    share: np.ndarray  # of a CPU, that each thread gets while it is ready to run


def schedule(job, neighbours, noise, rng):
    """Each node's history. ``neighbours`` is the others' runnable threads for each CPU."""
    machine = _Machine(job, neighbours)
    segments, order, starts = [], [], []
    lifetimes = iter(_lifetimes(job))
    for stages, rounds in job.blocks:
        first = len(segments)
        for stage in stages:
            segments += machine.run(stage, next(lifetimes), noise, rng)
        order += [*range(first, len(segments))] * rounds
        starts += [True, *[False] * (len(segments) - first - 1)] * rounds
    # The script outlasts the nodes that finish early.
    tasks = [each for each in segments[-1].alive if each.launchers]
    last = {job.shell}.union(*(each.launchers for each in tasks))
    segments.append(machine.segment(0.0, last, [], np.ones(machine.size)))
    lengths = np.array([each.seconds for each in segments])[order]
    clocks = 1 if job.nodes_keep_step else max(len(each.nodes) for each in job.programs)
    speeds = rng.uniform(-1, 1, (clocks, 1)) + rng.uniform(-1, 1, (clocks, len(order)))
    ends = np.cumsum(lengths * (1 + noise / 2 * speeds), axis=1)
    elapsed = ends.max() + 0.02
    lived = machine.by_node(segments)
    return [
        History(
            job,
            node,
            lived[node],
            Timeline([*order, len(segments) - 1], [0, *ends[node % clocks], elapsed], [*starts, 0]),
        )
        for node in range(job.nodes)
    ]


def _lifetimes(job):
    """The programs alive in each stage: from the first that names one to the last."""
    named, spans = [], {}
    for stages, rounds in job.blocks:
        block = len(named), len(named) + len(stages) - 1
        for stage in stages:
            first, last = block if rounds > 1 else (len(named), len(named))
            named.append({job.shell}.union(*(load.team.program.lineage() for load in stage.loads)))
            for program in named[-1]:
                spans[program] = spans.get(program, (first,))[0], last
    return [
        names | {p for p, (first, last) in spans.items() if first <= at <= last and not p.brief}
        for at, names in enumerate(named)
    ]


def _allowed_cpus(program, cores):
    """The first CPU of each thread and the one after its last, by process and thread."""
    shape = program.count, program.width
    if program.threads_bound or program.cpus == ONE_EACH:
        own = np.indices(shape)[int(program.threads_bound)] % cores
        return own, own + 1
    cpus = program.cpus or range(cores)
    return np.full(shape, cpus.start), np.full(shape, cpus.stop)


class _Machine:
    """All the job's threads, in one array."""

    def __init__(self, job, neighbours):
        self.job, self.neighbours = job, neighbours
        self.index, self.size, bounds = {}, 0, []
        for program in job.programs:
            shape = len(program.nodes), program.count, program.width
            self.index[program] = self.size + np.arange(np.prod(shape)).reshape(shape)
            self.size += self.index[program].size
            offsets = job.cores * np.array(program.nodes)[:, None, None]
            bounds.append([(offsets + each).ravel() for each in _allowed_cpus(program, job.cores)])
        self.low, self.high = np.concatenate(bounds, axis=1)

    def _of(self, team):
        return self.index[team.program][..., team.span]

    def _fair_share(self, awake, neighbours):
        """Each thread's load is spread over the CPUs that it may use."""
        cpus, reach = self.job.cores * self.job.nodes + 1, self.high - self.low
        rises, falls = (np.bincount(each, awake / reach, cpus) for each in (self.low, self.high))
        below = np.append(0, np.cumsum(np.cumsum(rises - falls)))
        return 1 / np.maximum((below[self.high] - below[self.low]) / reach + neighbours, 1)

    def run(self, stage, alive, noise, rng):
        stage = stage._replace(loads=[self._drawn(load, noise, rng) for load in stage.loads])
        work, fixed, timed, spins = np.zeros((4, self.size))
        for team, seconds, then in stage.loads:
            spins[self._of(team)] = then.on_cpu
            for act, each in seconds.items():
                (work if act.on_cpu and not act.timed else fixed)[self._of(team)] += each
                timed[self._of(team)] += each * act.timed
        left, passed, segments = 1.0 * (work + fixed > 0), 0.0, []
        while left.any():
            share = np.ones(self.size)
            for _ in range(60):
                length = np.maximum(work / share + fixed, 1e-12)
                period = max(length.max(), self._turns(stage, share)) if stage.in_step else length
                rate = (left > 0) / period
                awake = (work / share + timed) * rate + spins * (1 - length * rate)
                fair = self._fair_share(awake, self.neighbours + stage.neighbours)
                if np.abs(fair / share - 1).max() < 1e-3:
                    break
                share = fair
            seconds = _next_change((left * period)[left > 0], passed)
            done = np.minimum(left, seconds * rate)
            spent = list(self._spent(stage, done / seconds, share, length))
            segments.append(self.segment(seconds, alive, spent, share, stage))
            left, passed = np.where(left - done < 1e-9, 0.0, left - done), passed + seconds
        return segments

    def _drawn(self, load, noise, rng):
        """Nodes that do not keep step differ by their clocks instead."""
        shape = self._of(load.team).shape
        error = 1 + noise * rng.uniform(-1, 1, shape if self.job.nodes_keep_step else shape[1:])
        error = np.broadcast_to(error, shape)
        return load._replace(seconds={act: each * error for act, each in load.seconds.items()})

    def _turns(self, stage, share):
        """How long the exclusive acts take, one after another."""
        turns = [
            (each / share[self._of(team)]).sum(axis=(1, 2)).max()
            for team, seconds, _ in stage.loads
            for act, each in seconds.items()
            if act.exclusive
        ]
        return sum(turns)

    def _spent(self, stage, rate, share, length):
        for team, seconds, then in stage.loads:
            threads = self._of(team)
            for act, each in seconds.items():
                stretch = 1 / share[threads] if act.on_cpu and not act.timed else 1
                yield team, act, each * stretch * rate[threads]
            yield team, then, np.clip(1 - (length * rate)[threads], 0, 1).round(9)

    def segment(self, seconds, alive, spent, share, stage=None):
        """Threads that the stage does not name are at rest."""
        resting = np.ones(self.size)
        for load in (stage or until_done()).loads:
            resting[self._of(load.team)] = 0
        teams = [team for each in self.job.programs if each in alive for team in each.teams]
        teams = [team for team in teams if team.serves is None or team.serves in alive]
        parts = []
        for team, act, part in [*spent, *((t, t.rest, resting[self._of(t)]) for t in teams)]:
            if act.behind:
                first = part / np.maximum(part.sum(axis=(1, 2), keepdims=True), 1)
                parts += [(team, act, first), (team, act.behind, part - first)]
            else:
                parts.append((team, act, part))
        return _Segment(seconds, alive, [each for each in parts if each[2].any()], share)

    def by_node(self, segments):
        nodes = [[] for _ in range(self.job.nodes)]
        for program, threads in self.index.items():
            spent = defaultdict(partial(np.zeros, (len(segments), *threads.shape)))
            for at, segment in enumerate(segments):
                for team, act, part in segment.spent:
                    if team.program is program:
                        spent[act][at, ..., team.span] += part
            share = np.array([segment.share[threads] for segment in segments])
            alive = np.array([program in segment.alive for segment in segments])
            cpus = _allowed_cpus(program, self.job.cores)
            for at, node in enumerate(program.nodes):
                here = {act: part[:, at] for act, part in spent.items()}
                nodes[node].append(Lived(program, node, here, share[:, at], alive, cpus))
        return nodes


def _next_change(finishes, passed):
    close = _CLOSE * (passed + finishes.max())
    first = finishes.min()
    return first if first > close else finishes[finishes <= first + close].max()

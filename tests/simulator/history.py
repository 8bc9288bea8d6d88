"""What truly happened on one node."""

from functools import cached_property

import numpy as np

from hpcprof.record import wait_files as waits
from tests.simulator.acts import OVERHEADS, SPIN, WORK


class Timeline:
    """The order in which a node goes through the segments. The last of them ends the job."""

    def __init__(self, order, edges, starts_round):
        self.order, self.edges = np.array(order), np.array(edges)
        self.starts_round = np.array(starts_round, bool)
        self.elapsed = float(edges[-1])
        self._is = np.eye(order[-1] + 1)[self.order]
        pieces = self._is * np.diff(edges)[:, None]
        self._before = np.cumsum(pieces, axis=0) - pieces

    def piece_at(self, times):
        return np.clip(np.searchsorted(self.edges, times) - 1, 0, len(self.order) - 1)

    def until(self, times):
        """The seconds in each segment, up to each of the times."""
        times = np.minimum(times, self.elapsed)
        piece = self.piece_at(times)
        return self._before[piece] + self._is[piece] * (times - self.edges[piece])[..., None]

    def lives(self, alive, brief):
        """The start and the end of each life of a process."""
        now = alive[self.order]
        goes_on = now[:-1] & now[1:] & ~(brief & self.starts_round[1:])
        born, dies = now & ~np.append(False, goes_on), now & ~np.append(goes_on, False)
        return np.column_stack([self.edges[:-1][born], self.edges[1:][dies]])


class Lived:
    """One program on one node. Arrays are rates, by segment, process and thread."""

    def __init__(self, program, node, spent, share, alive, cpus):
        self.program, self.spent, self.share, self.alive = program, spent, share, alive
        self.first_cpu, self.after_last_cpu = cpus
        self.first_rank = program.first_rank + (node - program.nodes[0]) * program.count
        self.lives = self.first_pid = None  # set by the node's History

    def time(self, weight):
        """The share of the time in each act, weighted by a function of the act."""
        parts = (weight(act) * part for act, part in self.spent.items() if weight(act))
        return sum(parts, np.zeros_like(self.share))

    def cpu_in(self, weight):
        return self.time(lambda act: act.on_cpu and weight(act)) * self.share

    def progress(self, name):
        """The rate of one of an act's counters, which is slower on a shared CPU."""
        stretched = self.cpu_in(lambda act: not act.timed and getattr(act, name))
        return stretched + self.time(lambda a: (a.timed or not a.on_cpu) and getattr(a, name))

    @cached_property
    def awake(self):
        return self.time(lambda act: act.on_cpu)

    @cached_property
    def threads(self):
        """How many each process has, by segment."""
        return self.time(lambda act: 1)[:, 0].sum(axis=1).round()

    @cached_property
    def cpu(self):
        return self.awake * self.share

    @cached_property
    def cores(self):
        return self.cpu.sum(axis=(1, 2))

    def rank(self, process):
        return None if self.program.step is None else self.first_rank + process * self._is_task

    @property
    def _is_task(self):
        return bool(self.program.launchers)

    def pid(self, process, life=0):
        return self.first_pid + life * self.program.count + process


class History:
    def __init__(self, job, node, programs, timeline):
        self.job, self.node, self.timeline = job, node, timeline
        self.programs = [each for each in programs if each.alive.any()]
        self.of = {each.program: each for each in self.programs}
        pid = 20_000 + 1_111 * node
        for each in self.programs:
            each.lives, each.first_pid = timeline.lives(each.alive, each.program.brief), pid
            pid += len(each.lives) * each.program.count + 3
        self.cores = self.total(lambda each: each.cpu)

    def total(self, rate):
        """By segment, over all threads."""
        nothing = np.zeros(self.timeline.order[-1] + 1)
        return sum((rate(each).sum(axis=(1, 2)) for each in self.programs), nothing)

    def children(self, parent):
        return [each for each in self.programs if each.program.parent is parent.program]

    def line_of(self, each):
        """The batch script is read on the first node only."""
        line = each.program.line
        return None if line and self.node and line.file == self.job.batch.path else line

    def parts(self, as_sampled=False):
        """The cores in each part of the account of core time, by segment."""

        def kind_of(act):
            # Symbols do not show a polling loop, but its lines do.
            return act.sampled_as if as_sampled and act.kind != SPIN else act.kind

        def busy(*kinds):
            def share(act):
                return kind_of(act) in kinds

            return self.total(lambda each: each.cpu_in(share))

        def in_kernel(act):
            return (kind_of(act) == WORK) * act.kernel

        def held_up(is_storage):
            def counts(act):
                return not (act.on_cpu or act.idle) and (act.kind == waits.STORAGE) == is_storage

            return self.total(lambda each: each.time(counts))

        kernel = self.total(lambda each: each.cpu_in(in_kernel))
        parts = {
            "working": busy(WORK) - kernel,
            "spinning": busy(SPIN),
            "overhead": busy(*OVERHEADS) + kernel,
        }
        left = np.maximum(self.job.cores - self.cores, 0)
        for part, wanted in {
            "unreachable": self._unreachable(),
            "queued": self.total(lambda each: each.awake - each.cpu),
            "storage": held_up(True),
            "waiting": held_up(False),
            "no-work": np.inf,
        }.items():
            parts[part] = np.minimum(left, wanted)
            left = left - parts[part]
        return parts

    def _unreachable(self):
        """The CPUs that none of the processes that have work may use."""
        cpus = np.arange(self.job.cores)
        allowed = np.zeros((len(self.cores), len(cpus)), bool)
        for each in self.programs:
            low, high = each.first_cpu.reshape(-1, 1), each.after_last_cpu.reshape(-1, 1)
            allowed |= (each.cores > 0)[:, None] & ((low <= cpus) & (cpus < high)).any(axis=0)
        return np.where(allowed.any(axis=1), len(cpus) - allowed.sum(axis=1), 0)

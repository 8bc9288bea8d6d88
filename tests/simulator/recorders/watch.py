"""When the logger reads, and what it can know at each reading."""

import numpy as np

from hpcprof.record import wait_files as waits

# The threads that the logger's budgets let it inspect in a second, in processes with one thread
# and with several, and how many it may do in a burst. They were measured with 128 of each.
_INSPECTED_A_SECOND, _BURST = {False: 3.0, True: 40.0}, 200


def over(seconds, rates):
    """Sums of rates by segment, over spans of time that are given as seconds in each segment."""
    return np.einsum("ts,s...->t...", seconds, rates)


class Watch:
    def __init__(self, history, interval, noise, rng, lost_at=None):
        self.history, self.interval, self.noise, self.rng = history, interval, noise, rng
        timeline = history.timeline
        self.complete = lost_at is None
        times = np.arange(interval, lost_at or timeline.elapsed - 0.01, interval)
        times += rng.uniform(0, 0.003, len(times))
        # The last reading of a whole log comes after the last process has ended.
        self.times = np.append(times, timeline.elapsed) if self.complete else times
        self.end = float(self.times[-1])
        self.widths = np.diff(self.times, prepend=0.0)
        self.so_far = timeline.until(self.times)
        self.rows = np.diff(self.so_far, axis=0, prepend=0.0)
        self.whole = self.so_far[-1]
        self.segments = timeline.order[timeline.piece_at(self.times)]
        self.alive = {each: each.alive[self.segments] for each in history.programs}
        for alive in self.alive.values():
            alive[-1] &= not self.complete
        self.running = {each: self._caught(each, each.awake) for each in history.programs}
        self.blocked = {
            each: self._caught(each, each.time(lambda act: act.kind == waits.STORAGE))
            for each in history.programs
        }
        self.inspected, self.unread = {}, {}
        for threaded in (False, True):
            self._inspect([p for p in history.programs if (p.program.width > 1) == threaded])

    def sampled(self, seconds, period):
        """As a sampler would count it, if there is noise."""
        if not self.noise:
            return seconds
        return self.rng.poisson(np.maximum(seconds, 0) / period) * period

    def _caught(self, each, share):
        """Each process's threads in a state at each reading. Their total is within one of true."""
        expected = share.sum(axis=2)[self.segments] * self.alive[each][:, None]
        order = self.rng.permuted(np.indices(expected.shape)[1], axis=1)
        sums = np.cumsum(np.take_along_axis(expected, order, axis=1), axis=1)
        counts = np.floor(sums + self.rng.uniform(0.001, 0.999, (len(sums), 1)))
        np.put_along_axis(expected, order, np.diff(counts, axis=1, prepend=0.0), axis=1)
        return expected

    def _inspect(self, programs):
        """Processes that have run take turns within a budget, so their counters come late."""
        if not programs:
            return
        has_run = {
            each: (over(self.rows, each.cpu.sum(axis=2)) > 0) & self.alive[each][:, None]
            for each in programs
        }
        wanted = sum(ran.sum(axis=1) * each.program.width for each, ran in has_run.items())
        rate = _INSPECTED_A_SECOND[programs[0].program.width > 1]
        turns, saved = np.ones(len(wanted)), float(_BURST)
        for row, threads in enumerate(wanted):
            saved = min(saved + rate * self.widths[row], _BURST)
            turns[row] = min(saved / threads, 1.0) if threads else 1.0
            saved -= turns[row] * threads
        rounds = np.append(0.0, np.cumsum(turns))[:, None]
        for each, ran in has_run.items():
            places = (np.arange(each.program.count) + 0.5) / each.program.count
            is_read = np.diff(np.floor(rounds + places), axis=0) > 0
            self.unread[each] = ran & ~is_read
            # By reading and process, the time of the last inspection.
            read_at = self.times[:, None] * (is_read & self.alive[each][:, None] | ~ran)
            ended = ~self.alive[each][:, None]
            self.inspected[each] = np.maximum.accumulate(read_at * ~ended, axis=0)

    def as_inspected(self, each, rate):
        """A counter's sum over a program's processes at each reading."""
        seconds = self.history.timeline.until(self.inspected[each])
        if each.program.brief:
            return over(self.so_far, rate.sum(axis=(1, 2)))
        return np.einsum("tps,sp->t", seconds, rate.sum(axis=2))

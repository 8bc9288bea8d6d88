"""How often to sample: fast while the job is young, and then as often as a small cost allows."""

from __future__ import annotations

import time
from random import random

from hpcprof.agent.observed import Observed

_LONGEST_PERIOD = 5.0
_YOUNG_SECONDS, _GROWN_SECONDS = 10.0, 50.0
# Shares of one core. Early in a job they limit the sampler alone, and later the whole logger.
_YOUNG_COST, _YOUNG_COST_WITH_A_CORE_FREE = 0.025, 0.06
_GROWN_COST, _GROWN_COST_A_PYTHON = 0.0024, 0.00012
_LEAST_SHARE_FOR_SAMPLING = 0.3
_SEARCHES_AN_AGE = 30  # with no Python in sight, one is still found within this part of the job
_SCRIPT_SAMPLES_AN_AGE = 60  # from the first minute on, a script costs no more samples
# A short job needs many samples at once, so the first moments may cost this much extra CPU.
_CREDIT_SECONDS, _SECONDS_TO_SPEND_CREDIT = 0.06, 1.0
_FIRST_GUESS_AT_COST = 0.001
# The running means change slowly. Otherwise the time to the next burst would depend on the line
# that was just seen, which would bias the samples.
_BURSTS_A_MEAN, _SECONDS_A_MEAN = 16, 20.0


class Pace:
    def __init__(self, cpus: int, origin: float, observed: Observed | None = None) -> None:
        self._observed = observed or Observed()
        self.period = 0.0
        self.cpus, self._origin = cpus, origin
        self._cost, self._credit = _FIRST_GUESS_AT_COST, _CREDIT_SECONDS
        self._cores = self._other_work = 0.0
        self._updated, self._cpu_seconds = origin, self.logger_cpu_seconds()

    def next_gap(
        self, now: float, cost: float, cores: float, pythons: int, *, has_scripts: bool = False
    ) -> float:
        """``cost`` is the CPU time of the last burst, and ``cores`` how busy the job was."""
        seconds, self._updated = max(now - self._updated, 1e-6), now
        before, self._cpu_seconds = self._cpu_seconds, self.logger_cpu_seconds()
        other_work = (self._cpu_seconds - before - cost) / seconds
        self._other_work += (other_work - self._other_work) * min(seconds / _SECONDS_A_MEAN, 1.0)
        self._cores += (cores - self._cores) / _BURSTS_A_MEAN
        # A one-off cost, such as attaching to a process, is kept out of the mean. It is paid from
        # the credit, which slows the next bursts.
        self._cost += (min(cost, 3 * self._cost) - self._cost) / _BURSTS_A_MEAN
        age = now - self._origin
        share = self._share(age, pythons)
        self._credit = min(self._credit + share * seconds - cost, _CREDIT_SECONDS)
        if age < _YOUNG_SECONDS:
            share += max(self._credit, 0.0) / _SECONDS_TO_SPEND_CREDIT
        period = (self._cost + max(-self._credit, 0.0) / _BURSTS_A_MEAN) / share
        if not pythons:
            looks = _SCRIPT_SAMPLES_AN_AGE if has_scripts else _SEARCHES_AN_AGE
            period = max(period, min(age / looks, 1.0))
        self.period = min(period, _LONGEST_PERIOD)
        return self.period * (0.5 + random())  # uneven, so as not to keep step with a loop

    def logger_cpu_seconds(self) -> float:
        """The observers have budgets of their own, and take nothing from the sampler's."""
        return time.process_time() - self._observed.own_cpu_seconds

    def _share(self, age: float, pythons: int) -> float:
        whole = _GROWN_COST + _GROWN_COST_A_PYTHON * pythons
        grown = max(whole - self._other_work, _LEAST_SHARE_FOR_SAMPLING * whole)
        # With every core busy, the sampler's time is taken from the job.
        young = _YOUNG_COST_WITH_A_CORE_FREE
        if self._cores > self.cpus - 0.5:
            young = min(young, max(_YOUNG_COST, 0.01 * self.cpus))
        maturity = min(max((age - _YOUNG_SECONDS) / (_GROWN_SECONDS - _YOUNG_SECONDS), 0.0), 1.0)
        return float(max(young, grown) ** (1 - maturity) * grown**maturity)

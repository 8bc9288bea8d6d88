"""A cap on the CPU time that one kind of costly reading may take."""

from __future__ import annotations

import time


class Budget:
    """Work done in ``with budget:`` is paid from a credit that refills as time passes."""

    def __init__(self, share_of_core: float, burst_seconds: float) -> None:
        self.share_of_core = share_of_core
        self._burst = self._credit = burst_seconds
        self._refilled = time.monotonic()
        self._entered = 0.0

    def available(self) -> bool:
        now = time.monotonic()
        earned = (now - self._refilled) * self.share_of_core
        self._credit, self._refilled = min(self._burst, self._credit + earned), now
        return self._credit > 0

    def __enter__(self) -> None:
        self._entered = time.thread_time()

    def __exit__(self, *_: object) -> None:
        self._credit -= time.thread_time() - self._entered

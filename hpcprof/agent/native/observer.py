"""Native samples: CPU time by library and function, and how much of it was spinning or overhead."""

from __future__ import annotations

import math
import os
import select

from hpcprof.agent import clock, cpus
from hpcprof.agent.cgroup import JobCgroup
from hpcprof.agent.native import events
from hpcprof.agent.native.sampler import Sampler
from hpcprof.agent.native.symbols import Symbols
from hpcprof.agent.native.tally import Tally
from hpcprof.agent.native.unsampled import RuntimeWatch
from hpcprof.agent.node import NodeRecord
from hpcprof.agent.observer import Observer
from hpcprof.record import layout
from hpcprof.record.native_files import NativeFile

# Symbols are read once this much CPU time lacks them. It doubles with each start of the reader.
_WORTH_READING_SECONDS = 0.25
_MOST_PROMPT_STARTS = 8
# How long samples wait for symbols, and how long the job's end does.
_HOLD_SECONDS, _LAST_WAIT_SECONDS = 3.0, 0.25
# The end waits only for files that hold this share of the job's CPU time.
_WORTH_WAITING_SHARE = 0.1
_LONGEST_PAUSE_SECONDS = 60.0
# The agent and the reader of symbols both count against the job's memory limit.
_SPARE_BYTES = 64 << 20


class NativeObserver(Observer):
    subject, file = "Native samples", layout.NATIVE

    def __init__(self, record: NodeRecord, poll: select.poll) -> None:
        super().__init__(record, poll)
        self._refusal = events.find_refusal(len(cpus.usable_cpus()))
        self._sampler = None if self._refusal else Sampler(record)
        self._symbols, self._runtimes = Symbols(poll), RuntimeWatch()
        self._tally = Tally(self._sampler.period if self._sampler else 0.0)
        self._settled_at, self._write_at = record.origin, 0.0
        self._cpu = self._spinning = self._overhead = 0.0  # as of the last tick
        if self._sampler:
            poll.register(self._sampler.rings.bell, select.POLLIN)
            try:
                self._sampler.start()
            except Exception:
                self.close()
                raise

    def wake(self, now: float, ready: set[int]) -> None:
        if self._sampler and self._sampler.rings.bell in ready:
            self._sampler.catch_up()
        if self._symbols.answers in ready:
            self._symbols.receive()

    def tick(self, now: float) -> None:
        ledger, tally, observed = self.record.ledger, self._tally, self.record.observed
        if self._sampler:
            tally.add(*self._sampler.take(now), ledger.cpu_seconds, ledger.system_seconds)
            if not self._awaits_symbols(now) or now - self._settled_at > _HOLD_SECONDS:
                tally.settle()
                self._settled_at = now
            self._advance_counters()
        if self._sampler and tally.is_trusted:
            observed.spinning_seconds, observed.overhead_seconds = self._spinning, self._overhead
        else:
            observed.spinning_seconds = observed.overhead_seconds = None
            self._runtimes.look(ledger.living)

    def to_file(self, *, final: bool) -> NativeFile | None:
        age, tally = clock.now() - self.record.origin, self._tally
        if age < self._write_at and not final:
            return None
        self._write_at = age + min(age / 4, _LONGEST_PAUSE_SECONDS)
        if not self._sampler:
            return NativeFile(refusal=self._refusal and self._refusal.reason, notes=self._notes())
        if final:
            tally.settle()
            self._symbols.stop()
        libraries, functions = tally.rows()
        return NativeFile(
            samples=tally.samples,
            period_seconds=round(self._sampler.period, 6),
            cpu_seconds=round(self.record.ledger.cpu_seconds, 3),
            system_seconds=round(tally.system_seconds, 3),
            spinning_system_seconds=round(tally.spinning_system_seconds, 3),
            collecting_seconds=round(tally.overhead["collecting"], 3),
            serializing_seconds=round(tally.overhead["serializing"], 3),
            threads=tally.threads.rows(),
            libraries=libraries,
            functions=functions,
            notes=self._notes(),
        )

    def close(self) -> None:
        observed = self.record.observed
        observed.spinning_seconds = observed.overhead_seconds = None
        observed.executions_whole_since = None
        self._symbols.stop()
        if self._sampler:
            self.poll.unregister(self._sampler.rings.bell)
            self._sampler.close()

    def _advance_counters(self) -> None:
        """Samples that waited are let in as a row has room for them, and all at the job's end."""
        tally, ledger = self._tally, self.record.ledger
        room = max(ledger.cpu_seconds - self._cpu, 0.0) if ledger.living else math.inf
        spinning = tally.spinning_user_seconds + tally.spinning_system_seconds
        gain = min(spinning - self._spinning, room)
        self._overhead += min(tally.overhead_seconds - self._overhead, room - gain)
        self._spinning, self._cpu = self._spinning + gain, ledger.cpu_seconds

    def _awaits_symbols(self, now: float) -> bool:
        """Ask for the symbols that are worth reading. True if the samples should wait for them."""
        tally, symbols, ledger = self._tally, self._symbols, self.record.ledger
        symbols.receive()
        tally.unread = {each: s for each, s in tally.unread.items() if not each.is_read}
        seconds = sum(tally.unread.values())
        # A runtime's symbols decide what its time counts as, so they are never put off for long.
        decisive = sum(s for each, s in tally.unread.items() if each.rules)
        is_due = seconds >= _WORTH_READING_SECONDS * 2**symbols.starts
        is_due |= decisive >= _WORTH_READING_SECONDS and symbols.starts < _MOST_PROMPT_STARTS
        is_worth_waiting = seconds >= _WORTH_WAITING_SHARE * ledger.cpu_seconds
        may_start = is_due and self._has_memory_to_spare()
        if symbols.is_running or (may_start and (ledger.living or is_worth_waiting)):
            symbols.ask(sorted(tally.unread, key=lambda each: -tally.unread[each]))
        if not ledger.living:  # the job has probably ended, and this is the log's last row
            symbols.finish(_LAST_WAIT_SECONDS if is_worth_waiting else 0.0)
            return False
        return symbols.is_busy or bool(seconds and not symbols.starts and self._is_young(now))

    def _has_memory_to_spare(self) -> bool:
        job = os.environ.get("SLURM_JOB_ID")
        limit = JobCgroup(job).memory_limit_bytes() if job else None
        return not limit or limit - self.record.memory.current_bytes > _SPARE_BYTES

    def _is_young(self, now: float) -> bool:
        return now - self.record.origin < _HOLD_SECONDS / 2

    def _notes(self) -> list[str]:
        if self.record.observed.spinning_seconds is not None or not self._runtimes.has_found:
            return []
        reason = self._refusal.reason if self._refusal else "too much of the job went unsampled"
        return [f"Waiting in MPI, OpenMP or BLAS may look busy here, because {reason}."]

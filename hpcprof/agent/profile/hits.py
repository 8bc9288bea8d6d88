"""The traced lines of all of a node's processes, summed into one .lprof file."""

from __future__ import annotations

import pickle

from hpcprof.probe.message import Counts, Function, Message
from hpcprof.record.profile_files import ProfileFile, SourceLine

# The name under which line_profiler 3.5 to 5.1 can all find the class.
_LINE_STATS = b"line_profiler._line_profiler\nLineStats\n"


class Hits:
    def __init__(self) -> None:
        self.changed = False
        self._functions: dict[Function, dict[int, list[int]]] = {}
        self._has_marks = self._stopped = False
        self._cost_seconds = 0.0
        self._running: dict[str, list[tuple[str, int]]] = {}  # by process, as it last reported

    @property
    def files(self) -> set[str]:
        return {function[0] for function in self._functions}

    def add(self, record: Message) -> None:
        """Take in whatever a probe's record says of tracing."""
        if "tracing_stopped" in record:
            self._stopped = self.changed = True
        if "tracing" in record:
            self._cost_seconds += record["tracing"]
            self._running[record["process"]] = record["running"]
            if not record["running"]:
                del self._running[record["process"]]
            self._add_counts(record["hits"], record["marked"])
            self.changed = True

    def _add_counts(self, counts: Counts, marked: bool) -> None:
        """All code is traced only until a mark is met, so the first mark discards other counts."""
        if marked and counts and not self._has_marks:
            self._has_marks, self._functions = True, {}
        if marked != self._has_marks:
            return
        for (file, first_line, name, line), (hits, nanoseconds) in counts.items():
            lines = self._functions.setdefault((file, first_line, name), {})
            total = lines.setdefault(line, [0, 0])
            total[0] += hits
            total[1] += nanoseconds

    def to_file(self) -> ProfileFile:
        """The part of profile.json that is about tracing."""
        running = {SourceLine(*line) for lines in self._running.values() for line in lines}
        return ProfileFile(
            tracing_seconds=round(self._cost_seconds, 6),
            tracing_stopped=self._stopped,
            unfinished_lines=sorted(running),
        )

    def to_lprof(self) -> bytes:
        timings = {
            function: [(line, *total) for line, total in sorted(lines.items()) if total[0] > 0]
            for function, lines in self._functions.items()
        }
        # Pickled by hand around the state, so that the agent need not import line_profiler.
        state = pickle.dumps({"timings": timings, "unit": 1e-9}, protocol=2)
        protocol, body = state[:2], state[2:-1]
        instance = pickle.GLOBAL + _LINE_STATS + pickle.EMPTY_TUPLE + pickle.NEWOBJ
        return protocol + instance + body + pickle.BUILD + pickle.STOP

"""How a job is recorded: the settings that travel from a command to the agent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

DEFAULT_RESULTS = "hpcprof-results"
SHORTEST_INTERVAL = 0.01


class Recording(NamedTuple):
    """A NamedTuple, since importing dataclasses would slow every job's start."""

    profiler: str = "auto"
    interval: float = 1.0
    results: str = DEFAULT_RESULTS
    include: tuple[str, ...] = ()
    trace_for: float | None = None
    native: bool = False
    # What the script requests, since older Slurm does not tell a job its own limit.
    time_limit: float | None = None
    script: str | None = None  # the user's file, of which the batch script is a copy
    flag_lines: tuple[int, ...] = ()  # the #SBATCH lines that the copy has gained
    generated: str | None = None  # a checksum of the batch script, where hpcprof wrote all of it
    command: tuple[str, ...] = ()  # what is recorded; it follows the options, and is none of them
    summary: bool = True  # whether a batch job's standard error ends with one

    def to_args(self) -> list[str]:
        """The options of ``hpcprof supervise``, each as one ``--name=value`` word."""
        args = [f"--profiler={self.profiler}", f"--results={self.results}"]
        if self.interval != Recording().interval:
            args.append(f"--interval={self.interval:.10g}")
        args += [f"--include={package}" for package in self.include]
        if self.trace_for is not None:
            args.append(f"--trace-for={self.trace_for:.10g}")
        if self.native:
            args.append("--native")
        if not self.summary:
            args.append("--no-summary")
        if self.time_limit is not None:
            args.append(f"--time-limit={self.time_limit:.10g}")
        if self.script:
            args.append(f"--script={self.script}")
        if self.flag_lines:
            args.append(f"--flag-lines={','.join(map(str, self.flag_lines))}")
        if self.generated:
            args.append(f"--generated={self.generated}")
        return args

    @classmethod
    def from_args(cls, args: Sequence[str]) -> Recording:
        """The reverse of ``to_args``. An option from another release is passed over."""
        pairs = [arg.removeprefix("--").partition("=")[::2] for arg in args]
        given, default = dict(pairs), cls()
        return cls(
            profiler=given.get("profiler", default.profiler),
            interval=float(given.get("interval", default.interval)),
            results=given.get("results", default.results),
            include=tuple(value for name, value in pairs if name == "include"),
            trace_for=float(given["trace-for"]) if "trace-for" in given else None,
            native="native" in given,
            time_limit=float(given["time-limit"]) if "time-limit" in given else None,
            script=given.get("script"),
            flag_lines=tuple(map(int, given.get("flag-lines", "").replace(",", " ").split())),
            generated=given.get("generated"),
            summary="no-summary" not in given,
        )

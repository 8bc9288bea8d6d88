"""The choices of ``--profiler``, and what each one does. docs/profilers.md compares them.

A function profiler also has a module of its name in agent/profile/functions, and one in
probe/functions if it traces calls.
"""

from __future__ import annotations

from typing import NamedTuple


class Profiler(NamedTuple):
    name: str
    # What the probe traces inside the job's Python: "nothing", "calls", "all-lines",
    # "marked-lines" (those under @profile), or "kernprof-lines" (if the job runs kernprof itself).
    traces: str = "nothing"
    samples: bool = True  # hpcprof's own sampler reads the job's stacks
    own_file: str | None = None  # what a function profiler leaves in each node's folder
    package: str | None = None  # what the job's Python must have for the tracing
    program: str | None = None  # reads the job from outside, by ptrace
    sees_native: bool = False  # --native adds C frames
    description: str | None = None  # for a generated script's comment, in place of the name

    @property
    def profiles_lines(self) -> bool:
        return self.traces.endswith("-lines")

    @property
    def profiles_functions(self) -> bool:
        return self.own_file is not None

    @property
    def always_traces(self) -> bool:
        """Whether it slows all Python code, with or without @profile marks."""
        return self.traces in ("all-lines", "calls")


PROFILERS = {
    profiler.name: profiler
    for profiler in (
        Profiler(
            "auto",
            "marked-lines",
            package="line_profiler",
            description="a line profiler (as kernprof -l, given @profile)",
        ),
        Profiler(
            "kernprof",
            "all-lines",
            package="line_profiler",
            description="line tracing, as by kernprof -l,",
        ),
        Profiler("sample", "kernprof-lines", description="a line sampler"),
        Profiler("none", samples=False),
        Profiler("cprofile", "calls", own_file="functions.prof"),
        Profiler("pyinstrument", "calls", own_file="pyinstrument.html", package="pyinstrument"),
        Profiler("py-spy", own_file="flamegraph.svg", program="py-spy", sees_native=True),
    )
}


def profiler_named(name: str | None) -> Profiler:
    """A name from another release, or none, is taken for a profiler that only samples."""
    return PROFILERS.get(name or "") or Profiler(name or "")

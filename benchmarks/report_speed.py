"""How long reports take and how large their pages are, and what ten times the data costs."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.synthetic import KINDS, write_example
from benchmarks.tables import print_table
from hpcprof.cli.main import COMMANDS

HPCPROF = (sys.executable, "-m", "hpcprof")
FORMATS = ("text", "json", "html")
# The most seconds that a report of the usual size should take.
TARGETS = {"wasteful": 1, "week": 3, "wide": 10, "array": 10}
# The scale that each kind grows from: small enough to be quick, and large against start-up.
GROWN_FROM = {"week": 1, "wide": 0.25, "array": 0.2}
GROWTH = 10
SLOW_SECONDS = 3  # a command that takes longer is not repeated


def fastest(command: Sequence[object], repeats: int) -> float:
    """Seconds for the whole command, start-up included."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
        if times[-1] > SLOW_SECONDS:
            break
    return min(times)


def measure(kind: str, scale: float, formats: Sequence[str], repeats: int) -> dict[str, float]:
    """Seconds for each format, and the megabytes of the record and of its page."""
    with tempfile.TemporaryDirectory() as scratch:
        results, page = Path(scratch, "results"), Path(scratch, "report.html")
        write_example(kind, results, scale)
        files = (path for path in results.rglob("*") if path.is_file())
        figures = {"record": sum(path.stat().st_size for path in files) / 1e6}
        for format in formats:
            output = ("-o", page) if format == "html" else ()
            command = (*HPCPROF, "report", results, "--format", format, *output)
            figures[format] = fastest(command, repeats)
        figures["page"] = page.stat().st_size / 1e6
    return figures


def print_usual(usual: dict[str, dict[str, float]]) -> None:
    rows = [
        [
            KINDS[kind],
            f"{figures['record']:.1f} MB",
            *(f"{figures[format]:.2f} s" for format in FORMATS),
            f"{TARGETS[kind]} s",
            f"{figures['page']:.2f} MB",
        ]
        for kind, figures in usual.items()
    ]
    print_table(("Job", "Record", "Text", "JSON", "HTML", "Target", "Page"), rows)


def print_growth(kinds: Sequence[str], repeats: int) -> None:
    rows = []
    for kind in (kind for kind in kinds if kind in GROWN_FROM):
        scales = (GROWN_FROM[kind], GROWN_FROM[kind] * GROWTH)
        small, large = (measure(kind, scale, ["html"], repeats) for scale in scales)
        growth = (f"{large[key] / small[key]:.1f}x" for key in ("record", "html"))
        sizes = "{:g} to {:g}".format(*scales)
        rows.append([KINDS[kind], sizes, *growth, f"{large['page']:.2f} MB"])
    print_table(("Job", "Times its usual data", "Record grew", "Time grew", "Larger page"), rows)


def print_help_times(repeats: int) -> None:
    commands = {
        "python -c pass": (sys.executable, "-c", "pass"),
        "hpcprof --help": (*HPCPROF, "--help"),
        **{f"hpcprof {name} --help": (*HPCPROF, name, "--help") for name in COMMANDS},
    }
    rows = [[f"`{name}`", f"{1000 * fastest(c, repeats):.0f} ms"] for name, c in commands.items()]
    print_table(("Command", "Time (target 150 ms)"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--repeats", type=int, default=3, help="the fastest of them counts")
    parser.add_argument("--quick", action="store_true", help="leave out the tenfold sizes")
    options = parser.parse_args()
    usual = {kind: measure(kind, 1, FORMATS, options.repeats) for kind in options.only}
    print_usual(usual)
    if not options.quick:
        print_growth(options.only, options.repeats)
    print_help_times(options.repeats + 2)


if __name__ == "__main__":
    main()

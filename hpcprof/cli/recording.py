"""The options that say how a job is recorded, the same for every command."""

from __future__ import annotations

import argparse
from pathlib import Path

from hpcprof.record.profilers import PROFILERS
from hpcprof.record.settings import DEFAULT_RESULTS, SHORTEST_INTERVAL, Recording
from hpcprof.units import parse_duration


def add_recording_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("recording")
    group.add_argument(
        "--profiler",
        choices=PROFILERS,
        metavar="NAME",
        help=f"one of {', '.join(PROFILERS)}; auto, the default, is kernprof for code with "
        "@profile marks and sample for code with none",
    )
    group.add_argument(
        "--interval", type=_interval, metavar="SECONDS", help="between CPU readings (default: 1)"
    )
    group.add_argument(
        "--results", metavar="FOLDER", help=f"where run folders go (default: {DEFAULT_RESULTS})"
    )
    group.add_argument(
        "--include",
        action="append",
        metavar="PACKAGE",
        help="profile this library's lines as your own; may be repeated",
    )
    group.add_argument(
        "--trace-for",
        type=duration,
        metavar="DURATION",
        help="stop line tracing after this long, such as 90s or 10m",
    )
    group.add_argument("--native", action="store_true", help="C frames too, with py-spy")


def recording_from(options: argparse.Namespace, base: Recording) -> Recording:
    """``base`` with the options that were given laid over it."""
    included = [name for names in options.include or () for name in names.split(",") if name]
    return base._replace(
        profiler=options.profiler or base.profiler,
        interval=options.interval or base.interval,
        results=options.results or base.results,
        include=(*base.include, *included),
        trace_for=options.trace_for or base.trace_for,
        native=options.native or base.native,
    )


def default_results() -> Path:
    from hpcprof.config import load_config

    return Path(load_config().recording.results)


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _interval(text: str) -> float:
    if (seconds := duration(text)) < SHORTEST_INTERVAL:
        raise argparse.ArgumentTypeError(f"the shortest interval is {SHORTEST_INTERVAL} seconds")
    return seconds

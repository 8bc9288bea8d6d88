"""Call stacks in speedscope's file format."""

from __future__ import annotations

from hpcprof import __version__
from hpcprof.analysis.model import Summary
from hpcprof.errors import HpcprofError
from hpcprof.report.render.data import to_json


def as_speedscope(subject: object, table: str | None = None) -> str:
    if table is not None:
        raise HpcprofError(
            "--table does not apply to speedscope. Leave it out, or use --format csv."
        )
    if not isinstance(subject, Summary):
        raise HpcprofError("speedscope shows one run. Name one task or run of these.")
    return to_json(_profiles(subject), indent=None)


def _profiles(summary: Summary) -> dict[str, object]:
    """One profile weighted by wall time and, where it is known, one by CPU time."""
    stacks, job = summary.code.stacks, summary.run.job
    if not stacks:
        raise HpcprofError(
            "this run has no call stacks for speedscope. "
            "Record a Python job with --profiler sample, pyinstrument or py-spy."
        )
    frames = list(dict.fromkeys(frame for stack in stacks for frame in stack.frames))
    index = {frame: position for position, frame in enumerate(frames)}
    samples = [[index[frame] for frame in stack.frames] for stack in stacks]
    weights = {
        "Wall time": [stack.seconds for stack in stacks],
        "CPU time": [stack.cpu_seconds or 0.0 for stack in stacks],
    }
    return {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": " ".join(filter(None, (job.id, job.name))) or "profile",
        "exporter": f"hpcprof@{__version__}",
        "activeProfileIndex": 0,
        "shared": {
            "frames": [{"name": f.function, "file": f.file, "line": f.line} for f in frames]
        },
        "profiles": [
            {
                "type": "sampled",
                "name": name,
                "unit": "seconds",
                "startValue": 0,
                "endValue": sum(seconds),
                "samples": samples,
                "weights": seconds,
            }
            for name, seconds in weights.items()
            if any(seconds) or name == "Wall time"
        ],
    }

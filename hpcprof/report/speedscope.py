"""Call stacks in speedscope's file format."""

from __future__ import annotations

from hpcprof import __version__
from hpcprof.analysis.model import Summary
from hpcprof.errors import HpcprofError


def speedscope(summary: Summary) -> dict[str, object]:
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

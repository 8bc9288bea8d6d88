"""What the user changed between two runs: the request, the script and the sources."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hpcprof.analysis.model import Summary
from hpcprof.groups import grouped


@dataclass(frozen=True)
class RequestChange:
    name: str  # with its unit, as in JSON
    before: float
    after: float


@dataclass(frozen=True)
class FileChange:
    file: str
    before_file: str
    added_lines: int
    removed_lines: int
    diff: str  # unified


@dataclass(frozen=True)
class Edits:
    request: tuple[RequestChange, ...]
    files: tuple[FileChange, ...]
    unchanged_files: tuple[str, ...]
    # A record holds only the files that were seen to run, so these may not be new or gone.
    unpaired_files: tuple[str, ...]


def edits_between(before: Summary, after: Summary) -> Edits:
    old, new = before.run.sources, after.run.sources
    pairs = _paired(old, new)
    changed = [_change(was, old[was], now, new[now]) for now, was in pairs.items()]
    return Edits(
        request=tuple(_request_changes(before, after)),
        files=tuple(change for change in changed if change.diff),
        unchanged_files=tuple(change.file for change in changed if not change.diff),
        unpaired_files=(*sorted(old.keys() - pairs.values()), *sorted(new.keys() - pairs.keys())),
    )


def _request(summary: Summary) -> dict[str, float | None]:
    request = summary.run.request
    return {
        "nodes": len(summary.nodes) or None,
        "tasks": request.tasks,
        "cpus": summary.cpu.requested,
        "gpus": request.gpus or 0 if summary.nodes else None,
        "memory_bytes": summary.memory.requested_bytes,
        "time_limit_seconds": request.time_limit_seconds,
    }


def _request_changes(before: Summary, after: Summary) -> Iterator[RequestChange]:
    """The script's diff misses what was changed on sbatch's command line."""
    new = _request(after)
    for name, was in _request(before).items():
        if was is not None and (now := new[name]) is not None and now != was:
            yield RequestChange(name, was, now)


def _paired(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """Each new file's old one: by its path, then its name, then as the only one left of its kind.

    So a project that was moved, or a script that was copied to be edited, still has a diff.
    """
    pairs: dict[str, str] = {}
    for key in (str, os.path.basename, _kind):
        olds = grouped((path for path in old if path not in pairs.values()), key)
        for same, news in grouped((path for path in new if path not in pairs), key).items():
            if len(news) == len(olds.get(same, ())) == 1:
                was, now = olds[same][0], news[0]
                if key is not _kind or _are_alike(old[was], new[now]):
                    pairs[now] = was
    return pairs


def _kind(path: str) -> str:
    return "python" if path.endswith(".py") else "other"


def _are_alike(old: str, new: str) -> bool:
    return difflib.SequenceMatcher(None, old.split(), new.split()).quick_ratio() >= 0.5


def _change(before_file: str, old: str, file: str, new: str) -> FileChange:
    was, now = (text.removesuffix("\n").split("\n") for text in (old, new))
    lines = list(difflib.unified_diff(was, now, before_file, file, n=1, lineterm=""))
    added, removed = (sum(line.startswith(sign) for line in lines[2:]) for sign in "+-")
    return FileChange(file, before_file, added, removed, "".join(f"{line}\n" for line in lines))

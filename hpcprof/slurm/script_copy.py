"""The profiled copy that sbatch reads, whose path Slurm shows as Command= for the job's life.

Scripts take their folder from that path, or submit it again. So the copy stands beside the user's
script, and once sbatch has read it, it becomes a link to that script.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = ".hpcprof-"
_KEPT_SCRIPTS = ".scripts"  # in the results folder


@contextlib.contextmanager
def script_copy(
    content: bytes, source: Path | None, results: str, afterwards: bytes | None = None
) -> Iterator[Path]:
    """``afterwards`` is what to leave in place of the link."""
    with contextlib.ExitStack() as stack:
        path = None
        if source and source.is_file():
            with contextlib.suppress(OSError):
                path = stack.enter_context(_beside(source.absolute(), content, afterwards))
        if path is None:
            with contextlib.suppress(OSError):
                path = _kept(Path(results, _KEPT_SCRIPTS).absolute(), content)
        if path is None:
            path = _kept(Path(stack.enter_context(tempfile.TemporaryDirectory())), content)
        yield path


@contextlib.contextmanager
def _beside(source: Path, content: bytes, afterwards: bytes | None) -> Iterator[Path]:
    """One name serves every submission of a script, unless several are under way at once."""
    for slot in itertools.count(1):
        path = source.with_name(f"{_PREFIX}{f'{slot}-' * (slot > 1)}{source.name}")
        lock = path.with_name(path.name + ".lock")
        with contextlib.suppress(FileExistsError):
            lock.touch(0o600, exist_ok=False)
            break
    try:
        _write(path, content)
        try:
            yield path
        finally:
            with contextlib.suppress(OSError):
                if afterwards:
                    _write(path, afterwards)
                else:
                    link = _scratch(path)
                    link.symlink_to(source.name)
                    link.replace(path)
    finally:
        lock.unlink(missing_ok=True)


def _kept(folder: Path, content: bytes) -> Path:
    """For a script that has no file of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{hashlib.sha256(content).hexdigest()[:16]}.sbatch"
    _write(path, content)
    return path


def _write(path: Path, content: bytes) -> None:
    """Never through the link, and for the user's eyes alone."""
    partial = _scratch(path)
    try:
        partial.touch(0o600, exist_ok=False)
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _scratch(path: Path) -> Path:
    return path.with_name(f"{_PREFIX}{os.urandom(4).hex()}.tmp")

"""The profiled copy that sbatch reads, whose path Slurm shows as Command= for the job's life.

People submit that path again, so once sbatch has read the copy it becomes a link to the user's
script. Some scripts find their own folder from that path, so theirs is put in that folder.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from hpcprof.slurm.directives import Script, directive_line
from hpcprof.slurm.scriptfile import to_bytes

_PREFIX = ".hpcprof-"
_DAY_SECONDS = 86400
_KEPT_SECONDS = 90 * _DAY_SECONDS


@contextlib.contextmanager
def script_copy(
    content: bytes, source: Path | None, *, beside: bool = False, afterwards: bytes | None = None
) -> Iterator[Path]:
    """``afterwards`` is what to leave in place of the link."""
    original = source.absolute() if source and source.is_file() else None
    name = original.name if original else "job.sbatch"
    left = afterwards or original or content
    with contextlib.ExitStack() as stack:
        path = None
        # A copy of a copy would have a longer name with each job of a chain.
        if original and beside and not name.startswith(_PREFIX):
            with contextlib.suppress(OSError):
                path = stack.enter_context(_hold(original.with_name(_PREFIX + name), content, left))
        if path is None:
            with contextlib.suppress(OSError, RuntimeError):  # RuntimeError: no home folder
                folder = _cache_folder(os.fsencode(original) if original else content)
                path = stack.enter_context(_hold(folder / name, content, left))
        if path is None:
            _write(path := Path(stack.enter_context(tempfile.TemporaryDirectory()), name), content)
        yield path


def named_copy(script: Script, name: str) -> bytes | None:
    """A copy that states the job's name, for a script that may submit its Command= path again.

    The new job would otherwise be named after the link, and escape --dependency=singleton.
    """
    if script.line_of("job-name") or not re.search(r"Command|%o\b", "\n".join(script.lines)):
        return None
    at = max(script.last_directive_line, 1)
    return to_bytes(
        "\n".join([*script.lines[:at], directive_line("job-name", name), *script.lines[at:]])
    )


def original_of(path: Path) -> Path:
    """The user's script, where ``path`` is the link that an earlier submission left."""
    is_ours = path.name.startswith(_PREFIX) or path.parent.parent.match("hpcprof/scripts")
    return path.parent / path.readlink() if is_ours and path.is_symlink() else path


@contextlib.contextmanager
def _hold(wanted: Path, content: bytes, afterwards: bytes | Path) -> Iterator[Path]:
    """Holds ``content`` at ``wanted``, or at a numbered name while another submission uses it."""
    for slot in itertools.count(1):
        path = wanted.with_name(f"{wanted.name}.{slot}") if slot > 1 else wanted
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
                _write(path, afterwards)
    finally:
        lock.unlink(missing_ok=True)


def _cache_folder(key: bytes) -> Path:
    scripts = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hpcprof", "scripts")
    scripts.mkdir(0o700, parents=True, exist_ok=True)
    _remove_old(scripts)
    folder = scripts.absolute() / hashlib.sha256(key).hexdigest()[:16]
    folder.mkdir(exist_ok=True)
    return folder


def _remove_old(scripts: Path) -> None:
    """Once a day, since a workflow leaves thousands, and each would cost its every submission."""
    swept = scripts.with_name("scripts-swept")
    if swept.exists() and time.time() - swept.stat().st_mtime < _DAY_SECONDS:
        return
    swept.touch()
    for old in scripts.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - old.lstat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(old)


def _write(path: Path, content: bytes | Path) -> None:
    """Puts a private file or a link at ``path``. Writing in place would follow the old link."""
    partial = path.with_name(f"{_PREFIX}{os.urandom(4).hex()}.tmp")
    try:
        if isinstance(content, Path):
            partial.symlink_to(content)
        else:
            partial.touch(0o600, exist_ok=False)
            partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

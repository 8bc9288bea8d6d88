"""A script's file with some lines changed: as a patch, or in place with a backup."""

from __future__ import annotations

import difflib
import io
import itertools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from hpcprof.slurm.scriptfile import to_bytes


def with_lines(content: bytes, old: Sequence[str], new: Sequence[str]) -> bytes:
    """``old`` is the file as it was read, without the line ends and the BOM that it keeps here."""
    raw, lines = content.split(b"\n"), []
    ending = b"\r" * raw[0].endswith(b"\r")
    for kind, start, end, first, last in difflib.SequenceMatcher(None, old, new).get_opcodes():
        is_kept = kind == "equal"
        lines += (
            raw[start:end] if is_kept else [to_bytes(line) + ending for line in new[first:last]]
        )
    return b"\n".join(lines)


def as_patch(name: str, old: bytes, new: bytes) -> bytes:
    was, now = (io.BytesIO(content).readlines() for content in (old, new))
    label = os.fsencode(name)
    lines = difflib.diff_bytes(difflib.unified_diff, was, now, label, label)
    unended = b"\n\\ No newline at end of file\n"
    return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


def back_up(path: Path) -> Path:
    """To NAME.bak, or a numbered name, since an earlier backup may be the only original."""
    names = (f"{path.name}.bak{f'.{number}' * (number > 1)}" for number in itertools.count(1))
    backup = next(
        path.with_name(name) for name in names if not os.path.lexists(path.with_name(name))
    )
    backup.touch(0o600, exist_ok=False)
    shutil.copy2(path, backup)
    return backup

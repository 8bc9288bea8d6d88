"""The file that -o names, which is written without harm to what is there."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from hpcprof.errors import HpcprofError
from hpcprof.record import layout


def check_destination(path: Path, inputs: Iterable[str | Path | None]) -> None:
    if path.is_dir():
        raise HpcprofError(f"{path} is a folder. Give -o a file's name, as in {path}/report.html.")
    if not path.parent.is_dir():
        raise HpcprofError(f"cannot write {path}: there is no folder {path.parent}.")
    if path.is_file() and _is_recording(path.resolve()):
        raise HpcprofError(f"{path} is part of a job's record. Give -o another name.")
    if path.is_file() and any(os.path.exists(i) and path.samefile(i) for i in filter(None, inputs)):
        raise HpcprofError(f"{path} is also an input. Give -o another name.")


def _is_recording(path: Path) -> bool:
    if path.name in (layout.MANIFEST, layout.END, layout.SOURCES):
        return path.with_name(layout.MANIFEST).exists()
    nodes = path.parent.parent
    in_node = nodes.name == layout.NODES and nodes.with_name(layout.MANIFEST).exists()
    return in_node or path.suffix in (".lprof", ".prof")


def save(path: Path, chunks: Iterable[bytes], mode: int = 0o666) -> None:
    if path.is_relative_to("/dev/fd") or path.parent == Path("/dev") or path.is_fifo():
        # Such as /dev/null or /dev/stdout, which must be written to and not replaced.
        with path.open("ab") as device:
            device.writelines(chunks)
        return
    path = path.resolve()
    partial = path.with_name(f".hpcprof-{os.urandom(4).hex()}.tmp")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            if path.exists():
                path.open("ab").close()  # a file made read-only is not ours to replace
                os.fchmod(file.fileno(), path.stat().st_mode & (mode | 0o111))
            file.writelines(chunks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

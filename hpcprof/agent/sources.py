"""sources.zip: the profiled files as the job saw them, since people go on editing theirs."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterable, Mapping

from hpcprof.agent.readers import read_bits
from hpcprof.masking import MASK, masked_text
from hpcprof.record import atomic, layout
from hpcprof.record.profile_files import is_python_source

_LARGEST_FILE_BYTES = 2 << 20
_LARGEST_TOTAL_BYTES = 16 << 20
_LONGEST_LEAD = 2000


class SourceBundle:
    def __init__(self, path: str) -> None:
        self._path = path
        self._seen: set[str] = set()
        self._contents: dict[str, bytes] = {}
        self._room = _LARGEST_TOTAL_BYTES
        self._unwritten = False
        self._mode = 0o666

    def add(self, paths: Iterable[str], texts: Mapping[str, bytes]) -> None:
        """``texts`` has the content of those that are not to be read from a file."""
        for path in sorted({*paths, *texts} - self._seen):
            self._seen.add(path)
            content = texts.get(path) or self._read(path)
            if content is not None and len(content) <= self._room:
                content = content if is_python_source(path, content) else _masked(content)
                self._contents[path] = content
                self._room -= len(content)
                self._mode &= read_bits(path, os.path.dirname(self._path))
                self._unwritten = True
        if self._unwritten:
            atomic.replace_file(self._path, self._archive(), self._mode)
            self._unwritten = False

    def _read(self, path: str) -> bytes | None:
        try:
            # A script read from a pipe or a terminal is the job's input: leave it alone.
            if os.path.isfile(path) and os.path.getsize(path) <= min(
                _LARGEST_FILE_BYTES, self._room
            ):
                with open(path, "rb") as file:
                    return file.read()
        except OSError:
            pass
        return None

    def _archive(self) -> bytes:
        import zipfile

        members = {path: f"{n}/{os.path.basename(path)}" for n, path in enumerate(self._contents)}
        members = {path: name.encode(errors="replace").decode() for path, name in members.items()}
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(layout.SOURCE_INDEX, json.dumps(members))
            for path, name in members.items():
                archive.writestr(name, self._contents[path])
        return buffer.getvalue()


def _masked(content: bytes) -> bytes:
    """A shell script is command lines, so it is masked as they are. Each line keeps its number."""
    lines, start = [], ""
    for line in content.decode(errors="surrogateescape").split("\n"):
        words = line.removesuffix("\\")
        # An option can be on one line, and its secret on the next.
        masked, lead = masked_text(start + words), masked_text(start)
        lines.append(
            (masked[len(lead) :] if masked.startswith(lead) else MASK) + line[len(words) :]
        )
        start = (start + words)[-_LONGEST_LEAD:] if words != line else ""
    return "\n".join(lines).encode(errors="surrogateescape")

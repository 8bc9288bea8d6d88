"""The results folders that a user's jobs have written to, as links in the user's home.

One link stands for a whole folder, and making a link is atomic even on NFS. So thousands of array
tasks need no lock, and share one entry.
"""

from __future__ import annotations

import os
import zlib
from contextlib import suppress

# A workflow can give every job a folder of its own, and a home has a quota of files.
MOST_LINKS = 2000


def remember(results: str) -> None:
    """Never fails. A home that is missing, read-only or full leaves the folder unlisted."""
    results = os.path.abspath(results)
    path = os.fsencode(results)
    link = os.path.join(_links(), f"{zlib.crc32(path):08x}{zlib.adler32(path):08x}")
    with suppress(OSError):
        if os.path.islink(link):
            os.utime(link, follow_symlinks=False)
        elif os.environ.get("XDG_STATE_HOME") or os.path.isdir(os.path.expanduser("~")):
            os.makedirs(_links(), 0o700, exist_ok=True)
            os.symlink(results, link)
            _forget_oldest()


def remembered() -> list[str]:
    """The folders, of which some may have gone or be on another machine."""
    folders = []
    with suppress(OSError):
        for entry in list(os.scandir(_links())):
            with suppress(OSError):
                folders.append(os.readlink(entry))
    return folders


def _forget_oldest() -> None:
    entries = list(os.scandir(_links()))
    if len(entries) > MOST_LINKS:
        entries.sort(key=lambda entry: entry.stat(follow_symlinks=False).st_mtime)
        # Half go at once, so that few jobs have to look at every link.
        for entry in entries[: MOST_LINKS // 2]:
            os.unlink(entry)


def _links() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "hpcprof", "results-1")  # the number is the layout's version

"""Keeps the packages that a loaded module has put on PYTHONPATH from hiding hpcprof's own."""

from __future__ import annotations

import os
import sys

import hpcprof


def prefer_own_packages() -> None:
    """Reorders sys.path. PYTHONPATH itself is left alone, since the job inherits it."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if sys.flags.ignore_environment or entries == [""]:
        return
    added = {os.path.abspath(entry) for entry in entries}
    # If hpcprof itself came from PYTHONPATH, its dependencies may too, so the order stays.
    is_from_pythonpath = os.path.dirname(hpcprof.__path__[0]) in added
    kept = [entry for entry in sys.path if entry not in added or not _is_for_another_python(entry)]
    sys.path[:] = kept if is_from_pythonpath else sorted(kept, key=lambda entry: entry in added)


def _is_for_another_python(folder: str) -> bool:
    """As in lib/python3.9/site-packages, whose compiled modules this Python cannot load."""
    own = f"python3.{sys.version_info.minor}"
    versions = (part.rstrip("t") for part in folder.split(os.sep) if part.startswith("python"))
    return any(
        name != own and "." in name and name[6:].replace(".", "", 1).isdecimal()
        for name in versions
    )

"""Which files are the user's own code, and which are libraries."""

from __future__ import annotations

import os
from posix import listdir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .invocation import Invocation

PROBE_FOLDER = os.path.dirname(__file__) + "/"
_HPCPROF_FOLDER = os.path.dirname(os.path.dirname(__file__)) + "/"
_INSTALL_FOLDERS = ("/site-packages/", "/dist-packages/")
_MAX_NAMES = 10_000


class Ownership(dict):  # type: ignore[type-arg]  # Python 3.8 cannot subscript dict
    """Maps a code object's file name to its absolute path, or to "" for a library's."""

    def __init__(
        self,
        invocation: Invocation,
        included: list[str],
        packages: list[str],
        search_path: list[str],
    ) -> None:
        """``packages`` are the entry points'. Only ``included`` opens the standard library."""
        super().__init__()
        self._workdir = invocation.workdir
        self._script = invocation.script and self.absolute(invocation.script)
        self._included = [name.replace(".", "/") for name in included]
        self._packages = self._included + packages
        self._search_path = [self.absolute(folder) + "/" for folder in search_path if folder]
        self._has_installs: dict[str, bool] = {}

    def absolute(self, filename: str) -> str:
        if filename.startswith("<"):
            return filename
        return os.path.normpath(os.path.join(self._workdir, filename))

    def __missing__(self, filename: str) -> str:
        if len(self) > _MAX_NAMES:  # generated code can have a new name every time
            self.clear()
        path = self.absolute(filename)
        self[filename] = result = path if self._is_own(path) else ""
        return result

    def _is_own(self, path: str) -> bool:
        if path == self._script:
            return True
        if path.startswith(("<", _HPCPROF_FOLDER)):
            return False
        for folder in _INSTALL_FOLDERS:
            if folder in path:
                return _within(path.rpartition(folder)[2], self._packages)
        if module := _in_standard_library(path):
            return _within(module, self._included)
        if os.path.dirname(path).endswith("/bin") and not path.endswith(".py"):
            return False  # a console script
        root = max(filter(path.startswith, self._search_path), key=len, default="")
        if root and self._holds_installs(root):
            return _within(path[len(root) :], self._packages)
        return True

    def _holds_installs(self, folder: str) -> bool:
        """True for a folder on PYTHONPATH that ``pip install --target`` filled."""
        if folder not in self._has_installs:
            try:
                found = any(name.endswith(".dist-info") for name in listdir(folder))
            except OSError:
                found = False
            self._has_installs[folder] = found and not (self._script or "").startswith(folder)
        return self._has_installs[folder]


def _in_standard_library(path: str) -> str:
    """What follows the likes of lib/python3.11/ or lib64/python311.zip/."""
    before, _, rest = path.rpartition("/python3")
    version, _, module = rest.partition("/")
    return module if "." in version and os.path.basename(before).startswith("lib") else ""


def _within(relative: str, packages: list[str]) -> bool:
    return any(relative.startswith(name + "/") or relative == name + ".py" for name in packages)

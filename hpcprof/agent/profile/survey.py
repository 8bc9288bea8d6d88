"""What a job's own files say that it will need of the probe, read before it starts.

It follows the scripts that a command names, and the modules of the user's that those import.
"""

from __future__ import annotations

import glob
import os
import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product

from hpcprof.agent.placement import concurrent_steps
from hpcprof.agent.profile.pythonpath import PythonPathUse, own_lines
from hpcprof.probe.invocation import LAUNCHERS, module_behind_stub, read_source

_MOST_FILES = 500
_MOST_ENTRIES = 2000  # of one folder, beyond which it holds data
_MOST_SECONDS = 0.25
_LARGEST_SCRIPT_BYTES = 1 << 20
_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".zsh", ".csh", ".sbatch", ".slurm", ".smk", ".nf")
_RECIPES = {"make": "Makefile", "snakemake": "Snakefile"}
_TAKES_A_SCRIPT = ("source", ".", "bash", "sh", "zsh", "python", "python3")

_WORD = re.compile(r"""[^\s"'`;|&<>()=:,\[\]\\]+""")
_QUOTED = re.compile(r"""(?<=")[^"\n]*\s[^"\n]*(?=")|(?<=')[^'\n]*\s[^'\n]*(?=')""")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_COMMAND = re.compile(
    r"(?m)(?:^|[;|&(]|\s-c |\b(?:srun|exec|time|then|do)\b(?: +-\S+)*)[ \t]*([\w.+-]+)(?![\w/=])"
)
_IMPORT = re.compile(r"""(?m)(?:^|[;:"'])[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))""")
_MARK = re.compile(r"(?m)(?:^|-c )[ \t\"']*@(line_profiler\.)?profile\b")
_OWN_PROFILE = re.compile(r"\bimport\b.*\bprofile\b|\bdef profile\b|\bprofile\s*=[^=]")
_LAUNCH = re.compile(r"\b(srun|mpirun|mpiexec|ibrun|aprun)\b")
_IMPORTS_BY_NAME = re.compile(r"\b(import_module|__import__|runpy|hydra)\b")


class Survey:
    def __init__(self, workdir: str, environ: Mapping[str, str]) -> None:
        self.marked: str | None = None  # a file that has @profile marks
        self.has_bare_marks = False  # which raise NameError unless something defines the name
        self.calls_kernprof = self.launches_tasks = self.asks_about_job = False
        self.incomplete = False  # it runs Python code that could not be read
        self.pythonpath = PythonPathUse()
        self.concurrent_steps: list[str] = []
        self._environ = environ
        search_path = filter(None, environ.get("PYTHONPATH", "").split(os.pathsep))
        self._folders = dict.fromkeys([workdir, *map(os.path.normpath, search_path)])
        self._modules: set[str] = set()
        self._programs: set[str] = set()  # modules that are run, which may be installed
        self._installs: dict[str, None] = {}
        self._seen: set[str] = set()
        self._walked: set[str] = set()
        self._deadline = time.monotonic() + _MOST_SECONDS

    def read_command(self, words: Sequence[str]) -> Survey:
        for word in words:
            self._follow(word, is_script=False)
        return self.read_script(" ".join(words), "the command")

    def read_script(self, text: str, name: str) -> Survey:
        self._read_shell(text, name)
        self._follow_imports()
        return self

    def read_file(self, path: str) -> Survey:
        self._read(path)
        self._follow_imports()
        return self

    def _read(self, path: str, in_package: bool = False) -> None:
        if (real := os.path.realpath(path)) in self._seen or not self._has_time():
            return
        self._seen.add(real)
        source = read_source(path)
        if b"\0" in source:
            return
        text = source.decode(errors="replace")
        if path.endswith(".py") or re.match("#!.*python", text):
            self._add_folders([] if in_package else [os.path.dirname(real)])
            self._read_python(text, path)
            if module := module_behind_stub(path, source):
                self._programs.add(module.partition(".")[0])
        else:
            self._add_folders([os.path.dirname(path)])
            self._read_shell(text, path)

    def _has_time(self) -> bool:
        if len(self._seen) < _MOST_FILES and time.monotonic() < self._deadline:
            return True
        self.incomplete = True
        return False

    def _read_shell(self, text: str, name: str) -> None:
        text = own_lines(text)
        self.pythonpath.read(text, name)
        self.concurrent_steps += concurrent_steps(text)
        self._note_python(text, name)
        text = _VARIABLE.sub(lambda found: self._environ.get(found[1], "*"), text)
        words = _WORD.findall(text)
        self.calls_kernprof |= any(os.path.basename(word) == "kernprof" for word in words)
        pairs = dict.fromkeys(zip(["", *words], words, strict=False))
        assigned = re.findall(r"""=["']?([\w.-]+)""", text)
        moved_to = (word for before, word in pairs if before in ("cd", "pushd") or "/" in word)
        self._add_folders([*moved_to, *assigned])
        for before, word in pairs:
            if before == "-m":
                self._programs.add(word.partition(".")[0])
            elif "/" in word or word.endswith(_SCRIPT_SUFFIXES) or before in _TAKES_A_SCRIPT:
                found = self._follow(word, is_script=before in _TAKES_A_SCRIPT)
                self.incomplete |= word.endswith(".py") and not found and not _QUOTED.search(text)
        for phrase in _QUOTED.findall(text):
            if phrase.endswith(_SCRIPT_SUFFIXES):
                self._follow(phrase, is_script=True)
        for command in {*_COMMAND.findall(text), *(w for w in words if w.startswith("python"))}:
            self._follow_command(command)

    def _follow_command(self, command: str) -> None:
        if command in _RECIPES:
            self._follow(_RECIPES[command], is_script=True)
        folders = (*self._environ.get("PATH", "").split(os.pathsep), *self._bin_folders())
        for folder in folders:
            self._follow(os.path.join(folder, command), is_script=False)

    def _bin_folders(self) -> list[str]:
        return [os.path.join(prefix, "bin") for prefix in self._installs]

    def _read_python(self, text: str, path: str) -> None:
        text = own_lines(text)
        self._note_python(text, path)
        here = os.path.dirname(path)
        for line in text.splitlines() if "sys.path" in text else ():
            if "sys.path" in line:
                named = [".", *re.findall(r"""["']([^"']+)["']""", line)]
                self._add_folders([os.path.join(here, up, n) for up in ("", "..") for n in named])
                self._add_folders(named)
        for word in re.findall(r"""([\w./-]+\.(?:py|sh))\b["' ]""", text):
            self._follow(word, is_script=True)
        if _IMPORTS_BY_NAME.search(text):
            self._read_package(here)

    def _note_python(self, text: str, name: str) -> None:
        """Note marks, imports and launchers. It is for shell scripts too, which can hold Python."""
        self.launches_tasks |= bool(_LAUNCH.search(text))
        self.asks_about_job |= "scontrol" in text or "squeue" in text
        if marks := _MARK.findall(text):
            self.marked = self.marked or name
            self.has_bare_marks |= "" in marks and not _OWN_PROFILE.search(text)
        for package, modules in _IMPORT.findall(text):
            self._modules.update(re.findall(r"(?:^|,)\s*(\w+)", package or modules))

    def _add_folders(self, names: Sequence[str]) -> None:
        for name in filter(None, dict.fromkeys(names)):
            for path in self._paths(name):
                if os.path.isdir(path):
                    self._folders.setdefault(os.path.normpath(path))
                    break

    def _paths(self, word: str) -> Iterator[str]:
        """Where a word may lead. A star stands for a variable whose value is not known."""
        word = os.path.expanduser(word)
        relative = re.sub(r"^\**/", "", word)  # $DIR/x, or the end of $(dirname "$0")/x
        if "*" in relative and not word.endswith(_SCRIPT_SUFFIXES):
            return
        if os.path.isabs(word):
            yield from glob.iglob(word) if "*" in word else [word]
        for folder in list(self._folders) if relative.strip("*") else ():
            if not self._has_time():
                return
            if "*" in relative:
                yield from glob.iglob(os.path.join(glob.escape(folder), relative))
            else:
                yield os.path.join(folder, relative)

    def _follow(self, word: str, is_script: bool) -> bool:
        """Read the script that a word names, if it is one.

        A data file is never opened, since that could recall it from tape.
        """
        found = False
        for path in self._paths(word) if len(word) < 1024 and "\0" not in word else ():
            if not os.path.isfile(path):
                continue
            found, name = True, os.path.basename(path)
            if name == "activate" or re.fullmatch(r"python[\d.]*t?", name):
                self._installs.setdefault(os.path.dirname(os.path.dirname(path)))
            elif os.path.getsize(path) <= _LARGEST_SCRIPT_BYTES and (
                is_script or path.endswith(_SCRIPT_SUFFIXES) or os.access(path, os.X_OK)
            ):
                self._read(path)
            if "*" not in word:
                break
        return found

    def _follow_imports(self) -> None:
        installed = [
            folder
            for prefix in self._installs
            for folder in glob.glob(os.path.join(glob.escape(prefix), "lib/python3*/*-packages"))
        ]
        for folder in installed:
            self._add_editable(folder)
        tried: set[tuple[str, str]] = set()
        found = {*sys.stdlib_module_names, *LAUNCHERS}
        while places := self._places(installed, found) - tried:
            tried |= places
            for folder, name in sorted(places):
                if self._has_time() and self._read_module(os.path.join(folder, name)):
                    found.add(name)
        self.incomplete |= any(map(str.isidentifier, self._programs - found))

    def _places(self, installed: list[str], found: set[str]) -> set[tuple[str, str]]:
        """Of what is installed, only a program that the job starts is the user's code."""
        programs, imported = self._programs - found, self._modules - found
        own = [folder for folder in self._folders if not folder.endswith("-packages")]
        return {*product(own, imported), *product([*self._folders, *installed], programs)}

    def _add_editable(self, packages: str) -> None:
        """The folders that `pip install --editable` points to."""
        for name in (entry.name for entry in _entries(packages)):
            if name.endswith(".pth") or (name.startswith("__editable__") and name.endswith(".py")):
                text = read_source(os.path.join(packages, name)).decode(errors="replace")
                self._add_folders(re.findall(r"(?m)^/.*", text))
                self._add_folders(re.findall(r"""['"](/[^'"]+)/[^/'"]+['"]""", text))

    def _read_module(self, path: str) -> bool:
        if os.path.isfile(path + ".py"):
            self._read(path + ".py")
            return True
        return self._read_package(path)

    def _read_package(self, path: str) -> bool:
        if path in self._walked or not (self._has_time() and os.path.isdir(path)):
            return False
        self._walked.add(path)
        entries = _entries(path)
        if any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries):
            return False
        found = False
        for entry in entries:
            if entry.name.isidentifier() and entry.is_dir(follow_symlinks=False):
                found |= entry.name != "__pycache__" and self._read_package(entry.path)
            elif entry.name.endswith(".py"):
                found = True
                self._read(entry.path, in_package=True)
        return found


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return list(islice(listing, _MOST_ENTRIES))
    except OSError:
        return []

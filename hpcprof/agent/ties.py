"""What one of a step's tasks was started with, has open and shares. It tells ranks from copies."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import zlib
from collections.abc import Mapping, Sequence
from itertools import islice

from hpcprof.agent import procfs
from hpcprof.agent.code_marks import Kind, Search, Searches, all_marks, marks_in
from hpcprof.record.node_files import NOT_ALL_READ, OpenFileRow, TiesRow

_MOST_DESCRIPTORS, _MOST_FILES, _MOST_SHARED, _MOST_ARGUMENTS = 64, 16, 8, 32
# What launchers, nodes and hpcprof set differently for each task.
_LAUNCHERS_OWN = re.compile(
    r"_?(SLURM|SRUN|PMI|OMPI|OPAL|PRTE|HYDRA|MPI|I_MPI|PALS|SLINGSHOT|HPCPROF|XDG|ZE)"
    r"|\w*(VISIBLE_DEVICES|DEVICE_ORDINAL)$|(HOST|HOSTNAME|TMPDIR|KRB5CCNAME|HWLOC_\w+)$"
)
_NO_DATA = re.compile(r"/(proc|sys|etc|run|var/lib/sss|tmp/hpcprof-[^/]*)/|.*\.(py|pyc|so|jar)$")
_MAPPED_CODE = re.compile(rb" r-xp [^/\n]*(/[^\n]*)")
_MAPPED_SHARED = re.compile(rb" rw-s \S+ (\S+ \d+) +/(?!dev/(?!shm/|zero|hugepages/))")
_INTERPRETER = re.compile(r"(\w{0,2}sh|perl|R|ruby|node|julia|lua|php|[gm]?awk|tclsh)[\d.]*")
# These find their code by themselves, in files that no argument names.
_LOADS_CODE = re.compile(r"(lib)?(python|pypy|java$|jvm|MATLAB|octave|dotnet)")
# Runtimes name the launchers' variables for their own ends, and bring large libraries along.
_RUNTIME = re.compile(
    r"lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc\+\+|gfortran|quadmath)[-.]|ld-|mca_|pmix_"
    r"|lib(mpi|mca_|open-|pmi|hwloc|slurm|[gi]?omp|mkl_|\w*blas)"
    # An MPI loads the library of each network that it was built for, to see which is there.
    r"|lib(uc[cmpts]|fabric|\w+-fi\.|psm|infinipath|hfi|ibverbs|rdmacm|mlx\d|efa\.|cxi|xpmem"
    r"|hcoll|sharp|mxm|portals|ugni|pami)"
    r"|lib(icu|xml2|X11|crypto|ssl|curl|gnutls|cuda\.|nvidia-)"
)
# The first that is loaded holds. Several makers' libraries are called libmpi.so.12.
_MPI_FAMILIES = (
    ("cray", rb"/libmpi(ch)?_(cray|gnu|intel|nvidia|amd|aocc)"),
    ("openmpi", rb"/libopen-pal"),
    ("intel", rb"/(release|debug|oneapi/\S*|impi/\S*)/libmpi\.so"),
    ("mpich", rb"/libmpich|/libmpi\.so\.12"),
)


def _digest(*parts: object) -> str:
    return f"{zlib.crc32(ascii(parts).encode()):08x}"


class Ties:
    def __init__(self, pid: int, argv: Sequence[str], environ: Mapping[str, str]) -> None:
        self.due = 0.0
        self._folder, self._arguments = f"/proc/{pid}", argv[1:]
        own = sorted(item for item in environ.items() if not _LAUNCHERS_OWN.match(item[0]))
        self._start = _digest(argv, own)
        self._to_launcher = environ.get("PMI_FD")
        self._files: dict[str, OpenFileRow] = {}
        self._sockets: set[str] = set()
        self._memory: set[str] = set()
        self._mpi: str | None = None
        self._program: str | None = None
        self._marks: set[str] = set()
        self._searches: dict[str, Search] = {}

    def look(self, searches: Searches) -> None:
        if not (maps := procfs.read(self._folder + "/maps")):
            return
        with contextlib.suppress(OSError):
            self._read_descriptors()
            if self._program is None:
                self._read_start(searches)
            self._search_code(maps, searches)
        shared = {_digest(each) for each in _MAPPED_SHARED.findall(maps)}
        # Two tasks that keep their lowest digests tend to keep the same ones.
        self._memory = set(sorted(self._memory | shared)[:_MOST_SHARED])
        if not self._mpi and b"/libmpi" in maps:
            self._mpi = next((name for name, file in _MPI_FAMILIES if re.search(file, maps)), None)

    def row(self) -> TiesRow | None:
        if self._program is None:
            return None
        return TiesRow(
            start=self._start,
            files=tuple(self._files.values()),
            sockets=tuple(sorted(self._sockets)),
            shared_memory=tuple(sorted(self._memory)),
            mpi_family=self._mpi,
            code_marks=tuple(sorted(self._marks | all_marks(self._searches.values()))),
        )

    def _read_start(self, searches: Searches) -> None:
        program, cwd, source = (os.readlink(f"{self._folder}/{n}") for n in ("exe", "cwd", "fd/0"))
        self._start = _digest(self._start, cwd, source if source.startswith("/") else None)
        self._program, name = program, os.path.basename(program)
        if name.startswith("python"):  # the analysis has its sources, and can parse them
            return
        kind: Kind = "script" if _INTERPRETER.fullmatch(name) else "argument"
        self._marks = marks_in(os.fsencode("\n".join(self._arguments)), kind)
        words = [word.rpartition("=")[2] for word in self._arguments[:_MOST_ARGUMENTS]]
        for word in (*words, source):
            way = "/root" if word.startswith("/") else "/cwd/"
            if search := searches.of(self._folder + way + word, kind):
                self._searches[word] = search

    def _search_code(self, maps: bytes, searches: Searches) -> None:
        program = self._program or ""
        if _LOADS_CODE.match(os.path.basename(program)):
            self._marks.add(NOT_ALL_READ)
        elif not _INTERPRETER.fullmatch(os.path.basename(program)):
            for path in map(os.fsdecode, _MAPPED_CODE.findall(maps)):
                name = os.path.basename(path)
                if _LOADS_CODE.match(name):
                    self._marks.add(NOT_ALL_READ)
                elif "\0" + path not in self._searches and not _RUNTIME.match(name):
                    kind: Kind = "program" if path == program else "library"
                    if search := searches.of(f"{self._folder}/root{path}", kind):
                        self._searches["\0" + path] = search  # apart from the arguments' files

    def _read_descriptors(self) -> None:
        with os.scandir(self._folder + "/fd") as entries:
            numbers = [entry.name for entry in islice(entries, _MOST_DESCRIPTORS)]
        found = {}
        for number in numbers:
            with contextlib.suppress(OSError):
                path = os.readlink(f"{self._folder}/fd/{number}")
                if path.startswith("socket:"):
                    is_own = int(number) > 2 and number != self._to_launcher
                    if is_own and len(self._sockets) < _MOST_SHARED:
                        self._sockets.add(_digest(path))
                elif number != "2" and (file := self._open_file(number, path)):
                    found[file.digest] = file
        for digest, file in found.items():
            if last := self._files.pop(digest, None):
                furthest = max(file.position, last.position)
                file = file._replace(looks=last.looks + 1, position=furthest)
            elif len(self._files) >= _MOST_FILES:
                del self._files[min(self._files, key=lambda each: self._files[each].looks)]
            self._files[digest] = file

    def _open_file(self, number: str, path: str) -> OpenFileRow | None:
        if not path.startswith("/") or _NO_DATA.match(path):
            return None
        status = os.stat(f"{self._folder}/fd/{number}")
        details = procfs.read(f"{self._folder}/fdinfo/{number}")
        if not (details and (stat.S_ISREG(status.st_mode) or stat.S_ISFIFO(status.st_mode))):
            return None
        flags = int(str(procfs.number_after(details, b"flags:") or 0), 8)
        if flags & os.O_RDWR or b"\nlock:" in details or stat.S_ISFIFO(status.st_mode):
            use = "share"
        elif flags & os.O_WRONLY:
            use = "log" if number == "1" or flags & os.O_APPEND else "write"
        else:
            use = "read"
        # A file server's device has another number on each node, but its inodes do not.
        position = procfs.number_after(details, b"pos:") or 0
        return OpenFileRow(_digest(path, status.st_ino), use, position, 1)

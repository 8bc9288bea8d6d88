"""Which OpenMP, BLAS, MPI and PMI libraries a process has loaded."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from hpcprof.agent import procfs

# The start of each one's file name, after "lib". A wheel's own copy has a hash after its name, and
# NumPy's and SciPy's have a prefix too.
_FILES = {
    "libgomp": rb"gomp[-.]",
    "libomp": rb"omp5?[-.]",
    "libiomp5": rb"iomp5[-.]",
    "libnvomp": rb"nvomp[-.]",
    "libcraymp": rb"craymp[-.]",
    "libopenblas": rb"(?:scipy_)?openblas",
    "libmkl": rb"mkl_(?:rt|core)[-.]",
    "libblis": rb"blis[-.]",
    "libflexiblas": rb"flexiblas(?:64)?[-.]",
    "libarmpl": rb"armpl",
    "libsci": rb"sci_(?:cray|gnu|intel|amd|aocc|nvidia)",
    "libatlas": rb"[st]?atlas[-.]",
    "libblas": rb"R?blas(?:64)?[-.]",
    "libmpich": rb"mpich",
    "libmpi": rb"mpi[-._]",
    "libpmix": rb"pmix[-.]",
    "libpmi2": rb"pmi2[-.]",
    "libpmi": rb"pmi[-.]",
}
_LIBRARY_FILE = re.compile(rb"/lib([^/\n]*\.so)[^/\n]*\n")


class Loaded(NamedTuple):
    names: frozenset[str]
    has_mpi: bool


def loaded_by(pid: int) -> Loaded | None:
    maps = procfs.read(f"/proc/{pid}/maps")
    if not maps:
        return None
    files = set(_LIBRARY_FILE.findall(maps))
    return Loaded(frozenset(filter(None, map(_name_of, files))), b"/libmpi" in maps)


@lru_cache(maxsize=1024)
def _name_of(file: bytes) -> str | None:
    match = re.match(b"|".join(b"(%b)" % start for start in _FILES.values()), file)
    return list(_FILES)[match.lastindex - 1] if match and match.lastindex else None

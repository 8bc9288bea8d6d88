"""sacct's columns: their names, which of them an audit reads, and what their cells look like."""

from __future__ import annotations

import re
from collections.abc import Collection

from hpcprof.slurm.sacct import DUMP_COMMAND
from hpcprof.text import listed

# Any one column of each group will do.
_NEEDED = (
    "JobID JobIDRaw",
    "Elapsed ElapsedRaw",
    "AllocCPUS NCPUS AllocTRES ReqCPUS",
    "TotalCPU UserCPU",
)
_OPTIONAL = """
    User Account Partition QOS Cluster State JobName Submit Start End SystemCPU Timelimit
    TimelimitRaw NNodes AllocNodes NodeList NTasks ReqMem ReqTRES AllocGRES MaxRSS TRESUsageInTot
    TRESUsageInAve TRESUsageInMax AdminComment
"""
# Maps each column's lower-case name to sacct's spelling of it.
READ = {name.lower(): name for name in " ".join((*_NEEDED, _OPTIONAL)).split()}

# Columns that users fill, which may hold a line break or any delimiter.
FREE_TEXT = frozenset(
    re.findall(
        r"\w+",
        """jobname submitline comment admincomment systemcomment constraints extra workdir
        container stdin stdout stderr""",
    )
)
# Other columns that Slurm itself writes punctuation into.
PUNCTUATION = {"state": b" ", "nodelist": b", ", "flags": b",", "partition": b",", "reason": b", "}

_ALIASES = {"job": "jobid", "username": "user", "name": "jobname", "alloccpu": "alloccpus"}
_TIME = rb"(\d+-)?\d+:[\d:.,]*\+?( ?[AP]M)?|INVALID|UNLIMITED|Partition.*"
_COUNT = rb"\d[\d.,E+]*[KMGTP]?[cn?+]?"
_SHAPES = {
    "jobid jobidraw": rb"\d[\w.,+%:\[\]-]*",
    "elapsed totalcpu usercpu systemcpu timelimit cputime suspended avecpu mincpu": _TIME,
    "alloccpus ncpus reqcpus nnodes allocnodes ntasks elapsedraw cputimeraw priority": _COUNT,
    "maxrss reqmem averss maxvmsize uid gid associd dbindex consumedenergyraw": _COUNT,
    "state": rb"[A-Za-z_]{6,}( by \d*)? ?\+?",
    "exitcode derivedexitcode": rb"\d+:\d+",
    "submit start end eligible": rb"\d.*|Unknown|None",
    "alloctres reqtres tresusageintot": rb"[\w/:.-]+[=+].*",
    "user account qos cluster group": rb"\S+",
    "workdir": rb"/.*",
}
_ALWAYS_FILLED = ("jobid", "jobidraw", "state", "elapsed", "elapsedraw", "alloccpus", "ncpus")
SHAPES = {
    name: re.compile(shape if name in _ALWAYS_FILLED else b"(%s)?" % shape, re.DOTALL)
    for names, shape in _SHAPES.items()
    for name in names.split()
}


def plain_name(written: str) -> str:
    """``Job ID``, ``job_id`` and ``JobID%20`` are all ``jobid``."""
    name = re.sub(r"%-?\d*$|[^a-z0-9]", "", written.strip().lower())
    return _ALIASES.get(name, name)


def fits(name: str, cell: bytes) -> bool:
    return name not in SHAPES or bool(SHAPES[name].fullmatch(cell.strip()))


def id_column(names: Collection[str]) -> str | None:
    return next((name for name in ("jobid", "jobidraw") if name in names), None)


def lacking(names: Collection[str]) -> str | None:
    """What is missing and how to get it, worded to follow a file's name."""
    missing = [
        group.split()[0] for group in _NEEDED if not any(n in names for n in group.lower().split())
    ]
    if not missing:
        return None
    return f"has no {listed(missing, last='or')} column. Dump it again with:\n  {DUMP_COMMAND}"

"""Whether a step's tasks are copies that each do all of the work. In doubt they are not."""

from __future__ import annotations

import ast
import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hpcprof.analysis.workers import Task, is_python
from hpcprof.collect.model import Process, Run
from hpcprof.groups import grouped
from hpcprof.probe.invocation import program_of
from hpcprof.probe.ranks import MPI_RANK_VARIABLES
from hpcprof.record.node_files import (
    LOCKS,
    NAMES_RANK,
    NOT_ALL_READ,
    STARTS_MPI,
    TASK_VARIABLE,
    OpenFileRow,
    TiesRow,
)
from hpcprof.units import MIB

_ONE_TASK = (
    "Request --ntasks=1, with --cpus-per-task for threads or a pool. To share the work out, "
    "split it by $SLURM_PROCID or use a job array."
)
# Each family's name, the variable of the PMI that it speaks unaided, and how to offer it that.
_MPI_FAMILIES = {
    "openmpi": ("Open MPI", "PMIX_RANK", "`srun --mpi=pmix`"),
    "mpich": ("MPICH", "PMI_RANK", "`srun --mpi=pmi2`"),
    "intel": (
        "Intel MPI",
        "PMI_RANK",
        "`srun --mpi=pmi2` and I_MPI_PMI_LIBRARY set to the path of Slurm's libpmi2.so",
    ),
}
_NAMES_A_TASK = re.compile("|".join(TASK_VARIABLE) + r"|^RANK$")
_COMMENT = re.compile(r"(?m)^\s*#.*")
# Copies' byte counts differ by this much, as when one of them compiles a module for the rest.
_STRAY_BYTES, _STRAY_SHARE = MIB // 4, 0.02

# None of these packages asks which task it is, unless by one of the words below.
_RANK_BLIND = frozenset(sys.stdlib_module_names) | {
    *("numpy", "scipy", "pandas", "sklearn", "numba", "numexpr", "sympy", "mpmath", "statsmodels"),
    *("polars", "pyarrow", "h5py", "xarray", "networkx", "matplotlib", "seaborn", "skimage", "PIL"),
    *("torch", "joblib", "threadpoolctl", "tqdm", "yaml", "hpcprof"),
}
# The names by which Python code can differ from its peers or agree with them.
_CAN_DIVIDE = re.compile(
    r"environb?|getenvb?|expandvars|stdin|fileinput"
    # Code that is not in the sources.
    r"|subprocess|system|popen|exec(v\w*|l\w*)?|eval|__import__|importlib|runpy|ctypes"
    # Talking.
    r"|socket\w*|asyncio|http|urllib|xmlrpc|ftplib|managers|connection|shared_memory|mmap|memmap"
    # Claiming a piece of work.
    r"|fcntl|sqlite3|dbm|shelve|O_EXCL|FileExistsError|rename|move|link|symlink|touch"
)
_WHO_AM_I = {"getpid", "gethostname", "uname", "uuid", "getnode"}
_FILE_TESTS = {"exists", "isfile", "is_file"}


class Copies(NamedTuple):
    """Both are full sentences."""

    evidence: str
    fix: str


class _Python(NamedTuple):
    """What the recorded sources of a script and its imports show."""

    names_rank: bool
    can_divide: bool
    unknown_imports: set[str]


def copies(run: Run, tasks: Sequence[Task]) -> Copies | None:
    """``tasks`` are two or more of one step, which took similar CPU time."""
    mains = [_main_process(run, task) for task in tasks]
    everyone = [process for task in tasks for process in task.processes]
    seen = [(main, main.ties) for main in mains if main.ties]
    ties = [each for _, each in seen] if len(seen) > 1 else []
    marks = {mark for each in everyone if each.ties for mark in each.ties.code_marks}
    python = _read_python(run, mains[0])
    if (
        len({main.command for main in mains}) > 1
        or NAMES_RANK in marks
        or (python and python.names_rank)
        or any(_NAMES_A_TASK.search(process.command) for process in everyone)
        or (_are_told_apart(ties) or _share_memory(seen) if ties else _script_names_rank(run))
    ):
        return None
    if any(process.mpi for process in everyone):
        uses_mpi = "mpi4py" in python.unknown_imports if python else STARTS_MPI in marks
        if uses_mpi or not (ties or python):
            return _singletons(mains, ties, is_cut_off=bool(ties) and not _have_sockets(seen))
    if (python and python.can_divide) or not _bytes_agree(run, mains):
        return None
    if python and not python.unknown_imports:
        return Copies(
            "The script cannot tell which task it is: neither it nor anything that it imports "
            "reads a rank or talks to another task.",
            _ONE_TASK,
        )
    if not ties or any(p.mpi for p in everyone) or LOCKS in marks or _have_sockets(seen):
        return None
    is_blind = all(NOT_ALL_READ not in each.code_marks for each in ties)
    return _by_files(mains, ties, is_blind=is_blind)


def _main_process(run: Run, task: Task) -> Process:
    """The busiest, or the Python whose pool that is in."""
    if is_python(task.processes[0]):
        scripts = [each for each in task.processes if _script_of(run, each) and not each.forked]
        return scripts[0] if scripts else task.processes[0]
    return task.processes[0]


def _bytes_agree(run: Run, mains: Sequence[Process]) -> bool:
    """Each count stops at its process's last reading, which may be an interval before its end."""
    life = max(min(main.end_seconds - main.start_seconds for main in mains), 1e-3)
    inspected = [main.inspected_cpu_seconds or main.cpu_seconds for main in mains]
    unread = max(1 - cpu / (m.cpu_seconds or 1) for cpu, m in zip(inspected, mains, strict=True))
    slack = _STRAY_SHARE + max(unread, 0.0) + min((run.interval_seconds or 0.0) / life, 0.5)
    for counts in ([m.read_bytes for m in mains], [m.write_bytes for m in mains]):
        known = [count for count in counts if count is not None]
        if known and max(known) - min(known) > slack * max(known) + _STRAY_BYTES:
            return False
    return True


def _script_names_rank(run: Run) -> bool:
    """Where the tasks' starts are unknown, a shell may have handed each its rank."""
    scripts = (text for path, text in run.sources.items() if not path.endswith(".py"))
    texts = (_COMMENT.sub("", text) for text in (*scripts, *run.job.command))
    return any(map(_NAMES_A_TASK.search, texts))


def _are_told_apart(ties: Sequence[TiesRow]) -> bool:
    """By their start, by a file that one alone kept open, or by a queue in a file."""
    holders = Counter(file.digest for each in ties for file in each.files)
    return len({each.start for each in ties}) > 1 or any(
        holders[file.digest] > 1
        if file.use == "share"
        else holders[file.digest] == 1 and file.looks > 1 and file.use != "log"
        for each in ties
        for file in each.files
    )


def _share_memory(seen: Sequence[tuple[Process, TiesRow]]) -> bool:
    mappers = Counter((main.node, digest) for main, ties in seen for digest in ties.shared_memory)
    return max(mappers.values(), default=0) > 1


def _have_sockets(seen: Sequence[tuple[Process, TiesRow]]) -> bool:
    """One that several tasks hold is the launcher's, which they inherited."""
    holders = Counter((main.node, digest) for main, ties in seen for digest in ties.sockets)
    return 1 in holders.values()


def _singletons(
    mains: Sequence[Process], ties: Sequence[TiesRow], *, is_cut_off: bool
) -> Copies | None:
    offered = {name for main in mains for name in MPI_RANK_VARIABLES if name in main.variables}
    loaded = {name for main in mains for name in main.loaded_libraries or ()}
    family = next((each.mpi_family for each in ties if each.mpi_family), None)
    # Through Slurm's own PMI libraries, an MPI of any family can find its peers.
    if loaded & {"libpmi", "libpmi2"} or "PALS_RANKID" in offered or family == "cray":
        return None
    if family not in _MPI_FAMILIES:
        if offered and is_cut_off and len({main.node for main in mains}) < len(mains):
            return Copies(
                "They start MPI, but share no memory and open no connection, so their libmpi "
                "ignored its launcher and each is rank 0 of 1.",
                "Start them with the mpiexec of that library, or rebuild the program with the "
                "cluster's own MPI.",
            )
        if offered:
            return None
        return Copies(
            "They load MPI, but srun gave them no PMI rank, so each is rank 0 of 1.",
            "Start them with `srun --mpi=pmix` for Open MPI, or `srun --mpi=pmi2` for MPICH and "
            "Intel MPI (`srun --mpi=list` shows the choices).",
        )
    name, understood, advice = _MPI_FAMILIES[family]
    if family == "openmpi" and "OMPI_COMM_WORLD_RANK" in offered:
        return None
    if understood in offered or ("PMIX_RANK" in offered and "libpmix" in loaded):
        return None
    if offered:
        spoken = "PMI" if "PMI_RANK" in offered else "PMIx"
        problem = f"They load {name}, which ignored the {spoken} that their launcher offered"
    else:
        problem = f"They load {name}, but their launcher gave them no PMI rank"
    return Copies(
        f"{problem}, so each is rank 0 of 1.",
        f"Start them with {advice}, or with the mpiexec of that same {name}.",
    )


def _by_files(
    mains: Sequence[Process], ties: Sequence[TiesRow], *, is_blind: bool
) -> Copies | None:
    """Ranks often read one input, so that counts only where the code cannot know its rank."""
    outputs = _common(ties, "write")
    if is_blind:
        if _common(ties, "read"):
            sign = "read the same input file"
        elif outputs:
            sign = "wrote the same output file"
        elif all((main.read_bytes or 0) >= MIB for main in mains):
            sign = "read the same amount"
        else:
            return None
        return Copies(
            f"They {sign}, with the same arguments, and the program never asks which task it is.",
            _ONE_TASK,
        )
    # Ranks that each fill their own part of a file get further into it than they have written.
    # Less than this may be a log that they were careless with.
    written = min((main.write_bytes or 0 for main in mains if main.ties), default=0)
    if any(all(MIB <= file.position <= 1.5 * written for file in files) for files in outputs):
        return Copies("They overwrote one another in the same output file.", _ONE_TASK)
    return None


def _common(ties: Sequence[TiesRow], use: str) -> list[list[OpenFileRow]]:
    """The rows of each file that several used in this way. Not every task is seen in the act."""
    files = (file for each in ties for file in each.files if file.use == use)
    return [rows for rows in grouped(files, lambda file: file.digest).values() if len(rows) > 1]


def _script_of(run: Run, process: Process) -> str | None:
    option, script = program_of(process.command.split()[1:])
    if option or not script or not is_python(process):
        return None
    ending = "/" + os.path.normpath(script).lstrip("./")
    paths = [path for path in run.sources if path.endswith(ending)]
    return paths[0] if len(paths) == 1 else None


def _read_python(run: Run, process: Process) -> _Python | None:
    if not (script := _script_of(run, process)):
        return None
    names_rank = can_divide = False
    unknown, paths = set(), [script]
    for path in paths:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(run.sources[path])
            can_divide |= _can_divide(tree)
            names_rank |= _names_rank(tree)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            unknown.add(path)
            continue
        for module, found in _imports(tree, path, os.path.dirname(script), run.sources):
            if found:
                paths += [found] * (found not in paths)
            elif (package := module.partition(".")[0]) not in _RANK_BLIND:
                unknown.add(package)
    return _Python(names_rank, can_divide, unknown)


def _imports(
    tree: ast.AST, path: str, root: str, sources: Mapping[str, str]
) -> Iterator[tuple[str, str | None]]:
    """Each module that importing runs, with its recorded source if there is one."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _modules(root, alias.name, (), sources)
        elif isinstance(node, ast.ImportFrom):
            folder = os.path.normpath(path + "/.." * node.level) if node.level else root
            names = [alias.name for alias in node.names]
            for module, found in _modules(folder, node.module or "", names, sources):
                yield "." * node.level + module, found


def _modules(
    folder: str, module: str, names: Iterable[str], sources: Mapping[str, str]
) -> Iterator[tuple[str, str | None]]:
    def source_of(stem: str) -> str | None:
        return next((p for p in (stem + "/__init__.py", stem + ".py") if p in sources), None)

    for part in module.split("."):
        folder = os.path.join(folder, part).rstrip("/")
        yield module, (found := source_of(folder))
    if found and found.endswith("/__init__.py"):
        # A name that a package's own file does not hold is one of its modules.
        for name in names:
            if (inner := source_of(f"{folder}/{name}")) or name not in sources[found]:
                yield module, inner


def _names_rank(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str) and bool(_NAMES_A_TASK.search(node.value))
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return "distributed" in _words(node) or (
        not is_docstring and any(map(_names_rank, ast.iter_child_nodes(node)))
    )


def _can_divide(node: ast.AST, *, is_printed: bool = False) -> bool:
    """Whether this code may learn which task it is, or agree on shares with the others."""
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str) and node.value.startswith("/proc/")
    if _is_job_wide_variable(node):
        return False
    for word in _words(node):
        if _CAN_DIVIDE.fullmatch(word) or (word in _WHO_AM_I and not is_printed):
            return True
    if isinstance(node, (ast.For, ast.While, ast.FunctionDef)) and any(
        _FILE_TESTS.intersection(_words(inner)) for inner in ast.walk(node)
    ):
        return True  # it may skip the pieces that another task has done
    is_printed |= isinstance(node, ast.Call) and _words(node.func) == ["print"]
    return any(_can_divide(child, is_printed=is_printed) for child in ast.iter_child_nodes(node))


def _words(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Attribute):
        # Tables and models have methods of these names too.
        is_method = node.attr in ("rename", "eval") and _words(node.value) != ["os"]
        return [] if is_method else [node.attr]
    if isinstance(node, ast.alias):
        return node.name.split(".")
    return (node.module or "").split(".") if isinstance(node, ast.ImportFrom) else []


def _is_job_wide_variable(node: ast.AST) -> bool:
    """For the likes of ``os.environ.get("SLURM_CPUS_PER_TASK", 1)``."""
    if isinstance(node, ast.Subscript) and _words(node.value) == ["environ"]:
        key, rest = node.slice, []
    elif isinstance(node, ast.Call) and node.args and _reads_a_variable(node.func):
        key, *rest = node.args
    else:
        return False
    is_literal = isinstance(key, ast.Constant) and isinstance(key.value, str)
    name = ast.unparse(key)
    is_job_wide = re.search(r"_THREADS|SLURM_(CPUS|JOB|MEM|ARRAY|SUBMIT|NTASKS)", name)
    return is_literal and bool(is_job_wide) and not any(map(_can_divide, rest))


def _reads_a_variable(function: ast.expr) -> bool:
    is_on_environ = isinstance(function, ast.Attribute) and _words(function.value) == ["environ"]
    return is_on_environ or _words(function) == ["getenv"]

"""The one table that says which code waits on the CPU, and which is a runtime's own overhead."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

# "yielding" is spinning that enters the kernel. Code that is "helping", or "polling" in the kernel,
# serves spinners and workers alike, so it counts as whatever its thread was last seen to do.
Doing = Literal[
    "working", "spinning", "yielding", "helping", "polling", "starting", "collecting", "serializing"
]
# "starting" is loading, importing and compiling, just in time too. What is collected is garbage.
OVERHEAD: tuple[Doing, ...] = ("starting", "collecting", "serializing")


class Rule(NamedTuple):
    library: str  # matches the start of the file's name, to which a wheel adds a hash
    function: str  # is found in the function's name, which is empty where there is none
    doing: Doing


_ANY, _UNNAMED = "", "^$"
_LIBC = r"lib(c|pthread|rt)[-.]|ld-musl"
_GNU_OPENMP, _LLVM_OPENMP = r"libgomp[-.]", r"lib(omp|iomp5)[-.]"
_OPENBLAS = r"lib\w*openblas"
_MPI = (
    r"lib(mpi|mpich|mpi_cray|mpi_gnu\w*|open-pal|mca_common_sm)[-.]"
    r"|mca_(btl|pml|mtl|coll|osc|bml)_"
)
_FABRIC = r"lib(uc[pts]|uct_\w+|fabric|\w+-fi|psm2|psm_infinipath|ibverbs|mlx5|cxi)[-.]"
_CPYTHON = r"(lib)?python[\d.]*[dmt]?($|\.so)"
_R, _JVM = r"libR\.so|R$", r"libjvm\.so"

# The first rule that matches holds, and code that none matches is working.
_RULES = (
    Rule(_LIBC, r"sched_yield$", "yielding"),
    Rule(_LIBC, r"^_*(p?poll|epoll_p?wait|select|syscall|getrusage)$", "polling"),
    Rule(_LIBC, r"pthread_(mutex|spin)_|clock_gettime|gettimeofday|_asynccancel", "helping"),
    Rule(r"\[vdso\]|libevent", _ANY, "helping"),
    # GNU's waiting functions are internal, so a stripped copy has no names for them.
    Rule(_GNU_OPENMP, r"^$|barrier|wait|spin|lock|^gomp_(thread_start|team_end)", "spinning"),
    Rule(_LLVM_OPENMP, r"yield", "yielding"),
    Rule(
        _LLVM_OPENMP,
        r"^$|barrier|wait|kmp_flag|_acquire_\w*lock|pause|kmp_hardware_timestamp|kmp_now_nsec"
        r"|execute_tasks|kmp_launch_thread|kmp_(eq|neq|lt|ge|le)_4",
        "spinning",
    ),
    Rule(
        _OPENBLAS,
        r"^(blas_thread_server|exec_blas(_async(_wait)?)?|inner_(advanced_)?thread)\b",
        "spinning",
    ),
    Rule(_OPENBLAS, _UNNAMED, "helping"),
    # An MPI library polls, except where it copies, packs, reduces or starts up.
    Rule(
        f"{_MPI}|{_FABRIC}",
        r"(?i)pack|memcpy|memmove|copy|convertor|datatype|typerep|segment|yaks|^ompi_op_"
        r"|^MPIR_(SUM|PROD|M(AX|IN)(F|LOC)|[LB]X?OR|[LB]AND)|_init|_register|mca_base_|hwloc",
        "working",
    ),
    Rule(f"{_MPI}|{_FABRIC}", _ANY, "spinning"),
    Rule(r"ld(-linux|64|-\d)", r"tls_get_addr|tlsdesc", "helping"),
    Rule(r"ld(-linux|64|-\d)", _ANY, "starting"),
    Rule(r"lib(llvmlite|LLVM|nvrtc)", _ANY, "starting"),
    Rule(r"_pickle\.", _ANY, "serializing"),
    Rule(
        _CPYTHON,
        r"^(gc_collect|_?PyGC_Collect|collect\b|deduce_unreachable|move_unreachable|subtract_refs"
        r"|update_refs|visit_(decref|reachable)|untrack_(dicts|tuples))|_traverse\b",
        "collecting",
    ),
    Rule(
        _CPYTHON,
        r"^(r_(object|ref|long|byte|string)|_?PyImport_|import_|_PyPegen_|_PyAST_|_PyTokenizer_"
        r"|tok_|compiler_|symtable_|assemble|_PyCode_(New|Validate)|intern_strings)|_rule\b",
        "starting",
    ),
    # Some builds have the pickle module built in.
    Rule(
        _CPYTHON,
        r"^(_?(Unp|P)ickler_|_pickle_|PyMemoTable_|Pdata_|memo_(get|put)|save\b|batch_(list|dict))",
        "serializing",
    ),
    Rule(_R, r"^(RunGenCollect|R_gc|SortNodes)", "collecting"),
    Rule(_R, r"^(ReadItem|WriteItem)", "serializing"),
    Rule(_JVM, r"SpinPause|SpinYield|offer_termination|TrySpin", "spinning"),
    # The program's own code is generated. What runs in the JVM itself is mostly its compilers,
    # its collectors and its class loader, apart from the calls that the program makes.
    Rule(_JVM, r"^(JVM_|jni_|Unsafe_)|Copy|Runtime", "working"),
    Rule(
        _JVM,
        r"^_ZNK?\d+(G1(?!BarrierSetC[12])|PS[A-Z]|Par(allel)?Compact|ParMark|Shenandoah|Z[A-Z][a-z]"
        r"|(Gen)?MarkSweep|DefNew|Tenured|\w*Space\d|HeapRegion|\w*CardTable|ReferenceProcessor)"
        r"|OopOopIterate|oop_oop_iterate|TaskQueue",
        "collecting",
    ),
    Rule(_JVM, _ANY, "starting"),
    Rule(
        r"libjulia",
        r"^(gc_(mark|sweep|try_|scan|setmark|queue_|ptr_queue)|sweep_|_?i?jl_gc_collect)",
        "collecting",
    ),
    Rule(
        r"(lib)?ruby",
        r"^((rb_)?gc_(impl_)?(mark|sweep)|gc_(page_sweep|start|grey|aging|pin)|obj_free)"
        r"|^rgengc_check_relation|_mark_and_move",
        "collecting",
    ),
    Rule(
        r"(lib)?(node|v8)",
        r"^_ZNK?2v88internal\d+(\w*Scaveng|MarkCompact|MinorMark|\w*Marking(Visitor|Worklist)"
        r"|(Concurrent|Incremental)Marking|Sweeper|Evacuat|LiveObjectRange)",
        "collecting",
    ),
)
# These are linked into programs of any name, so the function's name alone decides.
_LINKED_IN = (
    Rule(
        _ANY,
        r"^runtime\.(gc(Drain|BgMark|Assist|Mark)|scan(object|Object|block|stack|frame|Span)"
        r"|greyobject|findObject|markroot|markBits|spanSetScans|tryDeferToSpanScan|wbBufFlush"
        r"|sweepone|bgsweep|\(\*(gcWork|sweepLocked)\))",
        "collecting",
    ),
    # The idle loops of BLIS, TBB, Eigen and Rayon. They call their tasks through pointers.
    Rule(
        _ANY,
        r"^bli_thrcomm_(tree_)?barrier|^_ZN3tbb\w*\dreceive_or_steal_task"
        r"|^_ZN5Eigen15ThreadPoolTempl\w*(10WorkerLoop|11WaitForWork|5Steal)E"
        r"|^_ZN10rayon_core8registry12WorkerThread(15wait_until_cold|9find_work)",
        "spinning",
    ),
)


def rules_for(file_name: str) -> Sequence[Rule]:
    return [rule for rule in _RULES if re.match(rule.library, file_name)]


def doing(rules: Sequence[Rule], function: str | None) -> Doing:
    matching = (r.doing for r in (*rules, *_LINKED_IN) if re.search(r.function, function or ""))
    return next(matching, "working")


def may_spin(rules: Sequence[Rule]) -> bool:
    return any(rule.doing in ("spinning", "yielding") for rule in rules)


def is_parallel_runtime(file_name: str) -> bool:
    """Whether it is an MPI, OpenMP or BLAS library, whose waiting may look busy."""
    return bool(re.match(f"{_MPI}|{_GNU_OPENMP}|{_LLVM_OPENMP}|{_OPENBLAS}|libmkl_", file_name))

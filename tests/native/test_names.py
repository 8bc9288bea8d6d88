"""The table of runtimes, with names as real builds have them, and the reading of symbols."""

import re
import select
import subprocess

import pytest

from hpcprof.agent.native import runtimes
from hpcprof.agent.native.binaries import Binary
from hpcprof.agent.native.mappings import AddressSpace, Mapping
from hpcprof.agent.native.symbols import Symbols
from hpcprof.analysis.native import readable
from tests.native.helpers import build
from tests.support import need_program, write


@pytest.mark.parametrize(
    ("library", "function", "doing"),
    [
        ("libgomp-a34b3233.so.1.0.0", None, "spinning"),
        ("libgomp.so.1.0.0", "gomp_team_barrier_wait_end", "spinning"),
        ("libgomp.so.1.0.0", "GOMP_loop_dynamic_next", "working"),
        ("libiomp5.so", "_ZN11kmp_flag_64ILb0ELb1EE4waitEP8kmp_infoiPv", "spinning"),
        ("libomp.so", "__kmp_hardware_timestamp", "spinning"),
        ("libomp.so", "__kmpc_dispatch_next_4", "working"),
        ("libscipy_openblas64_-32a4b2a6.so", "blas_thread_server", "spinning"),
        ("libopenblasp-r0.3.21.so", "dgemm_kernel_ZEN", "working"),
        ("mca_btl_vader.so", None, "spinning"),
        ("libmpi.so.40.30.4", "ompi_op_base_2buff_sum_double", "working"),
        ("libmpi.so.12.6.2", "MPIDI_POSIX_progress", "spinning"),
        ("libmpi.so.12.6.2", "MPIR_Typerep_unpack", "working"),
        ("libc.so.6", "__sched_yield", "yielding"),
        ("libc-2.28.so", "memcpy", "working"),
        ("libcrypto.so.3", "poll", "working"),
        ("python3.12", "gc_collect_main", "collecting"),
        ("libpython3.11.so.1.0", "_PyEval_EvalFrameDefault", "working"),
        ("python3.12", "r_object", "starting"),
        ("_pickle.cpython-311-x86_64-linux-gnu.so", "save_list", "serializing"),
        ("libjvm.so", "_ZN20G1ParScanThreadState23trim_queue_to_thresholdEj", "collecting"),
        ("libjvm.so", "_ZN10LinearScan23compute_local_live_setsEv", "starting"),
        ("node", "_ZN2v88internal9Scavenger7ProcessEPNS_11JobDelegateE", "collecting"),
        ("node", "Builtins_LoadIC", "working"),
        ("my_go_tool", "runtime.gcDrain", "collecting"),
        ("my_go_tool", "runtime.mallocgc", "working"),
        ("my_solver", "bli_thrcomm_barrier_atomic", "spinning"),
        ("my_solver", "wait_for_barrier", "working"),
        ("STAR", "ReadItem", "working"),
    ],
)
def test_what_code_is_doing(library, function, doing):
    assert runtimes.doing(runtimes.rules_for(library), function) == doing


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN6solver4Grid5relaxEid", "solver::Grid::relax"),
        ("_ZL5relaxPd", "relax"),
        ("__heat_MOD_step", "heat::step"),
        ("_ZN4GridIdE5relaxEv", "_ZN4GridIdE5relaxEv"),
        ("main._omp_fn.0", "main._omp_fn.0"),
    ],
)
def test_names_are_made_readable(symbol, name):
    assert readable(symbol) == name


@pytest.mark.parametrize("linking", ["-pie", "-no-pie"])
def test_symbols_agree_with_objdump_even_after_a_damaged_file(tmp_path, linking):
    program = tmp_path / build("uneven", "-fopenmp", linking)
    listing = subprocess.check_output([need_program("objdump"), "-dF", program], text=True)
    offset = int(re.search(r"<crunch> \(File Offset: (\w+)\):", listing)[1], 16)
    cut = write("cut", "")
    cut.write_bytes(program.read_bytes()[:2000])
    damaged, whole = (Binary(str(path), path.stat().st_mtime_ns) for path in (cut, program))
    symbols = Symbols(select.poll())
    symbols.ask([damaged, whole])
    symbols.finish(60)
    assert damaged.is_read and not damaged.has_symbols
    assert whole.function_at(offset + 4).name == "crunch"
    assert whole.function_at(offset - 1).name != "crunch"


def test_a_new_mapping_replaces_those_that_it_meets_but_not_in_an_earlier_fork():
    parent = AddressSpace()
    parent.add(Mapping(100, 200, 0, 1, b"/old", 0))
    parent.add(Mapping(300, 400, 0, 2, b"/kept", 0))
    child = AddressSpace(parent)
    parent.add(Mapping(150, 300, 0, 3, b"/new (deleted)", 0))
    found = [parent.find(address) for address in (120, 160, 300, 400)]
    assert [each and each.path for each in found] == [None, "/new", "/kept", None]
    assert child.find(160).path == "/old"

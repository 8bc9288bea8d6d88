"""native.json"""

from collections import defaultdict

import numpy as np

from hpcprof.record.native_files import LibraryRow, NativeFile, SymbolRow, ThreadRow
from tests.simulator.acts import COLLECTING, OVERHEADS, SERIALIZING, SPIN, WORK

_REFUSAL = "kernel.perf_event_paranoid is 4"
_MOST_THREADS = 512


def sample_period(cores):
    return 1 / np.clip(47 * 16 / cores, 7, 47)


def refused(watch):
    may_spin = any(
        "libmpi" in each.program.libraries
        or (each.program.libraries and each.cpu[..., 1:].sum() > 0.1 * each.cpu.sum())
        for each in watch.history.programs
    )
    note = f"Waiting in MPI, OpenMP or BLAS may look busy here, because {_REFUSAL}."
    return NativeFile(refusal=_REFUSAL, notes=[note] if may_spin else [])


def native_file(watch):
    period = sample_period(watch.history.job.cores)
    functions, libraries = defaultdict(float), defaultdict(float)
    in_user, in_kernel, threads = defaultdict(float), defaultdict(float), []
    for each in watch.history.programs:
        by_symbol = defaultdict(float)  # by kind and symbol, then by process and thread
        for act, part in each.spent.items():
            if act.on_cpu:
                cpu, kind = np.einsum("s,spk->pk", watch.whole, part * each.share), act.sampled_as
                by_symbol[kind, act.symbol] += cpu * (1 - act.kernel)
                user = float(cpu.sum()) * (1 - act.kernel)
                in_user[kind] += user
                in_kernel[kind] += float(cpu.sum()) * act.kernel
                cells = user * np.array([1, kind == SPIN, kind in OVERHEADS])
                functions[act.symbol[::-1]] += cells
                libraries[act.symbol[:1]] += cells
        threads += _threads(watch, each, by_symbol, period)
    threads.sort(key=lambda row: -row.cpu_seconds)
    user, system = sum(in_user.values()), sum(in_kernel.values())
    return NativeFile(
        samples=round(user / period),
        period_seconds=round(period, 6),
        cpu_seconds=round(user + system, 3),
        system_seconds=round(system, 3),
        spinning_system_seconds=round(in_kernel[SPIN], 3),
        collecting_seconds=round(in_user[COLLECTING], 3),
        serializing_seconds=round(in_user[SERIALIZING], 3),
        threads=threads[:_MOST_THREADS],
        libraries=_rows(LibraryRow, libraries),
        functions=_rows(SymbolRow, functions),
        notes=[],
    )


def _rows(kind, table):
    rows = [kind(*key, *cells.round(3).tolist()) for key, cells in table.items() if cells[0]]
    return sorted(rows, key=lambda row: -row.cpu_seconds)


def _threads(watch, each, by_symbol, period):
    if not by_symbol:
        return []
    lives = max(int(np.searchsorted(each.lives[:, 0], watch.end)), 1)
    total, spinning, alone = np.zeros((3, *each.share.shape[1:]))
    for (kind, _), seconds in by_symbol.items():
        seconds = watch.sampled(seconds / lives, period)
        total += seconds
        spinning += seconds * (kind == SPIN)
        alone += seconds * (kind == WORK) * ((seconds > 0).sum(axis=1, keepdims=True) == 1)
    cells = np.stack([total, spinning, alone], axis=2).round(3).tolist()
    return [
        ThreadRow(each.pid(process, life), thread == 0, *cells[process][thread])
        for life in range(min(lives, _MOST_THREADS // each.program.count + 1))
        for process, thread in np.argwhere(total).tolist()
    ]

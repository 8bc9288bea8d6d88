"""cpu.csv"""

import numpy as np

from hpcprof.record.node_files import PER_CPU_COLUMN, LogColumns
from hpcprof.units import GIB
from tests.simulator.acts import OVERHEADS, SPIN

GPU_MEMORY_BYTES = 30 * GIB


def columns(watch, held_up, sample_period):
    """``sample_period`` is None where native samples are refused."""
    history, programs = watch.history, watch.history.programs
    unknown = np.full(len(watch.times), np.nan)

    def counter(rate):
        return watch.so_far @ history.total(rate)

    def inspected(rate):
        return sum((watch.as_inspected(each, rate(each)) for each in programs), 0 * watch.times)

    def gauge(value):
        return sum((value(each) for each in programs), 0 * watch.times)

    def living(size):
        return gauge(lambda each: watch.alive[each] * each.program.count * size(each))

    def sampled(weight):
        if sample_period is None:
            return unknown
        seconds = watch.rows @ history.total(lambda each: each.cpu_in(weight))
        return np.cumsum(np.minimum(watch.sampled(seconds, sample_period), cores * watch.widths))

    cores = watch.rows @ history.cores / watch.widths
    processes = living(lambda each: 1)
    if_any = np.where(processes > 0, 1.0, np.nan)
    gpu = watch.rows @ history.total(lambda each: each.progress("gpu")) / watch.widths
    log = LogColumns(
        seconds=watch.times,
        cpu_seconds=counter(lambda each: each.cpu),
        system_seconds=counter(lambda each: each.cpu_in(lambda act: act.kernel)),
        wait_seconds=inspected(lambda each: each.awake - each.cpu),
        read_bytes=inspected(lambda each: each.progress("read_bytes")).round(),
        write_bytes=inspected(lambda each: each.progress("write_bytes")).round(),
        cores_min=cores,
        cores_max=cores,
        memory_bytes=living(lambda each: each.program.memory_bytes),
        processes=processes,
        threads=living(lambda each: each.threads[watch.segments]),
        running_threads=if_any * gauge(lambda each: watch.running[each].sum(axis=1)),
        blocked_threads=if_any * gauge(lambda each: watch.blocked[each].sum(axis=1)),
        unread_processes=gauge(lambda each: watch.unread[each].sum(axis=1)),
        gpu_busy=gpu / history.job.gpus if history.job.gpus else unknown,
        gpu_memory_bytes=GPU_MEMORY_BYTES * (processes > 0) if history.job.gpus else unknown,
        spinning_seconds=sampled(lambda act: act.sampled_as == SPIN),
        overhead_seconds=sampled(lambda act: (act.sampled_as in OVERHEADS) * (1 - act.kernel)),
        storage_seconds=np.cumsum(held_up.storage),
        waiting_seconds=np.cumsum(held_up.waiting),
    )
    by_cpu = (watch.so_far @ _by_cpu(history)).T
    return vars(log) | {PER_CPU_COLUMN.format(cpu): each for cpu, each in enumerate(by_cpu)}


def _by_cpu(history):
    """Bound threads go first. The kernel leaves the others where they are, on the next free CPU."""
    cpus = np.arange(history.job.cores)
    bound, free = np.zeros((len(history.cores), len(cpus))), np.zeros(len(history.cores))
    for each in history.programs:
        low, high = each.first_cpu.reshape(-1, 1), each.after_last_cpu.reshape(-1, 1)
        if (high - low).min() == len(cpus):
            free += each.cores
        else:
            spread = ((low <= cpus) & (cpus < high)) / (high - low)
            bound += each.cpu.reshape(len(bound), -1) @ spread
    room = np.maximum(1 - bound, 0)
    return bound + np.clip(free[:, None] - (np.cumsum(room, axis=1) - room), 0, room)


def to_csv(log):
    row = ",".join(["%.12g"] * len(log)) + "\n"
    table = np.column_stack(list(log.values())).round(3).tolist()
    return ",".join(log) + "\n" + "".join(row % tuple(cells) for cells in table).replace("nan", "")

"""A busy GPU excuses some idle cores, and an idle one is a fault of its own."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import Case
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.model import Severity
from hpcprof.analysis.wording import at, sentences
from hpcprof.analysis.workers import is_pool_worker, lifetime, most_at_once, ready_seconds, span
from hpcprof.collect.model import Node, Process
from hpcprof.text import plural
from hpcprof.units import format_bytes, format_percent


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    if not case.has_gpu or not case.run.gpus_busy:
        return
    account, limits, busy = case.account, case.limits, case.run.gpus_busy
    excused = np.array([_cores_excused(case, node) for node in account.nodes])
    left.excuse((*IDLE, "spinning"), excused[account.node] * account.seconds)
    loaders = _busy_loaders(case)
    is_starved = bool(loaders) and 0.01 <= max(busy) < limits.cpu_critical
    if is_starved or (case.run.request.gpus and min(busy) < limits.gpu_warning):
        yield IdleGpu("gpu-idle", 0 * account.seconds, loaders)


def _cores_excused(case: Case, node: Node) -> float:
    limits = case.limits
    means = [gpu.busy_mean or 0.0 for gpu in node.gpus]
    fed = [min(mean / limits.cpu_critical, 1.0) for mean in means if mean >= limits.gpu_warning]
    return sum(fed) * min(limits.cpus_per_gpu, node.allocated_cpus / (len(fed) or 1))


def _busy_loaders(case: Case) -> list[Process]:
    """A pool whose workers never rest."""
    pool = [worker.process for worker in case.leaves if is_pool_worker(worker.process)]
    working = sum(map(ready_seconds, pool)) >= 0.6 * sum(map(lifetime, pool))
    return pool if pool and working else []


@dataclass(frozen=True, eq=False)
class IdleGpu(Explanation):
    kind = "ending"
    loaders: list[Process]

    def severity(self, case: Case) -> Severity:
        return "critical" if min(case.run.gpus_busy) < 0.01 else "warning"

    def words(self, case: Case) -> Words:
        busy = case.run.gpus_busy
        unused = sum(mean < min(case.limits.gpu_warning, max(busy) / 2) for mean in busy)
        memory = max(gpu.memory_peak_bytes or 0 for node in case.run.nodes for gpu in node.gpus)
        shown = ", ".join(map(format_percent, busy[:8])) + ", ..." * (len(busy) > 8)
        evidence = (
            f"Mean use of each GPU: {shown}. The most memory on one was {format_bytes(memory)}."
        )
        if max(busy) < 0.01:
            has_torch = blame.line_matching(case, r"import torch")
            check = " (torch.cuda.is_available())" if has_torch else ""
            return Words(
                f"The job held {plural(len(busy), 'GPU')} and did not compute there.",
                evidence,
                f"Check that the program sees the GPU{check} and that its data are moved to it. "
                "If the code has no use for one, drop the GPU request",
            )
        if unused:
            return Words(
                f"{unused} of the job's {len(busy)} GPUs stayed idle.",
                evidence,
                f"Request {plural(len(busy) - unused, 'GPU')}, or start one process for each: a "
                "program uses only the first unless told otherwise",
            )
        return self._starved(case, evidence)

    def _starved(self, case: Case, evidence: str) -> Words:
        message = f"The GPU is busy only {case.gpu_busy:.0%} of the time: it waits for "
        place = blame.leading_place(case, case.account.seconds)
        if not self.loaders:
            return Words(
                f"{message}the CPU side{at(place.line)}.",
                evidence,
                "Feed it faster: prepare its data in parallel and ahead of time, in larger batches",
                place.line,
            )
        count = most_at_once(map(span, self.loaders)) // len(case.account.nodes) or 1
        slowest = blame.busy_place(case, self.loaders).line
        remedy = case.remedies.more_workers(blame.suspect(case, place, self.loaders, count))
        fix = remedy.text
        if count >= case.cpus_per_task - 1:
            wanted = min(
                math.ceil(count / (case.gpu_busy or 1)) + 1, case.run.nodes[0].machine_cpus or 1
            )
            fix = "Make the loading cheaper, such as by preparing the data once beforehand"
            if wanted > case.cpus_per_task:
                fix += f", or request --cpus-per-task={wanted} and start {wanted - 1} workers"
        return Words(
            f"{message}its {plural(count, 'loader worker')}.",
            sentences(
                evidence, f"The loading is busy throughout{at(slowest, ', most of all at')}."
            ),
            fix,
            remedy.line or slowest or place.line,
        )

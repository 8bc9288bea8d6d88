"""The job holds a GPU that it hardly uses."""

from __future__ import annotations

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding, Severity
from hpcprof.analysis.rules import phrases
from hpcprof.text import plural
from hpcprof.units import format_bytes, format_percent


def gpu_does_the_work(case: Case) -> bool:
    return case.has_gpu and any(busy >= case.limits.gpu_warning for busy in case.run.gpus_busy)


def check(case: Case) -> Finding | None:
    busy = case.run.gpus_busy
    idle = [mean for mean in busy if mean < case.limits.gpu_warning]
    if not idle or not case.run.request.gpus:
        return None
    gpus = [gpu for node in case.run.nodes for gpu in node.gpus]
    memory = max((gpu.memory_peak_bytes or 0 for gpu in gpus), default=0)
    shown = ", ".join(map(format_percent, busy[:8])) + ", ..." * (len(busy) > 8)
    evidence = f"Mean use of each GPU: {shown}. The most memory on one was {format_bytes(memory)}."
    line = None
    if len(idle) < len(busy):
        message = f"{len(idle)} of the job's {len(busy)} GPUs stayed idle."
        fix = (
            f"Request {plural(len(busy) - len(idle), 'GPU')}, or start one process for each "
            "(torchrun, srun): a program uses only the first unless told otherwise."
        )
    elif max(busy) < 0.01:
        message = f"The job held {plural(len(busy), 'GPU')} and did not compute there."
        fix = (
            "Check that the framework sees the GPU (torch.cuda.is_available()) and that the model "
            "and data are moved to it. If the code has no use for one, drop the GPU request."
        )
    else:
        message = (
            f"The GPU is busy only {case.gpu_busy:.0%} of the time: it waits for the CPU side."
        )
        fix = "Feed it faster: more data-loader workers and CPUs, larger batches, data in $TMPDIR."
        line = case.idlest_line
    severity: Severity = "critical" if min(idle) < 0.01 else "warning"
    return phrases.at(line, Finding("gpu-idle", severity, message, evidence, fix))

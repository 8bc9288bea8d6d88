"""Small dumps, and audits of them."""

import itertools
import json
from pathlib import Path

from hpcprof.audit.build import AuditOptions, audit
from hpcprof.audit.policy_file import load_policy
from tests.report.rendering import render
from tests.support import DATA, write

SACCT = DATA / "sacct"
_numbers = itertools.count()

JOB = {
    "JobID": "1",
    "JobName": "work",
    "User": "ada",
    "Account": "lab",
    "Partition": "cpu",
    "QOS": "normal",
    "State": "COMPLETED",
    "Start": "2026-03-02T09:00:00",
    "AllocCPUS": "4",
    "NNodes": "1",
    "NTasks": "",
    "Elapsed": "01:00:00",
    "Timelimit": "02:00:00",
    "TotalCPU": "03:00:00",
    "ReqMem": "4G",
    "MaxRSS": "",
}


def job(job_id=1, *, steps=("batch",), step=None, **cells):
    """A job's rows. Its first step has its CPU time, and ``step`` says what else steps have."""
    row = JOB | {"JobID": str(job_id)} | cells
    blank = dict.fromkeys(("User", "Partition", "QOS", "Timelimit", "ReqMem"), "")
    rows = [row]
    for name in steps:
        own = {"JobID": f"{job_id}.{name}", "JobName": name, "NTasks": "1", "MaxRSS": "3G"}
        idle = {"TotalCPU": "00:00:00"} if name != steps[0] else {}
        rows.append(row | blank | own | idle | (step or {}))
    return rows


def gpu_job(job_id=1, *, percent=None, step=None, **cells):
    """With four GPUs, whose use adds up to ``percent`` in each step."""
    use = "" if percent is None else f"gres/gpumem={percent}M,gres/gpuutil={percent},"
    cpus = cells.get("AllocCPUS", 4)
    cells.setdefault("AllocTRES", f"billing={128 + cpus},cpu={cpus},gres/gpu=4,mem=4G,node=1")
    step = {"TRESUsageInTot": f"cpu=00:10:00,energy=0,{use}mem=3G"} | (step or {})
    return job(job_id, step=step, **cells)


def dump(*jobs, without=()):
    rows = [row for rows in jobs for row in rows]
    names = [name for name in dict.fromkeys(itertools.chain(*rows)) if name not in without]
    lines = [names, *([str(row.get(name, "")) for name in names] for row in rows)]
    return "".join("|".join(line) + "\n" for line in lines)


def saved(content):
    if isinstance(content, Path):
        return content
    path = Path(f"dump{next(_numbers)}.txt")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def audited(*contents, **options):
    options.setdefault("ask_sacct", False)
    return audit([saved(content) for content in contents], AuditOptions(**options))


def only_job(*contents, **options):
    [row] = audited(*contents, **options).every_job()
    return row


def document(*contents, **options):
    """Rounded, since the last digits of a sum depend on the order of its terms."""
    content = render(audited(*contents, by="job", **options), "json")
    return json.loads(content, parse_float=lambda figure: float(f"{float(figure):.10g}"))


def policy(text):
    return load_policy(write("policy.yaml", text))

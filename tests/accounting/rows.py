"""Jobs as sacct gives them, for what the test cluster cannot run."""

from hpcprof.accounting.figures import measure
from hpcprof.accounting.summary import summarize_job
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.slurm.job_rows import JobRows

START = 1_770_000_000
JOB = {
    **dict.fromkeys(("Account", "Partition", "Reason", "WorkDir", "SystemCPU"), ""),
    "JobID": "7",
    "JobIDRaw": "7",
    "JobName": "job.sbatch",
    "User": "ada",
    "Cluster": "north",
    "State": "COMPLETED",
    "ExitCode": "0:0",
    "Submit": str(START),
    "Start": str(START),
    "Elapsed": "10:00:00",
    "Timelimit": "12:00:00",
    "AllocCPUS": "16",
    "ReqCPUS": "16",
    "NNodes": "1",
    "NodeList": "c1",
    "AllocTRES": "cpu=16,mem=32G,node=1",
    "TotalCPU": "10:00:00",
    "SubmitLine": "sbatch job.sbatch",
}


def step(name="batch", *, cpu="10:00:00", mem="2G", more="", after=0, **cells):
    return {
        "JobID": f"7.{name}",
        "JobName": name,
        "State": "COMPLETED",
        "ExitCode": "0:0",
        "Start": str(START + after),
        "Elapsed": "10:00:00",
        "NNodes": "1",
        "NTasks": "1",
        "AllocCPUS": "16",
        "TotalCPU": cpu,
        "MaxRSS": mem,
        "TRESUsageInTot": f"cpu={cpu},{more}mem={mem},vmem=1G",
        **cells,
    }


def rows(*steps, **cells):
    return JobRows(JOB | cells, list(steps or [step(cpu=cells.get("TotalCPU", "10:00:00"))]))


def summary(*steps, **cells):
    return summarize_job(measure([rows(*steps, **cells)])[0], Thresholds())


def warnings(summary):
    return [finding.id for finding in summary.findings if finding.severity != "info"]

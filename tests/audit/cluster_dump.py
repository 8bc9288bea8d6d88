"""A made-up cluster's accounting, in the columns that live sacct is asked for.

`python -m tests.audit.cluster_dump [JOBS]` prints it.
"""

import random
import sys
from datetime import datetime, timedelta

from hpcprof.slurm.sacct import FIELDS
from tests.workloads.sacct_dump import duration

# name: CPUs, nodes, GPUs, cores busy, share of the memory used, share of the time limit used
HABITS = {
    "md": (64, 1, 0, 60, 0.7, 0.8),
    "align": (32, 1, 0, 1, 0.6, 0.6),
    "notebook": (8, 1, 0, 0.001, 0.02, 0.9),
    "train": (16, 1, 2, 3, 0.6, 0.5),
    "mesh": (8, 4, 0, 7.5, 0.6, 0.1),
    "sweep": (4, 1, 0, 2.4, 0.1, 0.7),
}


def rows(jobs, seed=0):
    rng = random.Random(seed)
    for number in range(jobs):
        user = int(rng.paretovariate(0.6)) % 40
        name = list(HABITS)[user % len(HABITS)]
        cpus, nodes, gpus, busy, memory_share, time_share = HABITS[name]
        elapsed = rng.randrange(600, 80_000)
        start = datetime(2026, 3, 2) + timedelta(days=70 * number / jobs)
        job_id = f"{9_000_000 + user}_{number}" if name == "sweep" else str(100_000 + number)
        state = rng.choices(("COMPLETED", "FAILED", "TIMEOUT"), (90, 6, 4))[0]
        cpu_time = duration(max(1, int(elapsed * busy * rng.uniform(0.9, 1))))
        peak = int(2048 * 1024 * cpus * memory_share * rng.uniform(0.9, 1.1))
        gres = f"gres/gpu={gpus}," if gpus else ""
        shared = {
            "Account": f"lab{user % 7}",
            "Cluster": "demo",
            "State": state,
            "Submit": f"{start:%Y-%m-%dT%H:%M:%S}",
            "Start": f"{start:%Y-%m-%dT%H:%M:%S}",
            "Elapsed": duration(elapsed),
            "AllocCPUS": cpus,
            "NNodes": nodes,
            "AllocTRES": f"cpu={cpus},{gres}mem={2 * cpus}G,node={nodes}",
        }
        yield shared | {
            "JobID": job_id,
            "User": f"user{user:02}",
            "Partition": "gpu" if gpus else "cpu",
            "QOS": "normal",
            "Timelimit": duration(int(elapsed / time_share / 3600 + 1) * 3600),
            "ReqMem": f"{2 * cpus}G",
            "TotalCPU": cpu_time,
            "JobName": name,
        }
        for step, time, size in (("batch", "00:00.012", 4000), ("0", cpu_time, peak)):
            percent = gpus * (0, 30, 95)[user // len(HABITS) % 3] * (step == "0")
            gpu_use = f"gres/gpumem={percent}M,gres/gpuutil={percent}," * bool(gpus)
            usage = f"cpu={time.replace('.012', ':00')},fs/disk=9,{gpu_use}mem={size}K,pages=0"
            yield shared | {
                "JobID": f"{job_id}.{step}",
                "NTasks": 1,
                "TotalCPU": time,
                "MaxRSS": f"{size}K",
                "TRESUsageInTot": usage,
                "JobName": step,
            }


def lines(jobs, seed=0):
    names = FIELDS.split(",")
    yield "|".join(names) + "\n"
    for row in rows(jobs, seed):
        yield "|".join(str(row.get(name, "")) for name in names) + "\n"


if __name__ == "__main__":
    sys.stdout.writelines(lines(int(sys.argv[1]) if sys.argv[1:] else 3000))

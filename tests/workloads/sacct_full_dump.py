"""Write a seeded, synthetic `sacct -P` dump of N jobs with every column that an audit reads.

Usage: python sacct_full_dump.py N [jobstats]
A job has three rows, and one in five has GPUs. With `jobstats`, each has Jobstats' comment too.
The exact total of wasted core-hours goes to standard error.
"""

import base64
import gzip
import json
import random
import sys
import time

from sacct_dump import duration

HEADER = (
    "JobID|User|Account|Partition|QOS|Cluster|State|Submit|Start|Elapsed|Timelimit|AllocCPUS|"
    "NNodes|NTasks|AllocTRES|ReqMem|TotalCPU|MaxRSS|AdminComment|JobName|TRESUsageInTot"
)
STATES = ["COMPLETED"] * 17 + ["FAILED", "TIMEOUT", "OUT_OF_MEMORY"]


def comment(elapsed, cpus, used, peak, gpus, percent):
    node = {"cpus": cpus, "total_memory": cpus << 32, "used_memory": peak << 10, "total_time": used}
    if gpus:
        node["gpu_utilization"] = {str(n): percent for n in range(gpus)}
        node["gpu_used_memory"] = {str(n): percent << 28 for n in range(gpus)}
    stats = json.dumps({"gpus": gpus, "total_time": elapsed, "nodes": {"n1": node}})
    return "JS1:" + base64.b64encode(gzip.compress(stats.encode(), 1, mtime=0)).decode()


def main(jobs, jobstats):
    rng = random.Random(0)
    wasted = 0
    print(HEADER)
    for number in range(jobs):
        job, user = 1_000_000 + number, rng.randrange(500)
        cpus, gpus = rng.choice((1, 1, 2, 4, 8, 16, 32, 64)), rng.choice((0,) * 8 + (1, 4))
        elapsed, percent = rng.randrange(60, 200_000), rng.randrange(101)
        used = max(1, int(elapsed * cpus * rng.random()))
        peak = rng.randrange(1, 4_000_000 * cpus)
        wasted += elapsed * cpus - used
        wall, cpu, state = duration(elapsed), duration(used), rng.choice(STATES)
        start = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(1_770_000_000 + 10 * number))
        given = f"cpu={cpus},{f'gres/gpu={gpus},' * bool(gpus)}mem={4 * cpus}G,node=1"
        billed = f"billing={cpus + 32 * gpus},{given}"
        gpu_use = f"gres/gpumem={percent * 256 * gpus}M,gres/gpuutil={percent * gpus}," * bool(gpus)
        stats = comment(elapsed, cpus, used, peak, gpus, percent) if jobstats else ""
        step = f"||a{user % 40}|||hpc|{state}|{start}|{start}|{wall}||{cpus}|1|1"
        print(
            f"{job}|u{user}|a{user % 40}|{'gpu' if gpus else 'cpu'}|q{user % 3}|hpc|{state}|"
            f"{start}|{start}|{wall}|3-00:00:00|{cpus}|1||{billed}|{4 * cpus}G|{cpu}||{stats}|"
            f"run{rng.randrange(2000)}|\n"
            f"{job}.batch{step}|{given}||{cpu}|{peak}K||batch|cpu={cpu},energy=0,"
            f"fs/disk={rng.randrange(10**9)},{gpu_use}mem={peak}K,pages=0,vmem={2 * peak}K\n"
            f"{job}.extern{step}|{billed}||00:00:00|256K||extern|"
            "cpu=00:00:00,energy=0,fs/disk=4148,mem=256K,pages=0,vmem=900K"
        )
    print(f"{wasted / 3600:.3f}", file=sys.stderr)


if __name__ == "__main__":
    main(int(sys.argv[1]), "jobstats" in sys.argv[2:])

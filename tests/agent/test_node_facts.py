"""What this machine lacks: cgroups, SMT, a week to spare, a system without /proc."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from hpcprof.agent import cpus, procfs
from hpcprof.agent.allocation import Allocation
from hpcprof.agent.cgroup import JobCgroup
from hpcprof.agent.cpulog import CpuLog
from hpcprof.agent.discovery import Discovery
from hpcprof.agent.ending import Termination
from hpcprof.agent.footprint import Footprint
from hpcprof.agent.ledger import Ledger
from hpcprof.agent.node import NodeRecord
from hpcprof.agent.plan import Plan
from hpcprof.collect.cpulog import read_samples
from hpcprof.record.node_files import NodeState
from hpcprof.record.settings import Recording
from hpcprof.units import GIB
from tests.agent.helpers import TRUTH, record, started
from tests.support import wait_until, write

V1_JOB = "slurm/uid_1000/job_42"
V1_TREE = {
    "proc/self/cgroup": f"9:memory:/{V1_JOB}/step_batch/task_0\n"
    f"4:cpu,cpuacct:/{V1_JOB}/step_batch/task_0\n1:name=systemd:/system.slice/slurmd.service\n0::/",
    "proc/self/mountinfo": "30 25 0:26 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw\n"
    "35 25 0:31 / /sys/fs/cgroup/cpu,cpuacct rw shared:15 - cgroup cgroup rw,cpu,cpuacct\n"
    "36 25 0:32 / /sys/fs/cgroup/memory rw shared:16 - cgroup cgroup rw,memory\n",
    f"sys/fs/cgroup/cpu,cpuacct/{V1_JOB}/cpuacct.usage": "12500000000\n",
    f"sys/fs/cgroup/memory/{V1_JOB}/memory.max_usage_in_bytes": "1048576\n",
    f"sys/fs/cgroup/memory/{V1_JOB}/memory.limit_in_bytes": "9223372036854771712\n",
    f"sys/fs/cgroup/memory/{V1_JOB}/memory.oom_control": "oom_kill_disable 0\noom_kill 0\n",
    f"sys/fs/cgroup/memory/{V1_JOB}/step_batch/task_0/memory.oom_control": "oom_kill 2\n",
}


def v2_tree(job):
    group = f"system.slice/slurmstepd.scope/{job}"
    return {
        "proc/self/cgroup": f"0::/{group}/step_batch/user/task_0\n",
        "proc/self/mountinfo": "30 25 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw,nsdelegate\n",
        f"sys/fs/cgroup/{group}/cpu.stat": "usage_usec 12500000\nuser_usec 12000000\n",
        f"sys/fs/cgroup/{group}/memory.peak": "1048576\n",
        f"sys/fs/cgroup/{group}/memory.max": "max\n",
        f"sys/fs/cgroup/{group}/memory.events": "oom 9\noom_kill 2\noom_group_kill 0\n",
    }


def cgroup_in(tree, job="42"):
    for name, text in tree.items():
        write(f"root/{name}", text)
    return JobCgroup(job, os.path.abspath("root"))


@pytest.mark.parametrize(
    ("tree", "version"), [(V1_TREE, 1), (v2_tree("job_42"), 2), (v2_tree("s8FXJ2M0QK7D00"), 2)]
)
def test_cgroup_counters(tree, version):
    assert vars(cgroup_in(tree).counters(0.5, 0.25)) == {
        "helper_cpu_seconds": 0.5,
        "unseen_cpu_seconds": 0.25,
        "version": version,
        "cpu_seconds": 12.5,
        "memory_peak_bytes": 1 << 20,
        "memory_limit_bytes": None,
        "oom_kills": 2,
    }


def test_version_1_remembers_the_kills_of_a_step_that_has_gone():
    group = f"sys/fs/cgroup/memory/{V1_JOB}"
    tree = V1_TREE | {f"{group}/step_3/memory.oom_control": "oom_kill 1\n"}
    del tree[f"{group}/step_batch/task_0/memory.oom_control"]
    cgroup = cgroup_in(tree)
    assert (cgroup.oom_kills(), cgroup.script_ran_out_of_memory()) == (1, False)
    shutil.rmtree(f"root/{group}/step_3")
    assert cgroup.oom_kills() == 1
    write(f"root/{group}/step_batch/task_0/memory.oom_control", "oom_kill 1\n")
    assert (cgroup.oom_kills(), cgroup.script_ran_out_of_memory()) == (2, True)


@pytest.mark.parametrize("tree", [V1_TREE, v2_tree("job_42")], ids=["v1", "v2"])
def test_a_cgroup_holds_every_step_of_its_own_job_and_no_other(tree):
    own = tree["proc/self/cgroup"]
    adopted, other = own.replace("step_batch", "step_extern"), own.replace("job_42", "job_421")
    cgroup = cgroup_in(tree | {"proc/7/cgroup": adopted + "\n", "proc/8/cgroup": other + "\n"})
    assert [cgroup.holds(pid) for pid in (7, 8, 9)] == [True, False, False]


@pytest.mark.parametrize(
    ("tree", "group", "stat"),
    [
        (V1_TREE, f"memory/{V1_JOB}", "rss 1\ntotal_cache {2}\ntotal_rss {0}\ntotal_shmem {1}\n"),
        (v2_tree("job_42"), "system.slice/slurmstepd.scope/job_42", "anon {}\nshmem {}\nfile {}\n"),
    ],
    ids=["v1", "v2"],
)
def test_the_peak_has_tmpfs_files_and_no_cache(tree, group, stat):
    tree = tree | {f"sys/fs/cgroup/{group}/memory.stat": stat.format(GIB, 2 * GIB, 50 * GIB)}
    node = NodeRecord("node", Ledger(Discovery(None)), time.monotonic() - 1, 1.0, cgroup_in(tree))
    node.tick(time.monotonic())
    node.write(NodeState(), complete=True)
    agent = json.loads(Path("node/state.json").read_text())["agent_memory_bytes"]
    assert agent > 1 << 20
    assert node.memory.peak_bytes == 3 * GIB - agent


def test_the_cgroup_supplies_cpu_time_that_no_process_showed():
    group = "root/sys/fs/cgroup/system.slice/slurmstepd.scope/job_42"
    write(f"{group}/step_0/slurm/cpu.stat", "usage_usec 2000000\n")
    cgroup, footprint = cgroup_in(v2_tree("job_42")), Footprint([], None, 1.5)
    node = NodeRecord("node", Ledger(Discovery(None)), 0.0, 1.0, cgroup, footprint)
    write(f"{group}/cpu.stat", f"usage_usec {round((footprint.cpu_seconds() + 12) * 1e6)}\n")
    for _ in range(2):  # a step daemon's time stays left out once its step has gone
        node.tick(time.monotonic())
        assert node.ledger.cpu_seconds == pytest.approx(10, abs=0.001)
        shutil.rmtree(f"{group}/step_0", ignore_errors=True)


def test_a_cgroup_that_is_not_the_jobs_is_not_read():
    assert cgroup_in(v2_tree("job_42"), job="4").counters(None, 0.0) is None
    shared = v2_tree("job_42") | {"proc/self/cgroup": "0::/system.slice/slurmd.service\n"}
    assert cgroup_in(shared).counters(None, 0.0) is None


def test_out_of_memory_kills_are_the_jobs_only_on_evidence(monkeypatch):
    def node(cgroup):
        return NodeRecord("node", Ledger(Discovery(None)), 0.0, 1.0, cgroup)

    assert node(cgroup_in(v2_tree("job_42"))).oom_kills() == 2
    bare = node(None)
    assert bare.oom_kills(job_was_killed=True) == 0
    before = procfs.node_oom_kills()
    monkeypatch.setattr(procfs, "node_oom_kills", lambda: before + 1)
    assert bare.oom_kills() is None
    assert bare.oom_kills(job_was_killed=True) == 1


def test_smt_siblings_are_grouped():
    for cpu in range(4):
        write(f"cpu{cpu}/topology/thread_siblings_list", f"{cpu % 2},{cpu % 2 + 2}\n")
    assert cpus.cores([0, 1, 2], ".") == [[0, 2], [1]]


def batch_plan(monkeypatch, **variables):
    defaults = {"SLURM_JOB_ID": "42", "SLURMD_NODENAME": "c02"}
    for name, value in (defaults | variables).items():
        monkeypatch.setenv(name, value)
    return Plan(["true"], Recording(time_limit=600), script=True)


def test_requested_and_allocated_cpus_differ(monkeypatch):
    plan = batch_plan(
        monkeypatch,
        SLURM_JOB_NODELIST="c[01-02],g1",
        SLURM_JOB_CPUS_PER_NODE="4(x2),2",
        SLURM_NTASKS="3",
    )
    allocation = Allocation(plan)
    assert list(allocation.cpus.items()) == [("c02", 4), ("c01", 4), ("g1", 2)]
    assert allocation.manifest().request.cpus == 3


def test_newer_slurm_tells_the_time_limit(monkeypatch):
    now = int(time.time())
    times = {"SLURM_JOB_START_TIME": str(now), "SLURM_JOB_END_TIME": str(now + 120)}
    assert Termination(batch_plan(monkeypatch, **times)).time_limit == 120


def test_older_slurm_is_asked_for_the_limit_once(slurm, monkeypatch):
    job = slurm.sbatch("-t", "1-02:03:00", "--wrap", "sleep 60")
    termination = Termination(batch_plan(monkeypatch, SLURM_JOB_ID=job))
    termination.learn_limit(time.monotonic())
    assert termination.time_limit == 600
    termination.learn_limit(time.monotonic() + 50)
    slurm.call("scontrol", "update", f"job={job}", "TimeLimit=5")
    termination.learn_limit(time.monotonic() + 500)
    assert termination.time_limit == 26 * 3600 + 180


def test_a_week_on_128_cpus_stays_small_and_keeps_its_peaks():
    log = CpuLog("cpu.csv", interval=1.0)
    per_cpu = {f"cpu{cpu}_seconds": 604_799.123 for cpu in range(128)}
    gauges = ("processes", "threads", "running_threads", "blocked_threads", "gpu_memory_bytes")
    rest = {"gpu_busy": None, **dict.fromkeys(gauges, 128), **per_cpu}
    # Late rows are far apart, so the readings between them need not all be made.
    for second in [*range(1, 12_000), *range(12_000, 60_000, 4), *range(60_000, 604_801, 20)]:
        cores, memory = (0, 9 * GIB) if second == 400_000 else (128, GIB)
        counters = {"seconds": second, "cpu_seconds": second * 128.0}
        extremes = {"cores_min": cores, "cores_max": cores, "memory_bytes": memory}
        log.add(counters | extremes | rest, last=second == 604_800)
        if second % 1000 == 0:
            log.flush()
    log.flush()
    assert os.path.getsize("cpu.csv") < 20e6
    samples, cpu_ids, damaged = read_samples(Path("cpu.csv").read_bytes(), {})
    assert (samples.cpu_seconds[-1], len(cpu_ids), damaged) == (604_800 * 128, 128, 0)
    assert (samples.memory_bytes.max(), samples.cores_min[1:].min()) == (9 * GIB, 0)


def test_without_proc_psutil_does_the_counting(monkeypatch):
    monkeypatch.setattr(procfs, "AVAILABLE", False)
    monkeypatch.setattr(procfs, "read", lambda path: None)
    monkeypatch.setenv("TRUTH_FILE", "truth")
    with started("sh", "-c", '"$@"; touch done; sleep 60', "sh", *TRUTH, "workers", "0.4") as shell:
        node = NodeRecord(
            "node", Ledger(Discovery(shell.pid), shell.pid), time.monotonic(), 1.0, None
        )

        def tick():
            done = Path("done").exists()
            node.ledger.read(time.monotonic())
            node.tick(time.monotonic())
            return done

        wait_until(tick)
    truth = sum(map(float, Path("truth").read_text().split()))
    assert node.ledger.cpu_seconds == pytest.approx(truth, abs=0.06)
    assert node.memory.peak_bytes > 5e6


def test_a_process_is_listed_by_the_users_name_for_snakemakes_copy_of_a_script():
    copy = write(".snakemake/scripts/tmpab12_x.plot.py", "import time; time.sleep(1.2)")
    (node,) = record(sys.executable, copy).nodes
    assert f"{sys.executable} plot.py" in [process.command for process in node.processes]

"""GPUs, on a stand-in for NVIDIA's library and for AMD's files, and a Slurm with pretend ones."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from hpcprof.agent.gpu.meter import GpuMeter
from hpcprof.agent.grant import parse_grant
from hpcprof.units import GIB, MIB
from tests.agent.helpers import only_run, record, submit
from tests.support import WORKLOADS, need_modules, need_program, report_json, write

WATCHED = "until [ -e */*/nodes/n3/state.json ]; do sleep 0.05; done"


@pytest.fixture
def nvml(monkeypatch):
    need_modules("pynvml")
    build = [need_program("gcc"), "-shared", "-fPIC", "-o", "libnvidia-ml.so.1"]
    subprocess.run([*build, WORKLOADS / "nvml.c"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", os.getcwd(), prepend=":")


def given(monkeypatch, **variables):
    for name, value in {"SLURM_JOB_ID": "7", **variables}.items():
        monkeypatch.setenv(name, value)


def test_only_the_jobs_gpus_are_read_and_not_those_of_its_submitter(nvml, monkeypatch):
    given(monkeypatch, SLURM_JOB_GPUS="0,2", SLURM_STEP_GPUS="3")
    (node,) = record("true").nodes
    assert [(gpu.index, gpu.busy_mean) for gpu in node.gpus] == [(0, 0.2), (2, 0.6)]
    assert (node.samples.gpu_busy[-1], node.samples.gpu_memory_bytes[-1]) == (0.4, 4 * GIB)


def test_a_mig_slice_has_its_own_memory_and_no_figure_for_its_use(nvml, monkeypatch):
    given(monkeypatch, SLURM_JOB_GPUS="1", CUDA_VISIBLE_DEVICES="MIG-5c89852c")
    run = record("true")
    assert [(gpu.busy_mean, gpu.memory_peak_bytes) for gpu in run.nodes[0].gpus] == [
        (None, 9 * GIB)
    ]
    assert "MIG" in " ".join(run.notes)


@pytest.mark.parametrize(("pid", "own"), [("$$", (0.07, 100 * MIB)), ("1", (None, None))])
def test_a_shared_gpu_shows_the_jobs_part_or_nothing(nvml, monkeypatch, pid, own):
    given(monkeypatch, SLURM_SHARDS_ON_NODE="1", CUDA_VISIBLE_DEVICES="3")
    run = record("sh", "-c", f"echo {pid} >gpu-pid; sleep 0.6")
    (gpu,) = run.nodes[0].gpus
    assert (gpu.busy_mean, gpu.memory_peak_bytes) == pytest.approx(own)
    assert ("other jobs share it" in " ".join(run.notes)) == (pid == "1")


def test_a_gpu_that_cannot_be_read_gets_the_true_reason(monkeypatch):
    if os.path.exists("/proc/driver/nvidia"):
        pytest.skip("this machine has a GPU")
    given(monkeypatch, SLURM_JOB_GPUS="0")
    assert "no NVIDIA or AMD driver" in " ".join(record("true").notes)


def amd_node(open_to_job):
    for number, vendor in enumerate(["0x8086", "0x1002", "0x1002", "0x1002"], 128):
        files = {"gpu_busy_percent": number - 100, "mem_info_vram_used": number, "vendor": vendor}
        for name, value in files.items():
            write(f"root/sys/class/drm/renderD{number}/device/{name}", f"{value}\n")
        if number in open_to_job:
            write(f"root/dev/dri/renderD{number}", "")
    return os.path.abspath("root")


@pytest.mark.parametrize(
    ("open_to_job", "index"), [(range(128, 132), "2"), ([131], "0")], ids=["by index", "by rights"]
)
def test_amd_gpus_are_read_from_sysfs(open_to_job, index):
    environ = {"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": index}
    meter = GpuMeter(environ, in_step=False, root=amd_node(open_to_job))
    assert meter.read(()) == (0.31, 131)
    assert not meter.notes()


@pytest.mark.parametrize(
    ("request_", "total"),
    [
        ("--gres=gpu:2", 4),
        ("--gpus=3", 3),
        ("--gpus-per-node=3", 6),
        ("-n4 --gpus-per-task=1", 4),
        ("--gpus=4 --ntasks-per-gpu=2", 4),
    ],
)
def test_each_logger_sees_all_of_its_nodes_gpus(gpu_slurm, nvml, request_, total):
    submit(gpu_slurm, WATCHED, "-p", "wide", "-N2", *request_.split())
    gpu_slurm.wait()
    nodes = only_run().nodes
    assert all(node.gpus and node.complete for node in nodes)
    assert sum(len(node.gpus) for node in nodes) == total


def test_the_loggers_take_no_ports_or_gpus_from_the_users_steps(gpu_slurm):
    step = "timeout 20 srun --gres=gpu:1 printenv SLURM_STEP_RESV_PORTS >ports"
    step += "; scontrol show step $SLURM_JOB_ID.0 >loggers"
    submit(gpu_slurm, f"{WATCHED}; {step}", "-p", "wide", "-N2", "-n2", "--gres=gpu:1")
    gpu_slurm.wait()
    assert len(Path("ports").read_text().split()) == 2
    assert {"Name=hpcprof", "ResvPorts=(null)"} <= set(Path("loggers").read_text().split())


@pytest.mark.parametrize(
    ("options", "is_watched"), [("--exact", False), ("--overlap", False), ("--exact -c2", True)]
)
def test_steps_that_run_side_by_side_are_placed_as_without_loggers(gpu_slurm, options, is_watched):
    step = f"timeout 9 srun -N1 -n1 --mem=9M {options} sh -c 'echo $SLURMD_NODENAME; sleep 1.5'"
    farm = f"for i in 1 2; do {step} >>nodes & sleep 0.5; done; wait"
    submit(gpu_slurm, f"sleep 1; {farm}", "-p", "wide", "-N2", "--ntasks-per-node=1")
    gpu_slurm.wait()
    assert Path("nodes").read_text().split() == ["n2", "n3"]
    run = only_run()
    assert bool(run.nodes[1].samples) == is_watched != ("crowd those" in " ".join(run.notes))


def test_loggers_that_are_refused_their_gpus_start_without(gpu_slurm, monkeypatch):
    refusal = 'case "$*" in *--gpus*) echo "srun: error: no"; exit 1;; esac'
    srun = write("bin/srun", f'#!/bin/sh\n{refusal}\nexec {shutil.which("srun")} "$@"')
    srun.chmod(0o755)
    monkeypatch.setenv("PATH", str(srun.parent), prepend=":")
    submit(gpu_slurm, WATCHED, "-p", "wide", "-N2", "--gpus=2")
    gpu_slurm.wait()
    assert "gave the loggers' step no GPUs" in " ".join(only_run().notes)


@pytest.mark.parametrize("option", ["--hint=nomultithread", "--threads-per-core=1"])
def test_cpus_are_those_that_slurm_charges(gpu_slurm, option):
    job = submit(gpu_slurm, "sleep 0.6", "-p", "wide", "-c", "2", "--mem-per-cpu=100", option)
    gpu_slurm.wait()
    assert "NumCPUs=4 " in gpu_slurm.call("scontrol", "show", "job", job)
    run = only_run()
    assert (run.request.cpus, run.nodes[0].allocated_cpus) == (2, 4)
    assert run.request.memory_bytes == 200 * MIB
    cpu = report_json()["cpu"]
    assert cpu["core_hours"] == pytest.approx(4 * run.job.elapsed_seconds / 3600)


@pytest.mark.parametrize(
    ("options", "size"), [("--mem=0", 64 * GIB), ("-N2 --gpus=3 --mem-per-gpu=1G", 3 * GIB)]
)
def test_the_memory_request_is_known_however_it_is_made(gpu_slurm, options, size):
    submit(gpu_slurm, "true", "-p", "wide", *options.split())
    gpu_slurm.wait()
    assert only_run().request.memory_bytes == size


def test_typed_gpus_shards_and_other_jobs_in_scontrols_listing():
    listing = (
        "JobId=8 ArrayJobId=7\n   AllocTRES=cpu=99\n     Nodes=z CPU_IDs=0 Mem=1 GRES=\n\n"
        "JobId=7 ArrayJobId=7\n   ReqTRES=cpu=4\n   AllocTRES=cpu=8,mem=2G\n"
        "     Nodes=g[1-2] CPU_IDs=0-1 Mem=0 GRES=gpu:1g.5gb:2(IDX:0-1),gpu:a100:1(IDX:3),nvme:9\n"
        "     Nodes=s1 CPU_IDs=0-3 Mem=10 GRES=shard:v100:3(0/8,3/8)\n"
    )
    grant = parse_grant(listing, "7")
    assert grant.cpus == 8
    assert grant.nodes == {
        **dict.fromkeys(["g1", "g2"], (None, {"gpu": 3})),
        "s1": (10 * MIB, {"shard": 3}),
    }

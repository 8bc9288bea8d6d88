"""What is said of a job from its totals alone, and what is not."""

import os

import pytest

from hpcprof.accounting.asking import add_running_steps, waiting_tasks
from hpcprof.accounting.figures import measure
from hpcprof.accounting.summary import summarize_tasks
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.analysis.without_source import without_source
from hpcprof.slurm import sstat
from hpcprof.units import GIB
from tests.accounting.rows import rows, step, summary, warnings
from tests.report.rendering import render

TWO_NODES = {"NNodes": "2", "NodeList": "c[1-2]", "AllocTRES": "cpu=16,mem=64G,node=2"}
FOUR_GPUS = {"AllocTRES": "cpu=16,gres/gpu=4,mem=32G,node=1"}


def options(job):
    return " ".join(job.recommendation.directives).replace("#SBATCH ", "")


def test_a_serial_job_gets_one_cpu_and_room_for_a_hidden_parallel_phase():
    job = summary()
    assert (job.cpu.efficiency, job.cpu.idle_core_seconds) == (1 / 16, 15 * 36000)
    assert warnings(job) == ["serial"]
    assert job.recommendation.core_hours_saved == 150
    assert options(job) == "--ntasks=1 --cpus-per-task=1 --mem=3100M --time=1-01:00:00"


def test_fewer_cpus_never_take_the_memory_with_them():
    assert summary(step(mem="24G")).recommendation.mem == "32G"


def test_a_job_that_needs_its_cpus_memory_keeps_them():
    job = summary(step(mem="100G"), AllocTRES="cpu=16,mem=128G,node=1")
    assert (warnings(job), options(job)) == (["low-efficiency"], "")
    assert "much memory for each CPU" in job.lead.evidence


def test_a_peak_at_the_limit_may_be_cache_and_changes_nothing():
    job = summary(step(cpu="6-00:00:00", mem="32700M"), TotalCPU="6-00:00:00")
    assert job.healthy
    assert options(job) == ""
    assert "file cache" in job.notes[0]


def test_an_average_of_several_cores_sizes_no_cpus():
    job = summary(TotalCPU="1-16:00:00")
    assert (warnings(job), job.recommendation.cpus_per_task) == (["low-efficiency"], None)


def test_tasks_are_not_advised_away():
    job = summary(step(cpu="00:00:01", mem="5M"), step("0", NTasks="16", MaxRSS="128M"))
    assert job.recommendation.cpus_per_task is None


@pytest.mark.parametrize(("after", "mem"), [(0, "18G"), (18000, "9G")])
def test_steps_side_by_side_add_their_memory(after, mem):
    half = {"Elapsed": "05:00:00", "mem": "6G"}
    job = summary(step(mem="0"), step("0", **half), step("1", after=after, **half))
    assert job.memory.peak_bytes == 6 * GIB
    assert job.recommendation.mem == mem


def test_steps_that_share_out_the_job_keep_its_memory():
    """Under a smaller --mem they would take turns, and run into the time limit."""
    parts = (step(str(n), AllocCPUS="1", mem="100M") for n in range(16))
    job = summary(step(cpu="00:00:01", mem="5M"), *parts, TotalCPU="6-16:00:00")
    assert (job.findings, options(job)) == ((), "")
    assert "side by side" in job.recommendation.explanation


def test_memory_is_advised_for_one_node_of_several():
    ranks = step("0", cpu="6-00:00:00", mem="16G", MaxRSS="1G", NTasks="16", NNodes="2")
    job = summary(step(cpu="00:00:01", mem="0"), ranks, TotalCPU="6-00:00:00", **TWO_NODES)
    assert (job.memory.efficiency, job.recommendation.mem) == (0.25, "12G")


def test_nodes_that_slurm_did_not_see_are_not_sized_away():
    job = summary(**TWO_NODES)
    assert (warnings(job), options(job), job.memory.efficiency) == (["unused-nodes"], "", None)


def test_a_job_that_the_samples_missed_keeps_its_memory():
    missed = step(cpu="00:00:00", mem="1M", TotalCPU="00:20.000", Elapsed="00:00:20")
    job = summary(missed, TotalCPU="00:20.000", Elapsed="00:00:20")
    assert (warnings(job)[0], job.recommendation.mem) == ("serial", "32G")
    assert "may have missed the peak" in job.notes[0]


def test_a_second_hardware_thread_is_no_fault():
    job = summary(AllocCPUS="2", ReqCPUS="1", AllocTRES="cpu=2,mem=2500M,node=1")
    assert (warnings(job), job.lead.id, job.recommendation.cpus_per_task) == ([], "smt", None)


@pytest.mark.parametrize(
    ("state", "cpu", "first", "request_"),
    [
        ("OUT_OF_MEMORY", "10:00:00", "out-of-memory", "--mem=64G"),
        ("TIMEOUT", "10:00:00", "timeout", "--time=1-00:00:00"),
        ("TIMEOUT", "00:00:05", "timeout", ""),
        ("CANCELLED by 12", "10:00:00", "serial", ""),
    ],
)
def test_a_job_that_was_killed_is_only_sized_up(state, cpu, first, request_):
    job = summary(State=state, TotalCPU=cpu)
    assert (warnings(job)[0], options(job)) == (first, request_)


def test_cpu_time_that_slurm_lacks_is_unknown_and_not_zero():
    unread = step(cpu="00:00:00", mem="", TRESUsageInTot="")
    job = summary(unread, TotalCPU="00:00:00")
    assert (job.cpu.seconds, job.cpu.efficiency, job.memory.peak_bytes) == (None, None, None)
    assert (warnings(job), options(job)) == ([], "")
    assert "CPU time is unknown" in job.notes[0]


def test_a_running_job_adds_its_ended_steps_to_its_samples():
    live = step(State="RUNNING", cpu="02:00:00", TotalCPU="00:00:00")
    job = summary(live, step("0", cpu="03:00:00"), State="RUNNING", TotalCPU="03:00:00")
    assert (job.cpu.seconds, options(job)) == (5 * 3600, "")
    unread = summary(live | {"TRESUsageInTot": ""}, step("0"), State="RUNNING")
    assert unread.cpu.seconds is None


@pytest.mark.parametrize(
    ("reading", "busy", "found"),
    [
        ("gres/gpumem=240G,gres/gpuutil=380,", 0.95, []),
        ("gres/gpumem=0,gres/gpuutil=0,", 0.0, ["gpu-idle", "low-efficiency"]),
        ("", None, []),
    ],
)
def test_gpus_are_judged_only_where_slurm_read_them(reading, busy, found):
    job = summary(step(more=reading), **FOUR_GPUS)
    assert (job.gpu_busy_mean, warnings(job)) == (pytest.approx(busy), found)
    assert job.recommendation.cpus_per_task is None
    assert ("GPU busy" in render(job, "text")) == (busy is not None)


def test_a_gpu_that_was_read_only_before_the_work_is_not_called_idle():
    brief = {"Elapsed": "00:00:20", "TotalCPU": "00:20.000"}
    job = summary(step(cpu="00:00:00", more="gres/gpuutil=0,", **brief), **brief, **FOUR_GPUS)
    assert (job.gpu_busy_mean, "gpu-idle" in warnings(job)) == (None, False)


@pytest.mark.parametrize(("owner", "asks"), [("54321", True), ("ada", False)])
def test_only_the_users_own_running_job_is_asked_of_its_nodes(monkeypatch, owner, asks):
    asked = []
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    monkeypatch.setattr(sstat, "_slurm_uid", lambda: 0)
    monkeypatch.setattr(sstat, "running_steps", lambda ids, _: asked.append(ids) or {})
    add_running_steps([rows(State="RUNNING", User=owner)], None)
    assert bool(asked) == asks


@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("/usr/bin/sbatch -c 4 job.sbatch in.txt", "hpcprof sbatch -c 4 job.sbatch in.txt"),
        ("sbatch --wrap=a; b $HOME", "hpcprof sbatch --wrap 'a; b $HOME'"),
        ("sbatch --wrap gzip x -p long", "hpcprof sbatch --wrap COMMAND"),
        ("sbatch job.sbatch $(x)\nrm y", "hpcprof sbatch YOUR-USUAL-ARGUMENTS"),
        ("sbatch job.sbatch --token=hunter2hunter2", "hpcprof sbatch YOUR-USUAL-ARGUMENTS"),
        ("sbatch job.sbatch --wrapper x", "hpcprof sbatch job.sbatch --wrapper x"),
        ("srun --pty bash", "hpcprof run -- COMMAND"),
    ],
)
def test_the_command_to_record_is_exact_or_plainly_a_blank(line, command):
    assert summary(SubmitLine=line).accounting.record_command == command


def test_a_scripts_arguments_are_not_taken_for_its_path():
    job = summary(SubmitLine="", Command="/a/job.sbatch --token=hunter2hunter2")
    assert job.accounting.record_command == "hpcprof sbatch YOUR-USUAL-ARGUMENTS"


def test_a_report_to_pass_on_has_none_of_the_command():
    job = summary(SubmitLine="sbatch --wrap fit patients.csv")
    assert "patients" in render(job, "json")
    assert "patients" not in render(without_source(job), "json")


def test_an_arrays_request_covers_its_largest_task_and_names_those_that_wait():
    tasks = [rows(step(mem=f"{n}G"), JobID=f"7_{n}") for n in range(1, 11)]
    waiting = rows(JobID="7_[20]", State="PENDING", NodeList="None assigned", Elapsed="00:00:00")
    array = summarize_tasks("7", measure([*tasks, waiting._replace(steps=[])]), Thresholds())
    assert (array.recommendation.cpus_per_task, array.recommendation.mem) == (1, "15G")
    assert (array.expected_tasks, array.missing_task_ids) == (11, (20,))


def test_an_arrays_request_covers_a_task_that_nearly_filled_its_memory():
    sizes = enumerate([2] * 9 + [30])
    tasks = [rows(step(mem=f"{size}G"), JobID=f"7_{n}") for n, size in sizes]
    array = summarize_tasks("7", measure(tasks), Thresholds())
    assert array.recommendation.mem == "32G"
    assert "memory-overrequest" not in [each.finding.id for each in array.findings]


def test_waiting_tasks_are_spelled_out():
    assert waiting_tasks("7_[1-3,9-17:4,30%2]") == [1, 2, 3, 9, 13, 17, 30]


def test_memory_is_not_cut_below_what_an_srun_asked_for():
    srun = step("0", SubmitLine="srun --mem=20G ./a.out")
    advice = summary(step(cpu="00:00:01", mem="5M"), srun).recommendation
    assert advice.mem == "20G"
    assert "its srun asks for --mem=20G" in advice.explanation

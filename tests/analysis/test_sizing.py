import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcprof.analysis.code_model import CodeSummary
from hpcprof.analysis.summary import assess, summarize
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.analysis.usage import cpu_usage
from hpcprof.slurm.values import parse_memory, parse_time_limit
from hpcprof.units import GIB
from tests.analysis.builders import Phase, make_node, make_process, make_run

HOUR = 3600
GENEROUS = {"memory_per_node_bytes": 64 * GIB, "time_limit_seconds": 24 * HOUR}


def advice(*phases, **fields):
    return summarize(make_run(*phases, interval=10, **fields)).recommendation


def test_a_serial_job_is_advised_one_cpu_and_headroom():
    advised = advice(Phase(HOUR, 1, memory=10 * GIB), cpus=16, request=GENEROUS)
    assert advised.directives == (
        "#SBATCH --cpus-per-task=1",
        "#SBATCH --mem=12G",
        "#SBATCH --time=01:30:00",
    )
    assert advised.core_hours_saved == pytest.approx(15)
    assert "Predicted, not measured" in advised.explanation


def test_only_the_parallel_part_stretches_on_fewer_cpus():
    advised = advice(Phase(770, 1), Phase(230, 12.6), cpus=16)
    predicted = {p.cpus: p.elapsed_seconds for p in advised.predictions}
    assert predicted == pytest.approx({n: 770 + 230 * 12.6 / n for n in (1, 2, 4, 8)})
    assert advised.cpus_per_task == 4


def test_a_job_that_fills_its_cores_keeps_them_and_still_gets_predictions():
    advised = advice(Phase(1000, 4), cpus=4)
    assert advised.directives == ()
    assert [p.elapsed_seconds for p in advised.predictions] == pytest.approx([4000, 2000])


def test_a_large_job_is_advised_a_round_size_or_none():
    assert advice(Phase(1000, 57.3), cpus=128).cpus_per_task == 56
    assert advice(Phase(300, 0), Phase(700, 113), cpus=128).cpus_per_task is None


def test_the_time_limit_rises_to_allow_for_fewer_cpus():
    advised = advice(
        Phase(2770, 1), Phase(830, 12.6), cpus=16, request={"time_limit_seconds": 4500}
    )
    assert parse_time_limit(advised.time) >= 1.5 * (2770 + 830 * 12.6 / advised.cpus_per_task)


def test_memory_that_came_with_the_cpus_is_asked_for_when_they_go():
    advised = advice(
        Phase(HOUR, 1, memory=50 * GIB), cpus=16, request={"memory_per_cpu_bytes": 4 * GIB}
    )
    assert (advised.cpus_per_task, advised.mem) == (1, "60G")
    assert advised.memory_option == "--mem-per-cpu=60G"


@pytest.mark.parametrize(
    "state", ["FAILED", "CANCELLED", "INTERRUPTED", "RUNNING", "TIMEOUT", "OUT_OF_MEMORY"]
)
def test_a_run_that_was_cut_short_is_never_sized_down(state):
    summary = summarize(make_run(Phase(600, 1), cpus=16, request=GENEROUS, job={"state": state}))
    advised = summary.recommendation
    assert advised.cpus_per_task is None
    assert advised.mem == ("128G" if state == "OUT_OF_MEMORY" else None)
    assert advised.time == ("2-00:00:00" if state == "TIMEOUT" else None)
    assert not any("--cpus-per-task" in f.fix or "overrequest" in f.id for f in summary.findings)


def test_a_run_that_tracing_distorted_is_never_sized_down():
    run = make_run(Phase(600, 1), cpus=16, request=GENEROUS)
    code = CodeSummary(traced=True, distorted=True)
    advised = assess(run, cpu_usage(run), code, Thresholds()).recommendation
    assert advised.directives == advised.predictions == ()
    assert "--profiler sample" in advised.explanation


def test_unused_nodes_are_dropped_and_the_used_cores_kept():
    nodes = [make_node(Phase(HOUR, n), cpus=8, name=f"n{n}", interval=10) for n in (8, 0)]
    advised = advice(nodes=nodes, request={"tasks": 16, "cpus_per_task": None})
    assert advised.directives == (
        "#SBATCH --nodes=1",
        "#SBATCH --ntasks=1",
        "#SBATCH --cpus-per-task=8",
    )
    assert advised.core_hours_saved == pytest.approx(8)


def test_unused_tasks_are_dropped():
    advised = advice(Phase(HOUR, 1), cpus=4, request={"tasks": 4, "cpus_per_task": None})
    assert advised.directives == ("#SBATCH --ntasks=1",)
    assert advised.core_hours_saved == pytest.approx(3)


def test_the_busiest_rank_sets_the_cpus_per_task():
    loads = {0: 6, 1: 1}
    processes = [
        make_process(20 + rank, 600 * n, 600, threads=n, rank=rank, step="0", mpi=True)
        for rank, n in loads.items()
    ]
    request = {"tasks": 2, "cpus_per_task": 16}
    assert advice(Phase(600, 7), cpus=32, processes=processes, request=request).cpus_per_task == 6


def test_a_local_run_is_told_what_to_ask_a_cluster_for():
    local = {"batch": False, "slurm_job_id": None}
    summary = summarize(make_run(Phase(100, 1, memory=GIB), cpus=8, job=local))
    assert summary.recommendation.directives == ("#SBATCH --cpus-per-task=1",)
    assert "--mem=1300M" in summary.recommendation.explanation


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(1, 300), st.integers(0, 16)), min_size=1, max_size=4),
    st.integers(1, 60),
    st.sampled_from(["memory_per_node_bytes", "memory_per_cpu_bytes"]),
    st.floats(1.01, 20),
)
def test_the_advised_request_always_holds_the_job(profile, gibibytes, memory_kind, slack):
    phases = [Phase(10 * tens, cores, memory=gibibytes * GIB) for tens, cores in profile]
    limit = slack * sum(phase.seconds for phase in phases)
    per_node = memory_kind == "memory_per_node_bytes"
    request = {memory_kind: (64 if per_node else 4) * GIB, "time_limit_seconds": limit}
    advised = advice(*phases, cpus=16, request=request)
    cpus = advised.cpus_per_task or 16
    seconds = sum(phase.seconds * max(1, phase.cores / cpus) for phase in phases)
    assert (parse_time_limit(advised.time) if advised.time else limit) > seconds
    kept = (64 if per_node else 4 * cpus) * GIB
    assert (parse_memory(advised.mem) if advised.mem else kept) > gibibytes * GIB

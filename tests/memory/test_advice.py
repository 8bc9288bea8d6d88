"""Climbs and requests, in jobs of sizes and lengths that cannot be run here."""

import numpy as np
import pytest

from hpcprof.analysis.summary import summarize
from hpcprof.slurm.values import parse_memory
from hpcprof.units import GIB
from tests.analysis.builders import Phase, make_array, make_node, make_process, make_run

HOUR = 3600
GENEROUS = {"memory_per_node_bytes": 64 * GIB, "time_limit_seconds": 24 * HOUR}
AT = np.linspace(0, 1, 240)


def following(gibibytes, **changes):
    """Four hours in which all is well but for this curve."""
    phases = [Phase(60, 4, memory=size * GIB) for size in gibibytes]
    return make_run(*phases, cpus=4, interval=20.0, request=GENEROUS, **changes)


def growth(summary):
    return next((each for each in summary.findings if each.id == "memory-growth"), None)


@pytest.mark.parametrize(
    "curve",
    [
        1 + 8 * AT,
        np.minimum(200 * AT, 20) + 16 * AT + 1,  # after a load
        1 + np.floor(7.99 * AT),  # in steps
        1 + 8 * AT + 0.4 * (np.arange(240) % 5),  # beneath what comes and goes
        1 + np.maximum(AT - 0.5, 0) * 16,  # in its second half
    ],
)
def test_a_climb_is_found_and_nothing_is_sized_down(curve):
    summary = summarize(following(curve))
    assert growth(summary).severity == "warning"
    assert not summary.healthy
    assert summary.recommendation.directives == ()


@pytest.mark.parametrize(
    "curve",
    [
        np.full(240, 9.0),
        1 + np.minimum(AT, 0.2) * 40,
        1 + np.minimum(AT, 0.85) * 10,  # a long load, and then it holds
        1 + 8 * np.sin(np.pi * AT),
        1 + 8 * (1.999 * AT % 1),  # it ends at the top of its second round
        1 + 8 * (5.999 * AT % 1),
        1 + 8 * (AT > 0.9),
        9 - 8 * np.exp(-6 * AT),  # a cache that fills
        20 + 0.2 * AT,
    ],
)
def test_memory_that_holds_or_falls_is_no_climb(curve):
    summary = summarize(following(curve))
    assert growth(summary) is None
    assert curve.max() * GIB < parse_memory(summary.recommendation.mem) < 64 * GIB


def test_a_slight_climb_with_room_to_spare_only_keeps_its_memory():
    summary = summarize(following(20 + 4 * AT))
    assert growth(summary).severity == "info"
    assert summary.recommendation.directives == ("#SBATCH --time=06:00:00",)
    assert growth(summarize(following(56 + 5 * AT))).severity == "warning"


def test_a_climb_has_its_rate_and_its_time_of_reaching_the_limit():
    message = growth(summarize(following(4 + 8 * AT))).message
    assert "2.0 GiB an hour" in message
    assert "limit of 64.0 GiB after about 29.9 h" in message


def test_one_leaking_task_keeps_an_array_from_being_sized_down():
    curves = [1 + 8 * AT, *[np.ones(240)] * 11]
    runs = [following(c, job={"array_task_id": at}) for at, c in enumerate(curves)]
    assert make_array("4812", runs).recommendation.directives == ()


def advice(*phases, **fields):
    return summarize(make_run(*phases, **fields)).recommendation


@pytest.mark.parametrize(
    ("asked", "option"),
    [
        ({"memory_per_node_bytes": 64 * GIB}, "--mem=12G"),
        ({"memory_per_cpu_bytes": 8 * GIB}, "--mem-per-cpu=1600M"),
        ({"memory_per_gpu_bytes": 32 * GIB, "gpus": 2}, "--mem-per-gpu=6G"),
    ],
)
def test_advice_keeps_the_scripts_own_form(asked, option):
    summary = summarize(make_run(Phase(HOUR, 8, memory=10 * GIB), cpus=8, request=asked))
    assert summary.recommendation.directives == (f"#SBATCH {option}",)
    assert [each.fix for each in summary.findings] == [f"Request {option}."]


def test_so_does_that_after_a_kill():
    asked, job = {"memory_per_cpu_bytes": 2 * GIB}, {"state": "OUT_OF_MEMORY"}
    summary = summarize(make_run(Phase(HOUR, 8, memory=15 * GIB), cpus=8, request=asked, job=job))
    assert summary.recommendation.directives == ("#SBATCH --mem-per-cpu=4G",)
    assert summary.findings[0].fix.startswith("Request --mem-per-cpu=4G")


def test_memory_by_the_cpu_covers_the_node_with_the_fewest():
    nodes = [
        make_node(Phase(HOUR, 14, memory=10 * GIB), cpus=14),
        make_node(Phase(HOUR, 2, memory=5 * GIB), cpus=2, name="n2"),
    ]
    advised = advice(nodes=nodes, request={"memory_per_cpu_bytes": 8 * GIB})
    assert advised.memory_option == "--mem-per-cpu=3G"


def test_memory_by_the_cpu_covers_the_largest_of_steps_that_run_side_by_side():
    steps = [
        make_process(10 + at, HOUR, HOUR, step=str(at), rank=0, peak_rss_bytes=size * GIB)
        for at, size in enumerate([5, 1, 1, 1])
    ]
    asked = {"memory_per_cpu_bytes": 16 * GIB, "tasks": 4, "cpus_per_task": 1}
    advised = advice(Phase(HOUR, 4, memory=8 * GIB), cpus=4, processes=steps, request=asked)
    assert advised.memory_option == "--mem-per-cpu=6G"


@pytest.mark.parametrize(
    ("command", "mem", "reason"),
    [
        ("java -Xmx20g -jar a.jar", "24G", "lower -Xmx first"),
        ("java -jar a.jar", "16G", "a quarter of the request"),
        ("srun --mem=30G ./a.out", "30G", "its srun asks for --mem=30G"),
    ],
)
def test_what_the_script_counts_on_is_not_taken_away(command, mem, reason):
    fields = {"name": command.split()[0], "command": command, "peak_rss_bytes": 4 * GIB}
    processes = [make_process(7, HOUR, HOUR, **fields)]
    advised = advice(Phase(HOUR, 1, memory=4 * GIB), cpus=1, processes=processes, request=GENEROUS)
    assert advised.mem == mem
    assert reason in advised.explanation

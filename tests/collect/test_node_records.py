"""Records from the emulated node: Slurm 24.11 with cgroup v2 and two threads a core."""

import pytest

from hpcprof.analysis.summary import summarize
from hpcprof.collect.run import read_run
from hpcprof.units import MIB
from tests.analysis.real import warnings
from tests.support import DATA


def summary(name):
    return summarize(read_run(DATA / "node" / name))


@pytest.mark.parametrize(
    ("name", "state"),
    [
        ("timeout", "TIMEOUT"),
        ("preempted", "PREEMPTED"),
        ("suspended", "COMPLETED"),
        ("oom-then-echo", "OUT_OF_MEMORY"),
    ],
)
def test_the_ending_needs_no_sacct(name, state):
    assert summary(name).run.job.state == state


def test_an_agent_that_was_killed_with_its_job_leaves_a_hint_and_no_diagnosis(monkeypatch):
    monkeypatch.setattr("hpcprof.collect.ending._SILENT_FOR_DEAD_SECONDS", -float("inf"))
    found = summary("oom-kill-step")
    assert (found.run.job.state, warnings(found)) == ("INTERRUPTED", [])
    assert "may have run out of memory" in " ".join(found.notes)


def test_out_of_memory_states_the_agents_share():
    assert "hpcprof itself held" in summary("oom-then-echo").findings[0].evidence


def test_the_advice_covers_files_in_shared_memory():
    assert summary("shm").recommendation.mem == "600M"


def test_the_allocation_is_as_charged():
    found = summary("nomultithread")
    assert (found.cpu.requested, found.cpu.allocated) == (2, 4)
    assert found.memory.requested_bytes == 3400 * MIB


def test_advice_keeps_the_cores_that_were_used_and_saves_only_whole_ones():
    filled = summary("one-task-of-16")
    assert filled.healthy
    assert not [each for each in filled.recommendation.directives if "task" in each]
    assert not summary("serial-on-one-core").recommendation.core_hours_saved

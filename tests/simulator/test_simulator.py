"""The simulator's own arithmetic, against figures worked out by hand."""

import shlex

import numpy as np
import pytest

from hpcprof.collect.run import read_run
from tests.simulator.__main__ import main
from tests.simulator.folder import Conditions, simulate
from tests.simulator.grid import Case
from tests.simulator.shapes import SHAPES


def simulated(folder, name, cores, nodes=1, **conditions):
    truth = simulate(SHAPES[name].build(cores, nodes), folder, Conditions(**conditions))
    return truth, read_run(folder)


@pytest.mark.parametrize(
    ("name", "elapsed", "expected"),
    [
        ("serial-then-pool", 300, {"working": 180 + 16 * 120, "no-work": 15 * 180}),
        ("pool-takes-turns-at-a-lock", 300, {"working": 360, "waiting": 16 * 300 - 360}),
        ("pool-waits-for-storage", 300, {"working": 16 * 80, "storage": 16 * 220}),
        ("pool-inherits-one-cpu", 302, {"working": 302, "unreachable": 15 * 302}),
        ("uneven-ranks", 306, {"working": 4 * 300 + 12 * 90, "spinning": 16 * 6 + 12 * 210}),
    ],
)
def test_waits_follow_from_loads(name, elapsed, expected, tmp_path):
    truth, _ = simulated(tmp_path / "run", name, 16)
    assert truth.elapsed_seconds == pytest.approx(elapsed, abs=1)
    assert sum(truth.core_seconds.values()) == pytest.approx(16 * truth.elapsed_seconds)
    assert {part: truth.core_seconds[part] for part in expected} == pytest.approx(expected, 0.02)


def test_a_neighbour_stretches_the_work_and_adds_none(tmp_path):
    alone, _ = simulated(tmp_path / "alone", "even-mpi", 4)
    beside, run = simulated(tmp_path / "beside", "even-mpi", 4, neighbours=1.0)
    assert beside.elapsed_seconds == pytest.approx(2 * alone.elapsed_seconds, 0.01)
    assert beside.core_seconds["working"] == pytest.approx(alone.core_seconds["working"], 0.01)
    assert run.nodes[0].samples.wait_seconds[-1] == pytest.approx(4 * 300, 0.02)


@pytest.mark.parametrize("name", SHAPES)
def test_the_files_of_a_record_agree(name, tmp_path):
    cores, nodes = next(size for size in SHAPES[name].sizes if size[0] >= 4)
    truth, run = simulated(tmp_path / "run", name, cores, nodes, noise=0.04)
    assert run.notes == ()
    busy = sum(truth.core_seconds[part] for part in ("working", "spinning", "overhead"))
    for total in (
        lambda node: node.samples.cpu_seconds[-1],
        lambda node: node.samples.per_cpu_seconds[-1].sum(),
        lambda node: node.native.cpu_seconds,
        lambda node: sum(row.cpu_seconds for row in node.commands.commands),
    ):
        assert sum(map(total, run.nodes)) == pytest.approx(busy, rel=0.002, abs=0.1)
    log = run.nodes[0].samples
    assert np.all(np.diff(log.cpu_seconds) <= 1.01 * cores * np.diff(log.seconds))
    led = sum(stack.leading.seconds for stack in run.profile.nodes[0].stacks)
    assert led == pytest.approx(truth.elapsed_seconds, 0.01)


def test_a_lost_logger_leaves_its_time_unknown(tmp_path):
    truth, run = simulated(tmp_path / "run", "full-pool", 4, 8, logger_lost_at=0.5)
    assert [node.complete for node in run.nodes] == [True] * 7 + [False]
    assert truth.core_seconds["unknown"] == pytest.approx(4 * 150, 0.03)


def test_the_command_of_a_case_writes_that_case(tmp_path, capsys):
    case = Case("gil-bound", 4, 8, "logger-dies")
    main(shlex.split(case.command)[3:])
    assert "First warning: gil-bound" in capsys.readouterr().out
    simulate(case.shape.build(4, 8), tmp_path / "direct", case.conditions)
    for file in (tmp_path / "direct/nodes").glob("*/*"):
        again = tmp_path / "FOLDER" / file.relative_to(tmp_path / "direct")
        assert again.read_bytes() == file.read_bytes()

import json
import shutil
from pathlib import Path

import pytest

from hpcprof.analysis.scaling import fit_amdahl, summarize_study
from hpcprof.collect.study import StudyRecord, Trial
from tests.analysis.builders import Phase, make_node, make_run
from tests.analysis.real import HALF_SERIAL, number_of, skip_if_crowded, summary_of
from tests.support import hpcprof, report_json, two_cpus, wait_until, write


def amdahl_run(cpus, serial=100, parallel=900, **fields):
    return make_run(Phase(serial, 1), Phase(parallel / cpus, cpus), cpus=cpus, **fields)


def study(*runs, absent=()):
    trials = [(Trial(run.request.cpus, 1, "1"), run) for run in runs]
    return summarize_study(StudyRecord("train.py", (*trials, *((t, None) for t in absent))))


def states(report):
    return {point["cpus"]: point["state"] for point in report["points"]}


def test_speed_up_the_fit_and_the_largest_efficient_size():
    found = study(*map(amdahl_run, (1, 2, 4, 8, 16)))
    speedups = [1 / (0.1 + 0.9 / cpus) for cpus in (1, 2, 4, 8, 16)]
    assert [point.speedup for point in found.points] == pytest.approx(speedups)
    assert found.points[-1].parallel_efficiency == pytest.approx(0.4)
    assert (found.amdahl.serial_fraction, found.amdahl.max_speedup) == pytest.approx((0.1, 10))
    assert found.efficient.cpus == found.recommendation.cpus_per_task == 4
    assert found.recommendation.core_hours_saved == pytest.approx(1200 / 3600)
    assert [finding.id for finding in found.findings] == ["poor-scaling"]
    assert found.verdict.startswith("The job scales to 4 CPUs and no further")


def test_a_job_that_scales_is_told_so():
    found = study(*(amdahl_run(cpus, serial=5) for cpus in (2, 4, 8)))
    assert (found.baseline.cpus, found.efficient.cpus, found.findings) == (2, 8, ())
    assert "scales well" in found.verdict


def test_threads_that_spin_are_caught_although_every_core_is_busy():
    times = {1: 1000, 2: 520, 4: 480}
    found = study(*(make_run(Phase(seconds, n), cpus=n) for n, seconds in times.items()))
    assert [point.cpu_efficiency for point in found.points] == pytest.approx([1, 1, 1])
    assert [finding.id for finding in found.findings] == ["poor-scaling", "spinning"]
    assert "no more than 2 threads" in found.findings[1].fix


def test_a_job_that_sleeps_is_not_said_to_spin():
    found = study(*(make_run(Phase(100, 0.001 * n), cpus=n) for n in (1, 4)))
    assert [finding.id for finding in found.findings] == ["poor-scaling"]


def test_repeats_give_the_median_and_own_up_to_their_scatter():
    found = study(amdahl_run(1), *(amdahl_run(2, serial=serial) for serial in (100, 110, 400)))
    point = found.points[1]
    assert (point.completed_runs, point.elapsed_seconds, point.elapsed_max_seconds) == (3, 560, 850)
    assert any("noise" in note for note in found.notes)


def test_runs_that_are_pending_failed_or_refused_do_not_spoil_the_rest():
    failed = make_run(Phase(3, 1), cpus=1, job={"state": "FAILED"})
    absent = [Trial(8, 1, "9"), Trial(64, 1, problem="too large")]
    found = study(failed, amdahl_run(2), amdahl_run(4), absent=absent)
    expected = ["FAILED", "COMPLETED", "COMPLETED", "PENDING", "NOT_RUN"]
    assert [point.state for point in found.points] == expected
    assert [point.speedup for point in found.points] == [None, 1, 550 / 325, None, None]
    assert len(found.notes) == 3


def test_runs_that_lost_their_cpus_put_the_verdict_in_doubt():
    found = study(make_run(Phase(100, 1), cpus=1), make_run(Phase(100, 1, waiting=1), cpus=2))
    assert "did not get all their CPUs" in found.verdict


def test_a_job_that_slows_down_is_not_said_to_fit_amdahls_law():
    assert fit_amdahl({1: 10, 2: 20}).error > 0.15


def mpi_trial(seconds, tasks, cpus=1, nodes=1, **varied):
    each = tasks * cpus // nodes
    machines = [make_node(Phase(seconds, each), cpus=each, name=f"n{n}") for n in range(nodes)]
    run = make_run(nodes=machines, request={"tasks": tasks, "cpus_per_task": cpus})
    return Trial(cpus, 1, "1", **varied.get("size", {"tasks": tasks})), run


def counts_advised(found):
    lines = [line.removeprefix("#SBATCH ") for line in found.recommendation.directives]
    return " ".join(line for line in lines if not line.startswith(("--mem", "--time")))


def test_a_study_of_tasks_advises_them_as_they_were_placed():
    trials = [mpi_trial(1000, 4), mpi_trial(520, 8, nodes=2), mpi_trial(500, 16, nodes=4)]
    found = summarize_study(StudyRecord("mpi", (*trials, (Trial(1, 1, "2", tasks=32), None))))
    assert found.verdict.startswith("The job scales to 8 tasks and no further: 16 tasks are 2.00x")
    assert [point.ideal_speedup for point in found.points] == [1, 2, 4, None]
    assert counts_advised(found) == "--nodes=2 --ntasks=8 --ntasks-per-node=4"
    assert found.recommendation.cpus_per_task is None
    assert not any("thread" in finding.fix or "OMP" in finding.fix for finding in found.findings)


def test_a_hybrid_study_goes_by_the_fastest_layout_of_each_total():
    times = {(2, 1): 800, (2, 2): 400, (4, 1): 600, (4, 2): 390}
    found = summarize_study(StudyRecord("mpi", tuple(mpi_trial(t, *n) for n, t in times.items())))
    assert [point.total_cpus for point in found.points] == [2, 4, 4, 8]
    assert found.verdict.endswith("is 2 tasks of 2 CPUs: 1.50x as fast as 4 tasks.")
    assert counts_advised(found) == "--nodes=1 --ntasks=2 --cpus-per-task=2"


def test_the_same_tasks_over_more_nodes_are_not_expected_to_speed_up():
    trials = [mpi_trial(t, 8, nodes=n, size={"nodes": n}) for n, t in ((1, 600), (2, 400))]
    found = summarize_study(StudyRecord("mpi", tuple(trials)))
    assert found.verdict == "On 8 CPUs the fastest layout is 2 nodes: 1.50x as fast as 1 node."
    assert (found.amdahl, found.findings, counts_advised(found)) == (None, (), "--nodes=2")


def test_a_study_on_slurm_varies_tasks_and_nodes_and_its_advice_is_accepted(slurm):
    write("job.sh", "#!/bin/sh\n#SBATCH -c 2 -p wide\necho $SLURM_NTASKS $SLURM_NNODES > $1\n")
    done = hpcprof("scale", "--tasks=1,2", "-N", "1,2", "-W", "--from", "job.sh", "{tasks}+{nodes}")
    seen = {path.name: path.read_text() for path in Path().glob("?+?")}
    assert seen == {"1+1": "1 1\n", "2+1": "2 1\n", "2+2": "2 2\n"}
    report = report_json(done.stdout.strip())
    sizes = [(p["nodes"], p["tasks"], p["cpus"], p["total_cpus"]) for p in report["points"]]
    assert sizes == [(1, 1, 2, 2), (1, 2, 2, 4), (2, 2, 2, 4)]
    advised = [line.split()[1] for line in report["recommendation"]["directives"]]
    assert f"--ntasks={report['study']['efficient_tasks']}" in advised
    slurm.call("sbatch", "--test-only", *advised, "job.sh")


@two_cpus
def test_a_local_study_bears_out_the_prediction_and_finds_the_serial_line():
    done = hpcprof("scale", "--local", "--cpus", "1,2,100000", HALF_SERIAL)
    assert "Scaling study half_serial.py" in done.stderr
    report = report_json()
    assert states(report) == {1: "COMPLETED", 2: "COMPLETED", 100000: "NOT_RUN"}
    one, two = (summary_of(*Path().glob(f"*/scale-*/cpus{n}-run1")) for n in (1, 2))
    measured = one.run.job.elapsed_seconds
    assert report["points"][1]["speedup"] == pytest.approx(measured / two.run.job.elapsed_seconds)

    skip_if_crowded(one, two, beyond=0.07)
    (prediction,) = two.recommendation.predictions
    assert prediction.elapsed_seconds == pytest.approx(measured, rel=0.1)
    scales = {line["line"]: line["scales"] for line in report["lines"]}
    assert not scales[number_of(HALF_SERIAL, "# serial")]
    assert scales[number_of(HALF_SERIAL, "# parallel")]


@two_cpus
def test_a_local_study_runs_a_batch_script_at_each_size_and_survives_damage():
    write("job.sh", "#!/bin/sh\n#SBATCH -c 7\necho $SLURM_CPUS_PER_TASK $1\n")
    done = hpcprof("scale", "--local", "--cpus=1,2", "--repeats=2", "--from", "job.sh", "n{cpus}")
    assert done.stdout.splitlines() == ["1 n1", "2 n2"] * 2
    (manifest,) = Path().glob("*/scale-*/cpus1-run1/*/manifest.json")
    manifest.write_text("{")
    assert [point["completed_runs"] for point in report_json()["points"]] == [1, 2]


def test_a_study_on_slurm_reports_each_size_as_it_gets_there(slurm):
    write("job.sh", "#!/bin/sh\n[ $SLURM_CPUS_PER_TASK != 4 ]\n")
    done = hpcprof("scale", "--cpus=1,2,4,8,64", "-p", "wide", "--hold", "--from", "job.sh")
    assert "More processors requested than permitted" in done.stderr
    assert "\\n" not in done.stderr
    folder = Path(done.stdout.strip())
    waiting = dict.fromkeys([1, 2, 4, 8], "PENDING")
    assert states(report_json(folder)) == waiting | {64: "NOT_RUN"}

    *released, held, _ = (
        r["job_id"] for r in json.loads((folder / "study.json").read_text())["runs"]
    )
    slurm.call("scontrol", "release", ",".join(released))
    wait_until(lambda: slurm.call("squeue", "-h", "-o", "%i") == held)
    report = report_json(shutil.copytree(folder, "copy"))
    assert list(states(report).values()) == [*["COMPLETED"] * 2, "FAILED", "PENDING", "NOT_RUN"]
    assert report["points"][1]["speedup"] > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--cpus 4 -- true", "at least two sizes"),
        ("--cpus 1,x -- true", "not a list of CPU counts"),
        ("--cpus 1,2 -c 2 -- true", "leave out -c"),
        ("-n 4 -- true", "give the sizes to try"),
        ("--tasks 1,0 -- true", "not a list of task counts"),
        ("--tasks 1,2 -n4 -- true", "leave out -n"),
        ("--tasks 1,2 --local -- true", "leave out --local"),
        ("--tasks 1,2 -N 2 -- true", "a task for each node"),
        ("--cpus 1,2 --array 1-3 -- true", "Leave out --array"),
        ("--cpus 1,2 --local missing.py", "missing.py does not exist"),
        ("--cpus 99998,99999 --local -- true", "gives you only"),
    ],
)
def test_a_study_that_cannot_run_says_why_once_and_leaves_nothing(words, message):
    assert hpcprof("scale", *words.split(), status=2).stderr.count(message) == 1
    assert not list(Path().glob("*/scale-*"))

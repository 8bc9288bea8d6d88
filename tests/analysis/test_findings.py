"""Each cause on recorded data, at sizes that a test machine cannot run."""

import re
from dataclasses import fields, replace

import pytest

from hpcprof.analysis.code_model import CodeSummary, Line
from hpcprof.analysis.summary import assess, summarize
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.analysis.usage import cpu_usage
from hpcprof.collect.model import Gpu
from hpcprof.collect.profile_model import NodeProfile, Profile, SampledStack, SampledWindow, Usage
from hpcprof.record.node_files import ThreadsRow
from hpcprof.record.profile_files import Frame
from hpcprof.units import GIB, MIB
from tests.analysis.builders import Phase, make_node, make_process, make_run
from tests.simulator.shapes import SHAPES
from tests.simulator.shapes.catalogue import ANY_WARNING
from tests.support import ROOT

HOUR = 3600
SCRIPT = {"/home/train.py": "import numpy\n"}


def pool(*cpu_seconds, end=600, **fields):
    workers = [
        make_process(11 + n, seconds, end, parent_pid=10, forked=True, **fields)
        for n, seconds in enumerate(cpu_seconds)
    ]
    return [make_process(10, 1, end), *workers]


def ranks(*cpu_seconds, mpi=True, **fields):
    fields.setdefault("variables", {"PMIX_RANK": "0"} if mpi else {})
    return [
        make_process(20 + n, seconds, 600, parent_pid=50 + n, rank=n, step="0", mpi=mpi, **fields)
        for n, seconds in enumerate(cpu_seconds)
    ]


def gpus(*busy):
    return tuple(Gpu(n, "A100", 40 * GIB, mean, GIB if mean else 0) for n, mean in enumerate(busy))


def tasks(count, cpus_per_task=1):
    return {"tasks": count, "cpus_per_task": cpus_per_task}


ALONE = [make_process(10, 600, 600)]
SERIAL = Phase(600, 1)

CAUSES = {
    "serial": make_run(SERIAL, cpus=16, processes=ALONE),
    "serial, on a crowded node": make_run(
        Phase(600, 0.3, waiting=1.1), cpus=2, processes=[make_process(10, 180, 600)]
    ),
    "serial, in each rank": make_run(
        Phase(600, 4), cpus=32, processes=ranks(*[600] * 4), request=tasks(4, 8)
    ),
    "serial, on a node with fewer CPUs than Slurm says": make_run(
        SERIAL, cpus=8, usable=2, machine_cpus=2, processes=[make_process(10, 600, 600, on=[0, 1])]
    ),
    "serial-phase": make_run(Phase(462, 1), Phase(138, 15.6), cpus=16),
    "gil-bound": make_run(
        SERIAL, cpus=8, processes=[make_process(10, 600, 600, threads=8, voluntary_switches=10**6)]
    ),
    "too-few-workers": make_run(Phase(600, 4), cpus=16, processes=pool(*[600] * 4)),
    "too-few-workers, a pool of one": make_run(SERIAL, cpus=16, processes=pool(599)),
    "too-few-workers, threads": make_run(
        Phase(600, 4), cpus=16, processes=[make_process(10, 2400, 600, threads=4)]
    ),
    "pinned": make_run(Phase(600, 1, waiting=7), cpus=8, processes=pool(*[75] * 8, on=[0])),
    "pinned, with a pool that sized itself to fit": make_run(
        SERIAL, cpus=8, processes=[make_process(10, 600, 600, on=[3])]
    ),
    "oversubscribed, by BLAS threads": make_run(
        Phase(600, 8, waiting=56, kernel=0.6),
        cpus=8,
        processes=pool(*[600] * 8, threads=8, loaded_libraries=("libopenblas",)),
    ),
    "imbalance": make_run(Phase(150, 8), Phase(450, 1), cpus=8, processes=pool(600, *[150] * 7)),
    "imbalance, between ranks": make_run(
        Phase(200, 4), Phase(400, 1), cpus=4, processes=ranks(600, 200, 200, 200), request=tasks(4)
    ),
    "io-wait": make_run(Phase(600, 0.2, blocked=0.8, kernel=0.9), cpus=4),
    "io-wait, in a pool": make_run(Phase(600, 2, blocked=6), cpus=8, processes=pool(*[150] * 8)),
    "io-wait, asleep on a network file system": make_run(
        Phase(600, 0.1, read_rate=90 * MIB), cpus=1
    ),
    "io-wait, in waits too short for a snapshot": make_run(
        Phase(600, 0.3, read_rate=MIB, kernel=0.8),
        cpus=1,
        processes=[make_process(10, 180, 600, voluntary_switches=10**6)],
    ),
    "stalled": make_run(Phase(100, 8), Phase(500, 0), cpus=8),
    "stalled, in naps shorter than a reading": make_run(Phase(600, 0.4), cpus=1),
    "unused-nodes": make_run(
        nodes=[make_node(Phase(600, 8), cpus=8), make_node(Phase(600, 0), cpus=8, name="n2")]
    ),
    "unused-tasks": make_run(SERIAL, cpus=8, processes=ALONE, request=tasks(8)),
    "duplicate-tasks": make_run(
        Phase(600, 4),
        cpus=4,
        processes=ranks(*[600] * 4, mpi=False),
        request=tasks(4),
        sources=SCRIPT,
    ),
    "duplicate-tasks, as MPI singletons": make_run(
        Phase(600, 4), cpus=4, processes=ranks(*[600] * 4, variables={}), request=tasks(4)
    ),
    "kernel-time": make_run(Phase(600, 4, kernel=0.7), cpus=4),
    "gpu-idle": make_run(Phase(600, 4), cpus=4, gpus=gpus(0.0), request={"gpus": 1}),
    "gpu-idle, one of two": make_run(SERIAL, cpus=8, gpus=gpus(0.9, 0.0), request={"gpus": 2}),
    "memory-overrequest": make_run(SERIAL, cpus=1, request={"memory_per_node_bytes": 64 * GIB}),
    "memory-growth": make_run(*(Phase(60, 1, memory=n * GIB) for n in range(1, 20)), cpus=1),
    "out-of-memory": make_run(SERIAL, cpus=1, oom_kills=1, job={"state": "OUT_OF_MEMORY"}),
    "out-of-memory, and the pool then hangs": make_run(
        Phase(100, 4), Phase(500, 0), cpus=4, oom_kills=1, job={"state": "CANCELLED"}
    ),
    "time-overrequest": make_run(SERIAL, cpus=1, request={"time_limit_seconds": 48 * HOUR}),
    "timeout": make_run(
        SERIAL, cpus=1, job={"state": "TIMEOUT"}, request={"time_limit_seconds": 600}
    ),
    "low-efficiency, in a pool that shares a lock": make_run(
        SERIAL, cpus=4, processes=pool(*[150] * 4)
    ),
    "low-efficiency": make_run(Phase(600, 3), cpus=8, processes=pool(*[225] * 8)),
}

SIBLINGS = {"smt_siblings": ((0, 1),)}
HEALTHY = {
    "one core": make_run(SERIAL, cpus=1, processes=ALONE),
    "a pool": make_run(Phase(20, 1), Phase(580, 15.5), cpus=16, processes=pool(*[560] * 16)),
    "a pool on tasks that nothing launched": make_run(
        Phase(600, 4), cpus=4, processes=pool(*[600] * 4), request=tasks(4)
    ),
    "a pool with a busy parent": make_run(
        Phase(600, 2, waiting=0.9), cpus=2, processes=[make_process(9, 300, 600), *pool(450, 450)]
    ),
    "a pool that only queues": make_run(
        Phase(600, 4, waiting=60), cpus=4, processes=pool(*[37.5] * 64)
    ),
    "MPI ranks, each bound to a core": make_run(
        Phase(600, 2),
        cpus=2,
        processes=[ranks(600, 600, on=[n])[n] for n in (0, 1)],
        request=tasks(2),
    ),
    "tasks that split the work by their number": make_run(
        Phase(600, 4),
        cpus=4,
        processes=ranks(*[600] * 4, mpi=False),
        request=tasks(4),
        sources={"/home/train.py": "part = os.environ['SLURM_PROCID']\n"},
    ),
    "starved by other people's load": make_run(
        Phase(600, 0.7, waiting=1.9), cpus=2, processes=pool(210, 210)
    ),
    "starved, and ending between two readings": make_run(
        Phase(1, 0.7, waiting=1.3), Phase(0.9, 0.7), cpus=2, processes=pool(0.35, 0.35, end=1)[1:]
    ),
    "a batch script that Slurm gave fewer CPUs than it says": make_run(
        Phase(600, 1, waiting=1), cpus=2, usable=1, processes=pool(300, 300, on=[0])
    ),
    "one core, given its sibling too": make_run(
        SERIAL, cpus=2, processes=ALONE, request={"cpus": 1, "cpus_per_task": 1}, **SIBLINGS
    ),
    "a thread for each physical core": make_run(
        Phase(600, 4), cpus=8, smt_siblings=((0, 4), (1, 5), (2, 6), (3, 7))
    ),
    "a busy GPU": make_run(SERIAL, cpus=8, processes=ALONE, gpus=gpus(0.9), request={"gpus": 1}),
    "a GPU that could not be read": make_run(SERIAL, cpus=8, processes=ALONE, request={"gpus": 1}),
    "a workstation's idle GPU": make_run(SERIAL, cpus=1, gpus=gpus(0.0)),
    "the site's default memory": make_run(
        SERIAL, cpus=1, request={"memory_per_cpu_bytes": 4 * GIB}
    ),
    "not bound, but within its share": make_run(Phase(600, 2), cpus=2, usable=64),
    "over at once": make_run(Phase(0.05, 0.5), cpus=8),
}


def warnings(run, thresholds=None):
    return [f.id for f in summarize(run, thresholds).findings if f.severity != "info"]


def finding(name):
    return summarize(CAUSES[name]).findings[0]


@pytest.mark.parametrize("name", CAUSES)
def test_a_cause_is_the_only_warning_and_leads_the_report(name):
    summary = summarize(CAUSES[name])
    assert warnings(CAUSES[name]) == [name.split(",")[0]]
    first = summary.findings[0]
    assert summary.verdict == first.message
    assert re.search(r"\d", first.evidence)
    assert first.fix.endswith(".")
    assert not re.search("None|nan|unknown", first.message + first.evidence + first.fix)


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job_has_no_warning_and_keeps_its_cpus(name):
    assert warnings(HEALTHY[name]) == []
    assert summarize(HEALTHY[name]).recommendation.cpus_per_task is None


def test_a_healthy_job_is_told_so():
    assert summarize(HEALTHY["a pool"]).verdict.startswith("Healthy")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("one core, given its sibling too", "smt"),
        ("a thread for each physical core", "smt"),
        ("starved by other people's load", "contention"),
    ],
)
def test_low_efficiency_that_is_no_fault_is_explained(name, reason):
    summary = summarize(HEALTHY[name])
    assert (summary.findings[0].id, summary.findings[0].message) == (reason, summary.verdict)


def test_a_busy_gpu_is_the_verdict():
    assert "GPU" in summarize(HEALTHY["a busy GPU"]).verdict


def test_two_cpus_that_were_asked_for_are_blamed_even_on_one_core():
    assert warnings(make_run(SERIAL, cpus=2, processes=ALONE, **SIBLINGS)) == ["serial"]


def test_threads_that_run_one_after_another_are_not_gil_bound():
    process = make_process(10, 600, 600, threads=4, voluntary_switches=40)
    assert warnings(make_run(SERIAL, cpus=4, processes=[process])) == ["serial"]


@pytest.mark.parametrize("name", [name for name in CAUSES if name.startswith("pinned")])
def test_a_pinned_job_is_never_advised_fewer_cores(name):
    summary = summarize(CAUSES[name])
    assert summary.recommendation.cpus_per_task is None
    assert summary.recommendation.predictions == ()
    assert "--cpus-per-task=1" not in summary.findings[0].fix


@pytest.mark.parametrize(
    ("fields", "culprit"),
    [
        ({"step": "0", "rank": 0}, "srun"),
        ({"variables": {"OMPI_COMM_WORLD_RANK": "0"}}, "--bind-to none"),
        ({"variables": {"OMP_PROC_BIND": "true"}}, "OMP_PROC_BIND=true"),
        ({}, "taskset"),
    ],
)
def test_the_fix_for_pinning_names_what_did_it(fields, culprit):
    run = make_run(SERIAL, cpus=8, processes=[make_process(10, 600, 600, on=[0], **fields)])
    assert culprit in summarize(run).findings[0].fix


def test_oversubscription_names_its_source():
    assert "os.cpu_count()" in summarize(HEALTHY["a pool that only queues"]).findings[0].evidence
    assert "8 processes ran 8 threads each" in finding("oversubscribed, by BLAS threads").evidence
    assert "OMP_NUM_THREADS=1" in finding("oversubscribed, by BLAS threads").fix


def test_the_straggler_is_named():
    assert "pid 11" in finding("imbalance").message
    assert "rank 0" in finding("imbalance, between ranks").message


def test_a_hang_comes_before_the_timeout_that_it_caused():
    dead = make_process(11, 90, 95, parent_pid=10, forked=True)
    run = make_run(
        Phase(100, 2),
        Phase(500, 0),
        cpus=2,
        processes=[dead, make_process(12, 100, 600, parent_pid=10, forked=True, exited=False)],
        job={"state": "TIMEOUT"},
        request={"time_limit_seconds": 600},
    )
    summary = summarize(run)
    assert warnings(run) == ["stalled", "timeout"]
    assert "pid 11" in summary.findings[0].evidence
    assert summary.recommendation.time is None


def test_a_starved_gpu_comes_before_the_serial_code_that_feeds_it():
    run = make_run(SERIAL, cpus=8, processes=ALONE, gpus=gpus(0.08), request={"gpus": 1})
    assert warnings(run) == ["gpu-idle", "serial"]
    assert summarize(run).recommendation.cpus_per_task is None


def test_a_sleep_comes_before_a_serial_phase_only_if_it_idles_more():
    def job(asleep, serial):
        return make_run(Phase(asleep, 0), Phase(serial, 1), Phase(400, 2), cpus=2)

    assert warnings(job(300, 300)) == ["stalled", "serial-phase"]
    assert warnings(job(300, 800)) == ["serial-phase", "stalled"]


def test_others_load_is_not_charged_to_the_code():
    run = make_run(Phase(60, 0.5, waiting=0.5), Phase(40, 1.2, waiting=0.8), cpus=2)
    first, second = summarize(run).findings
    assert first.message.endswith("1 of 2 cores for 60% of its time: 60.0 idle core-seconds.")
    assert first.evidence == "The rest of the job keeps 1.2 cores busy."
    assert (second.id, second.core_seconds) == ("contention", pytest.approx(62))


def test_the_sampler_in_a_large_idle_pool_is_not_taken_for_parallel_work():
    run = make_run(Phase(600, 1.55), cpus=128, processes=[*ALONE, *pool(*[2.6] * 128)[1:]])
    line = Line("/home/train.py", 7, "main", "fit()", None, 600, None, 600, 1.55, 600, 1.55, 75_870)
    findings = assess(run, cpu_usage(run), CodeSummary((line,)), Thresholds()).findings
    assert [finding.id for finding in findings] == ["serial"]


def test_a_helper_thread_that_queues_on_a_crowded_node_is_not_a_parallel_part():
    process = make_process(10, 570, 600, threads=2, thread_cpu_seconds=(500, 70))
    run = make_run(Phase(100, 0.7, 0.3), Phase(500, 1, waiting=0.55), cpus=2, processes=[process])
    assert warnings(run) == ["serial"]


@pytest.mark.parametrize(("cores", "expected"), [(1.25, []), (2, ["oversubscribed"])])
def test_queueing_behind_other_processes_is_not_oversubscription(cores, expected):
    processes = pool(300 * cores, 300 * cores, threads=2, loaded_libraries=("libgomp",))
    run = make_run(Phase(600, cores, waiting=3.4 - cores), cpus=2, processes=processes)
    assert warnings(run) == expected


def test_a_job_that_only_lost_a_little_to_other_processes_is_told_that_it_is_healthy():
    run = make_run(Phase(600, 1.56, waiting=0.2), cpus=2, processes=pool(468, 468))
    assert summarize(run).verdict.startswith("Healthy: the job kept 1.6 of 2 cores busy")


def test_an_orphan_that_does_the_work_is_no_straggler_beside_its_ancestor():
    go_between = make_process(11, 0.005, 0.01, forked=True, parent_pid=10)
    processes = [make_process(12, 2, 2, forked=True), make_process(10, 0.09, 2), go_between]
    assert warnings(make_run(Phase(2, 1.04), cpus=2, processes=processes)) == ["serial"]


def test_findings_speak_only_of_the_part_that_a_dead_logger_recorded():
    summary = summarize(make_run(Phase(60, 1), cpus=2, job={"elapsed_seconds": 600}))
    assert summary.cpu.idle_core_seconds == pytest.approx(60)
    assert summary.findings[0].message.endswith("60.0 idle core-seconds.")
    assert summary.recommendation.cpus_per_task is None
    assert warnings(make_run(Phase(0.3, 0), cpus=2, job={"elapsed_seconds": 4})) == []


def test_a_worker_on_a_crowded_cpu_does_not_make_the_other_a_straggler():
    fields = {"start": 300, "parent_pid": 10, "forked": True}
    processes = [
        make_process(10, 300, 600),
        make_process(11, 300, 600, **fields),
        make_process(12, 30, 600, wait_seconds=270, **fields),
    ]
    run = make_run(Phase(300, 1), Phase(300, 1.1, waiting=0.9), cpus=2, processes=processes)
    assert warnings(run) == ["serial-phase"]


def test_a_short_job_is_diagnosed_with_a_note():
    summary = summarize(make_run(Phase(2, 1), cpus=4))
    assert summary.findings[0].id == "serial"
    assert any("short" in note for note in summary.notes)


def test_a_site_can_move_the_thresholds():
    run = make_run(Phase(300, 1), Phase(300, 2), cpus=2)
    assert summarize(run).findings[0].severity == "warning"
    assert summarize(run, {"cpu_critical": 0.78}).findings[0].severity == "critical"
    assert warnings(run, {"cpu_warning": 0.7}) == []
    assert warnings(CAUSES["serial"], {"cpu_warning": 0.05}) == []


def test_the_docs_explain_every_finding_and_threshold():
    page = (ROOT / "docs/findings.md").read_text()
    ids = {name.split(",")[0] for name in CAUSES} | {"smt", "contention", "long-tail"}
    ids |= {each for shape in SHAPES.values() for each in shape.first} - {ANY_WARNING}
    assert set(re.findall(r"^### `(.+)`", page, re.MULTILINE)) == ids
    documented = dict(re.findall(r"^\| `(\w+)` \| ([\d.]+) \|", page, re.MULTILINE))
    defaults = {field.name: field.default for field in fields(Thresholds)}
    assert {name: float(value) for name, value in documented.items()} == defaults


def first_warning(run):
    return next(each for each in summarize(run).findings if each.severity != "info")


def test_load_that_delays_the_workers_does_not_hide_their_slow_parent():
    parent = make_process(10, 420, 600, wait_seconds=180)
    workers = pool(52, 52, wait_seconds=150)[1:]
    run = make_run(Phase(600, 0.87, waiting=0.8), cpus=2, processes=[parent, *workers])
    finding = first_warning(run)
    assert "feeds its 2 workers too slowly" in finding.message
    assert finding.core_seconds == pytest.approx((2 - 1.25) * 600, rel=0.05)


def test_the_interval_in_which_a_serial_phase_ends_is_part_of_it():
    processes = [make_process(10, 1.5, 4), *pool(2.5, 2.5, start=1.5, end=4)[1:]]
    run = make_run(Phase(1.5, 1), Phase(2.5, 2), cpus=2, processes=processes)
    (finding,) = summarize(run).findings
    assert (finding.id, finding.core_seconds) == ("serial-phase", pytest.approx(1.5, abs=0.05))


@pytest.mark.parametrize("cpus", [2, 16])
def test_a_pool_that_is_made_before_a_serial_phase_is_not_fed_too_slowly(cpus):
    processes = [make_process(10, 420, 600), *pool(*[180] * cpus)[1:]]
    finding = first_warning(
        make_run(Phase(420, 1), Phase(180, cpus), cpus=cpus, processes=processes)
    )
    assert finding.id == "serial-phase"
    assert f"on 1 of {cpus} cores for 70%" in finding.message


def test_a_job_that_is_told_to_raise_its_heap_keeps_its_memory():
    collector = ThreadsRow(name="GC Thread#", threads=2, cpu_seconds=1000, busiest_cpu_seconds=500)
    java = make_process(
        10, 1200, 600, threads=2, name="java", command="java -Xmx150m A", named_threads=(collector,)
    )
    request = {"memory_per_node_bytes": 8 * GIB}
    summary = summarize(make_run(Phase(600, 2), cpus=2, processes=[java], request=request))
    assert "-Xmx600m" in summary.findings[0].fix
    assert summary.recommendation.mem is None


def test_a_launcher_that_may_run_anywhere_does_not_hide_a_pinned_pool():
    srun = make_process(5, 12, 600, name="srun", command="srun python train.py", on=range(16))
    workers = pool(*[75] * 16, on=[0, 1], step="0", rank=0)
    run = make_run(Phase(600, 2, waiting=14), cpus=16, processes=[srun, *workers])
    assert first_warning(run).id == "pinned"


def test_workers_whose_waits_went_unread_are_not_idle_while_all_are_runnable():
    workers = pool(*[450] * 16, unread=True, thread_cpu_seconds=())
    node = make_node(Phase(600, 12, waiting=4), cpus=16, processes=workers)
    node = replace(node, samples=replace(node.samples, wait_seconds=0 * node.samples.seconds))
    assert [each.id for each in summarize(make_run(nodes=[node])).findings] == ["contention"]


def test_one_thread_never_wants_two_cores_in_a_part_of_an_interval():
    """The sampler starts late, so the line has all of the first second's work in half of it."""
    frame = Frame("/home/job.sh", 1, "<script>", 1, shell=True)
    stack = SampledStack((frame,), frame, Usage(4.5, 4.1), Usage(4.5, 4.1), Usage(0, 0))
    windows = [SampledWindow(0, 1, ((stack, Usage(0.5, 0.5)),))]
    windows += [SampledWindow(n, n + 1, ((stack, Usage(1, 0.9)),)) for n in range(1, 5)]
    xz = make_process(10, 4.1, 5, name="xz", command="xz data", wait_seconds=0.8)
    run = make_run(Phase(1, 0.5, waiting=0.4), Phase(4, 0.9, waiting=0.1), cpus=2, processes=[xz])
    run = replace(run, profile=Profile((NodeProfile("n1", (stack,), tuple(windows)),)))
    assert first_warning(run).id == "serial"

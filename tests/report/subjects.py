"""One subject of each kind with round figures, every piece of its text ending in ``text``."""

from dataclasses import replace

import numpy as np

from hpcprof.analysis.array_model import ArrayFinding, ArraySummary, ArrayTask, Outlier, Spread
from hpcprof.analysis.code_model import (
    CodeSummary,
    Frame,
    Function,
    Line,
    LineShare,
    ProcessLines,
    Region,
    Stack,
    Window,
)
from hpcprof.analysis.comparison import Change, ComparedRun, Comparison, LineChange, RegionChange
from hpcprof.analysis.model import (
    Command,
    CoreTime,
    CoreUsage,
    CpuUsage,
    Finding,
    MemoryUsage,
    NodeUsage,
    Prediction,
    Recommendation,
    Summary,
    Timeline,
)
from hpcprof.analysis.scaling_model import (
    AmdahlFit,
    LineScaling,
    RegionScaling,
    ScalePoint,
    Study,
    StudyRun,
)
from hpcprof.collect.model import Gpu, Job, Node, Process, Request, Run
from hpcprof.collect.study import Size
from hpcprof.ml import model
from hpcprof.record import native_files
from hpcprof.record.native_files import NativeFile
from hpcprof.record.node_files import ThreadsRow
from hpcprof.record.wait_files import WaiterRow, WaitRow, WaitsFile
from hpcprof.units import GIB

VERDICT = "train.py:41 runs on 1 of 16 cores for 75% of the job: 11.2 idle core-hours."
SLOW_SOURCE = "feats = [featurize(m) for m in molecules]"


def finding(text=""):
    evidence, fix = "The rest of the job keeps 13.0 cores busy.", "Spread line 41 over the cores."
    texts = (VERDICT + text, evidence + text, fix + text)
    return Finding("serial", "critical", *texts, f"/w/train{text}.py", 41, SLOW_SOURCE + text)


def recommendation():
    predictions = (Prediction(4, 5625.0, 6.25),)
    directives = ("#SBATCH --cpus-per-task=4", "#SBATCH --mem=3G")
    return Recommendation(4, "3G", None, directives, 9.75, predictions, "About 1.6x the time.")


def code(text="", traced=False):
    """An hour: 45 minutes on one core, then 15 on thirteen."""
    file = f"/w/train{text}.py"

    def line(number, function, source, hits, seconds, *use):
        exact = (hits, seconds, min(seconds / 3600, 1.0)) if traced else (None, seconds, None)
        return Line(file, number, function + text, source + text, *exact, *use)

    main, work = Frame(file, 41, "main" + text), Frame(file, 12, "work" + text)
    shares = (LineShare(1, 2700.0, 2700.0), LineShare(2, 890.0, 5.0))
    return CodeSummary(
        lines=(
            line(12, "work", "    return solve(x)", 1_000_000, 11700.0),
            line(41, "main", "    " + SLOW_SOURCE, 3, 2700.0, 2700.0, 1.0, 2700.0, 1.0, 40500.0),
            line(44, "main", "    pool.map(work, feats)", 1, 890.0, 890.0, 13, 890.0, 13, 2340.0),
        ),
        functions=(
            Function(file, "main" + text, 39, 1, 10.0, 3590.0, 2705.0),
            Function(file, "featurize" + text, 20, None, 2690.0, 2690.0, 2690.0),
        ),
        stacks=(Stack((main,), 2700.0, 2700.0), Stack((main, work), 890.0, 5.0)),
        windows=(Window(0.0, 3600.0, shares),),
        processes=(ProcessLines("n0" + text, 100, 0, shares),),
        regions=(Region("load" + text, 2, 2700.0, 1.0, 1 / 16, 40500.0),),
        idle_outside_python_seconds=360.0,
        cpu_coverage=0.97,
        traced=traced,
    )


def _observed(text):
    """What the observers of waits and of native samples leave on a node."""
    wait = WaitRow(kind="pipe-write", peer="gzip" + text, seconds=90.0, held_up_seconds=90.0)
    waiter = WaiterRow(name="view" + text, thread_seconds=100.0, worker_seconds=100.0, waits=[wait])
    times = (f"/lib/libblas{text}.so", 900.0, 0.0, 0.0)
    native = NativeFile(
        samples=900,
        cpu_seconds=14400.0,
        libraries=[native_files.LibraryRow(*times)],
        functions=[native_files.SymbolRow("dgemm" + text, *times)],
    )
    return {"waits": WaitsFile(waiters=[waiter]), "native": native}


def _command(text):
    naming = ("python" + text, "", "python train.py" + text, f"/w/job{text}.sh", 7, None)
    return Command(*naming, 1, 0.0, 3600.0, 14400.0, 4.0, 43200.0, 2 * GIB, ((0.0, 3600.0),))


def summary(text="", *, traced=False, nodes=1, cpus=16):
    names = [f"n{index}{text}" for index in range(nodes)]
    gpus = (Gpu(0, "A100" + text, 80 * GIB, 0.5, 8 * GIB),)

    def node(index, name):
        def process(n, cpu_seconds):
            naming = (name, 100 + n, 1, "python", f"/usr/bin/python train.py{text}")
            return Process(*naming, 0.0, 3600.0, cpu_seconds, step="0", rank=2 * index + n)

        threads = (ThreadsRow("omp" + text, 4, 2000.0, 600.0),)
        processes = (replace(process(0, 2700.0), named_threads=threads), process(1, 11700.0))
        return Node(name, cpus, processes=processes, gpus=gpus, **_observed(text))

    busy, memory = np.array([1, np.nan, 1, 13]), np.array([1.0, np.nan, 1, 2]) * GIB
    edges = np.array([0.0, 1200, 1500, 2700, 3600])
    job = Job("4812", "train.py" + text, "COMPLETED", 0, None, 3600.0, command=("python", text))
    total = nodes * cpus
    return Summary(
        run=Run(job, Request(time_limit_seconds=7200.0), tuple(map(node, range(nodes), names))),
        verdict=VERDICT + text,
        cpu=CpuUsage(total, total, total, total, 14400.0, 20.0, 0.25, 4.0, 43200.0),
        cores=tuple(CoreUsage(n, c, 0.2 if c else 1.0) for n in names for c in range(cpus)),
        memory=MemoryUsage(2 * GIB, 16 * GIB, 0.125),
        nodes=tuple(
            NodeUsage(name, True, cpus, 14400.0, 0.25 / (1 + index), 2 * GIB)
            for index, name in enumerate(names)
        ),
        timeline=Timeline(edges, busy, busy, busy, memory, busy / 16, memory),
        code=code(text, traced),
        findings=(
            finding(text),
            Finding("memory", "info", "Memory is spare" + text, "2 of 16", ""),
        ),
        recommendation=recommendation(),
        notes=("The record has a gap." + text,),
        lead=finding(text),
        core_time=CoreTime({"working": 14400.0, "no-work": 43200.0}),
        commands=(_command(text),),
    )


def array(text="", tasks=4):
    def task(n):
        outcome = ("FAILED", 1) if n == 2 else ("COMPLETED", 0)
        return ArrayTask(n, f"77_{n}", *outcome, 1, 60.0, 4, 60.0, 0.25, 180.0 + n, GIB, "serial")

    return ArraySummary(
        *("77", "sweep" + text, "Every task keeps 1 of 4 cores busy." + text),
        *(tuple(map(task, range(tasks))), tasks + 2, 2, (tasks, tasks + 1), (2,)),
        {"COMPLETED": tasks - 1, "FAILED": 1},
        *(60.0 * tasks, tasks / 15, 180.0 * tasks, 0.25, 4 * GIB, 600.0),
        *(Spread(50, 55, 60, 65, 300), Spread(0.2, 0.2, 0.25, 0.3, 0.3), None),
        (Outlier(3, "77_3", "elapsed_seconds", 300, 60, "Task 3 took 5x the median." + text),),
        (ArrayFinding(finding(text), "77_3", tasks),),
        *(recommendation(), (), code(text).regions, code(text).lines, 4),
    )


def study(text=""):
    points = (
        ScalePoint(1, "COMPLETED", 2, 100.0, 99.0, 101.0, 1.0, 1.0, 1.0, 1.0, 99.0, 0.99, 1 / 36),
        ScalePoint(2, "COMPLETED", 1, 62.5, 62.5, 62.5, 1.6, 2.0, 1.6, 0.8, 100.0, 0.8, 0.0347),
        ScalePoint(4, "TIMEOUT", 0),
    )
    runs = tuple(
        StudyRun(p.cpus, 1, f"9{p.cpus}", p.state, p.elapsed_seconds, None) for p in points
    )
    where = (f"/w/train{text}.py", 41, "main", SLOW_SOURCE + text)
    return Study(
        *(
            "train.py" + text,
            "It scales well to 2 CPUs." + text,
            points,
            runs,
            Size(1),
            Size(2),
            0.7,
        ),
        AmdahlFit(25.0, 75.0, 0.25, 4.0, None),
        (LineScaling(*where, (25.0, 25.0, None), 1.0, 0.4, False),),
        *((finding(text),), recommendation(), ()),
        (RegionScaling("load" + text, (25.0, 20.0, None), (1.0, 0.625, None), 1.25),),
    )


def comparison(text=""):
    faster, unknown = Change(100.0, 25.0, -75.0, 0.25, True), Change(None, None, None, None, None)
    busier, larger = Change(0.25, 0.9, 0.65, 3.6, True), Change(GIB, 3 * GIB, 2 * GIB, 3.0, False)
    runs = [ComparedRun(label, "train.py" + text, "COMPLETED", 4, "") for label in ("11", "12")]
    where = (f"/w/train{text}.py", "main", SLOW_SOURCE + text, SLOW_SOURCE + text, 41, 43, "moved")
    return Comparison(
        *("The second run is 4.0x faster." + text, *runs),
        *(faster, busier, unknown, unknown, faster, larger),
        (LineChange(*where, faster, unknown, Change(1.0, 3.9, 2.9, 3.9, True), unknown),),
        *((finding(text),), (), (), ()),
        (RegionChange("load" + text, faster, busier),),
    )


def models(text=""):
    counted = (model.Operation("dense" + text, "MatMul", 6000, 3), model.Operation("b", "Add", 20))
    types = (
        model.OperationType("MatMul", 1, 6000, 0.997),
        model.OperationType("Add", 1, 20, 0.003),
    )
    uncounted = (model.Operation("loop" + text, "While", None, None, "its trips are unknown"),)
    runtimes = (
        model.Runtime("1 thread", 1, 100, 0.004, 0.004, 1.0),
        model.Runtime("2 threads", 2, 100, 0.002, 0.004, 2.0, False, 0.5),
        model.Runtime("reference", problem="It lacks an operator." + text),
    )
    operators = tuple(model.Operator(name + text, "Gemm", 1.0, 0.002, 0.5) for name in "ab")
    inputs = {"x" + text: (1, 10)}
    return [
        model.ModelFlops("net.keras" + text, inputs, 110, 6020, types, counted, uncounted),
        model.ModelTimes(
            *("net.onnx" + text, inputs, "Use 2 threads." + text, runtimes),
            *((model.OperatorType("Gemm", 2, 0.004, 1.0),), operators, ("Inputs are random.",)),
        ),
    ]


MAKERS = (summary, array, study, comparison)

"""Tasks that are copies, against those that only look alike."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest

from hpcprof.analysis.copies import copies
from hpcprof.analysis.workers import find_tasks, processes_of
from hpcprof.groups import grouped
from hpcprof.record.node_files import NOT_ALL_READ, STARTS_MPI, OpenFileRow, TiesRow
from hpcprof.units import MIB
from tests.agent.helpers import only_run
from tests.analysis.builders import Phase, make_process, make_run
from tests.native.helpers import build
from tests.support import WORKLOADS, hpcprof, need_program, write

SOURCE = WORKLOADS / "copies.c"


def verdicts(slurm, *lines, flags="-n 2"):
    """The answer for each line of one job, where each line is a step of two tasks."""
    script = write("job.sh", "\n".join(["#!/bin/bash", f"#SBATCH {flags}", "set -e", *lines]))
    hpcprof("submit", "--wait", "--interval", "0.25", "--from", script)
    slurm.wait()
    run = only_run()
    steps = grouped(find_tasks(processes_of(run)), lambda task: task.step)
    pairs = [steps[step] for step in sorted(steps, key=int)]
    assert len(pairs) == len(lines)
    assert all(len(tasks) == 2 and tasks[0].processes[0].ties for tasks in pairs)
    return [copies(run, tasks) for tasks in pairs]


def program(name, *flags, **options):
    return build(name, *flags, source=SOURCE, **options)


def test_real_compiled_tasks(slurm):
    for name in ("in", "in0", "in1"):
        write(name, name[-1] * 100)
    program("libshare.so", "-DIN_LIBRARY", "-shared", "-fPIC")
    library = ("-DSHARE=my_share()", "-L.", "-lshare", "-Wl,-rpath,$ORIGIN")
    reads, writes, *healthy = verdicts(
        slurm,
        f"srun {program('reads')} in",
        f"srun {program('writes', '-DWRITES')} out",
        f"srun {program('own', '-DOWN_FILE')} in",
        f"srun {program('asks', *library)} in",
        f"srun {program('queue', '-DQUEUE')} in",
        f"srun {program('talks', '-DTALKS')} in",
        "srun bash -c 'PART=$SLURM_PROCID exec ./reads in'",
    )
    assert "same input file" in reads.evidence
    assert "same output file" in writes.evidence
    assert healthy == [None] * 5


def test_real_scripts_on_two_nodes(slurm):
    need_program("perl")
    work = "import time\nend = time.time() + 1.5\nwhile time.time() < end: sum(range(999))\n"
    write("data", "1\n" * 100)
    write("alone.py", "# It never reads SLURM_PROCID.\n" + work)
    write("helper.py", "import os\nPART = os.environ['SLURM_PROCID']\n")
    write("helped.py", "import helper\ndata = open('data')\ndata.readline()\n" + work)
    perl = "<F>; $end = (times)[0] + 0.7; while ((times)[0] < $end) { $s += sin for 1..9999 }"
    write("same.pl", f"open F, 'data'; {perl}")
    write("own.pl", f"open F, 'data'; $part = $ENV{{SLURM_PROCID}}; {perl}")
    alone, helped, same, own = verdicts(
        slurm,
        f"srun {sys.executable} alone.py",
        f"srun {sys.executable} helped.py",
        "srun perl same.pl",
        "srun perl own.pl",
        flags="-p wide -N 2 -n 2",
    )
    assert "cannot tell which task" in alone.evidence
    assert "same input file" in same.evidence
    assert helped is own is None


def test_real_open_mpi(slurm):
    write("in", "1")
    command = program("solve", "-DMPI", compiler="mpicc") + " in"
    local = "OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_backing_directory=$PWD"
    # Release 4 stops if it sees srun and no PMI that it knows. Otherwise it goes on alone.
    alone = "env -u SLURM_NODELIST OMPI_MCA_ess_singleton_isolated=1"
    joined, apart = verdicts(
        slurm,
        f"{local} srun --mpi=pmix {command} >joined",
        f"{local} srun --mpi=pmi2 {alone} {command} >apart",
    )
    assert Path("joined").read_text() == "size 2\n" * 2
    assert Path("apart").read_text() == "size 1\n" * 2
    assert joined is None
    assert "Open MPI, which ignored the PMI" in apart.evidence
    assert "--mpi=pmix" in apart.fix


def judge(sources=None, each=lambda rank: {}, **fields):
    """Sixteen built tasks. ``each`` gives the fields that depend on the rank."""
    tasks = [
        replace(make_process(20 + n, 600, 600, rank=n, step="0", mpi=False), **fields | each(n))
        for n in range(16)
    ]
    run = make_run(Phase(600, 16), cpus=16, processes=tasks, sources=sources)
    return copies(run, find_tasks(processes_of(run)))


def ties(*files, marks=(), **fields):
    return TiesRow(**{"start": "a", "files": files, "code_marks": marks} | fields)


@pytest.mark.parametrize(
    ("script", "is_copy"),
    [
        ("import numpy as np, os\nfrom scipy.linalg import svd\nos.makedirs('out')", True),
        ("import os\nn = int(os.environ.get('SLURM_CPUS_PER_TASK', 1))", True),
        ("import os\nos.environ['OMP_NUM_THREADS'] = '1'\nprint(os.getpid())", True),
        ("'''Needs no SLURM_PROCID.'''\ntable.rename(columns=str.lower)", True),
        ("import blind\nfrom package import inner, VALUE", True),
        ("import os\npart = os.environ['SLURM_PROCID']", False),
        ("import os\npart = os.getenv('SLURM_' + 'PROCID')", False),
        ("from os import environ as given", False),
        ("import os\nseed = os.getpid()", False),
        ("import asks", False),
        ("import never_sampled", False),
        ("from package import never_sampled", False),
        ("import torch.distributed", False),
        ("import subprocess", False),
        ("import fcntl", False),
        ("from multiprocessing.managers import BaseManager", False),
        ("for item in items:\n    if not item.exists(): work(item)", False),
        ("print 'not Python 3'", False),
    ],
)
def test_a_script_is_a_copy_only_if_nothing_in_it_can_divide_the_work(script, is_copy):
    sources = {
        "/home/train.py": script,
        "/home/blind.py": "import math",
        "/home/asks.py": "import os\npart = os.environ['PMI_RANK']",
        "/home/package/__init__.py": "VALUE = 1",
        "/home/package/inner.py": "from . import VALUE",
    }
    assert bool(judge(sources, ties=ties(marks=[NOT_ALL_READ]))) == is_copy


def test_a_blind_script_may_still_be_handed_its_share():
    blind = {"/home/train.py": "import numpy"}
    assert judge(blind)
    assert not judge(blind, lambda n: {"read_bytes": (10 + n) * MIB})
    assert not judge(blind, lambda n: {"command": f"python train.py {n}"})
    assert not judge(blind, lambda n: {"ties": ties(start=str(n))})
    assert not judge(blind, lambda n: {"ties": ties(OpenFileRow(str(n), "read", 9, 3))})
    assert not judge(blind | {"/home/job.sh": "srun sh -c 'python train.py <in$SLURM_PROCID'"})


def test_mpi4py_starts_mpi_unless_the_script_finds_its_rank_otherwise():
    def script(text):
        sources = {"/home/train.py": "import subprocess\nfrom mpi4py import MPI\n" + text}
        return judge(sources, mpi=True, variables={"PMIX_RANK": "0"}, ties=ties(mpi_family="mpich"))

    assert "MPICH, which ignored the PMIx" in script("").evidence
    assert not script("part = os.environ['SLURM_PROCID']")


def test_what_files_show_of_a_program():
    def solver(each=lambda rank: {}, **fields):
        return judge(each=each, name="solve", command="./solve", **fields)

    data, unread = OpenFileRow("in", "read", 9, 3), [NOT_ALL_READ]
    assert solver(ties=ties(data))
    assert solver(ties=ties(), read_bytes=50 * MIB)
    assert not solver(ties=ties())
    assert not solver(read_bytes=50 * MIB)
    assert not solver(ties=ties(data, marks=unread))
    assert not solver(ties=ties(data, OpenFileRow("queue", "share", 0, 1)))
    assert not solver(ties=ties(data, shared_memory=["segment"]))
    assert solver(ties=ties(data, sockets=["inherited"]))
    assert not solver(lambda n: {"ties": ties(data, sockets=[str(n)])})

    def writing(position, use="write"):
        def each(rank):
            return {"ties": ties(OpenFileRow("out", use, position(rank), 3), marks=unread)}

        return solver(each, write_bytes=80 * MIB)

    assert "overwrote" in writing(lambda n: 80 * MIB).evidence
    assert not writing(lambda n: (n + 1) * 80 * MIB)
    assert not writing(lambda n: 80 * MIB, "log")
    assert not writing(lambda n: 2000)


@pytest.mark.parametrize(
    ("family", "offered", "library", "advice"),
    [
        ("mpich", "PMIX_RANK", "", "--mpi=pmi2"),
        ("mpich", "", "", "--mpi=pmi2"),
        ("intel", "PMIX_RANK", "", "I_MPI_PMI_LIBRARY"),
        ("openmpi", "PMI_RANK", "libpmix", "--mpi=pmix"),
        ("openmpi", "", "libpmix", "--mpi=pmix"),
        (None, "", "", "--mpi=list"),
        ("mpich", "PMI_RANK", "", None),
        ("mpich", "PMIX_RANK", "libpmix", None),
        ("intel", "", "libpmi", None),
        ("openmpi", "PMIX_RANK", "libpmix", None),
        ("openmpi", "PMI_RANK", "libpmi2", None),
        ("openmpi", "OMPI_COMM_WORLD_RANK", "", None),
        ("cray", "", "", None),
        (None, "PMI_RANK", "", "the mpiexec of that library"),
    ],
)
def test_an_mpi_library_needs_the_pmi_that_it_speaks(family, offered, library, advice):
    def solver(sockets=lambda rank: [], **fields):
        return judge(
            each=lambda rank: {"ties": ties(mpi_family=family, sockets=sockets(rank), **fields)},
            command="./solve",
            mpi=True,
            variables={offered: "0"},
            loaded_libraries=("libmpi", library),
        )

    found = solver(marks=[STARTS_MPI])
    assert advice in found.fix if advice else found is None
    assert not solver(marks=[STARTS_MPI], shared_memory=["segment"])
    if family is None and offered:
        assert not solver(marks=[STARTS_MPI], sockets=lambda rank: [str(rank)])
    assert not solver(marks=[])  # a library brought MPI along, and nothing starts it

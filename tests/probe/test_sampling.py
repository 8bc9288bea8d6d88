"""The sampler reaches every Python of a job, and charges time to the user's own lines."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.probe.helpers import (
    EXTREMES,
    SPIN,
    line,
    newest_code,
    newest_run,
    pythons,
    record,
)
from tests.support import hpcprof, need_modules, write

# Each way of working has a function of its own, which uses this much CPU time on one line.
SECONDS = 0.4
TASK = """
def {0}(*_):
    end = time.thread_time() + {1}
    while time.thread_time() < end: sum(range(2000))  # {0}.
"""


def tasks(*names, seconds=SECONDS):
    return "import time\n" + "".join(TASK.format(name, seconds) for name in names)


def cpu_by_function(code):
    return {function.function: function.cpu_seconds for function in code.functions}


def assert_sampled(code, *names, times=1):
    """The time of one task is only a few bursts of samples."""
    found = cpu_by_function(code)
    expected = dict.fromkeys(names, times * SECONDS)
    assert {name: found.get(name) for name in names} == pytest.approx(expected, rel=0.4)


def bare_venv(name):
    """Its Python, and its site-packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", name], check=True)
    return Path(name, "bin/python").absolute(), next(Path(name).glob("lib/*/site-packages"))


@pytest.mark.parametrize("python", EXTREMES.values(), ids=list(EXTREMES))
def test_every_kind_of_worker_is_sampled(python):
    kinds = ("main", "thread", "fork", "spawn", "forkserver", "executor")
    program = """
import concurrent.futures, multiprocessing, subprocess, sys, threading
if __name__ == "__main__":
    main()
    for task in (fork, spawn, forkserver):
        with multiprocessing.get_context(task.__name__).Pool(1) as pool:
            pool.apply(task)
            time.sleep(0.1)
    with concurrent.futures.ProcessPoolExecutor(1) as pool:
        pool.submit(executor).result()
    subprocess.run(["sh", "-c", sys.executable + " child.py"])
    helper = threading.Thread(target=thread)
    helper.start()
    helper.join()
"""
    # Attaching to so many Pythons slows the bursts, so each task is twice as long.
    write("child.py", tasks("child", seconds=2 * SECONDS) + "child()")
    code = record("--", python, write("job.py", tasks(*kinds, seconds=2 * SECONDS) + program))
    assert_sampled(code, *kinds, "child", times=2)
    assert all(each.hits is None for each in code.lines)
    busiest = {code.lines[process.lines[0].index].function for process in code.processes}
    assert {"fork", "spawn", "forkserver", "executor", "child"} <= busiest
    assert 0.3 < code.cpu_coverage <= 1


def test_joblib_workers_run_lines_of_the_script():
    need_modules("joblib")
    program = "import joblib\njoblib.Parallel(2)(joblib.delayed(sent)() for _ in range(2))"
    code = record(write("job.py", tasks("sent") + program))
    assert_sampled(code, "sent", times=2)
    assert line(code, "# sent.").file == str(Path("job.py").absolute())


def test_every_supported_python_is_sampled_and_older_ones_get_a_note():
    old, supported = pythons(since=(2, 7), before=(3, 8)), pythons()
    names = {f"in_{version.replace('.', '_')}": path for version, path in supported.items()}
    script = [f"{path} -c 'import time; time.sleep(0.5); print(1)'" for path in old.values()]
    for name, path in names.items():
        script.append(f"{path} {write(f'{name}.py', tasks(name) + f'{name}()')}")
    done = hpcprof("run", "-q", "--", "sh", "-ec", "\n".join(script))
    assert done.stdout == "1\n" * len(old)
    assert_sampled(code := newest_code(), *names)
    assert any("older than Python 3.8" in note for note in code.notes) == bool(old)


def test_however_python_is_started_in_another_environment():
    python, packages = bare_venv("env")
    write(packages / "tool/__init__.py", tasks("console_script"))
    write(packages / "app/__main__.py", tasks("dash_m") + "dash_m()")
    stub = f"#!{python}\nimport re, sys\nfrom tool import console_script\n"
    stub += "sys.argv[0] = re.sub(r'(-script)?$', '', sys.argv[0])\nsys.exit(console_script())"
    write("env/bin/tool", stub).chmod(0o755)
    write(packages / "other/cli.py", tasks("by_hand"))
    stub = f"#!{python}\nfrom other.cli import by_hand\nif __name__ == '__main__':\n    by_hand()\n"
    write("env/bin/other", stub).chmod(0o755)
    write("shebang", f"#!{python}\n{tasks('shebang')}shebang()").chmod(0o755)
    write("inner.sh", f"cd /\nexec {python} {write('deep.py', tasks('nested') + 'nested()')}")
    write("inline", tasks("inline") + "inline()")
    write("piped", tasks("piped") + "piped()")
    script = f"""
        env/bin/tool
        env/bin/other
        {python} -m app
        ./shebang
        bash inner.sh
        {python} -c "$(cat inline)"
        {python} <piped
    """
    code = record("--", "bash", "-e", write("job.sh", script))
    started = ("console_script", "by_hand", "dash_m", "shebang", "nested", "inline", "piped")
    assert_sampled(code, *started)


def test_a_librarys_time_goes_to_the_line_that_called_it_unless_it_is_included():
    python, packages = bare_venv("env")
    write(packages / "solver/__init__.py", tasks("solve"))
    job = write("job.py", "import solver\nsolver.solve()\n")
    closed = record("--", python, job)
    assert {each.file for each in closed.lines} == {str(job)}
    assert line(closed, "solver.solve()").own_wall_seconds > 0.8 * SECONDS
    opened = record("--include", "solver", "--", python, job)
    assert line(opened, "# solve.").own_wall_seconds > 0.8 * SECONDS
    assert line(opened, "solver.solve()").own_wall_seconds < 0.2 * SECONDS


def test_a_launchers_ranks_are_told_apart():
    python, packages = bare_venv("env")
    launcher = """
        import os, subprocess, sys
        ranks = [
            subprocess.Popen([sys.executable, sys.argv[1]], env=dict(os.environ, **variables))
            for variables in ({"RANK": r, "LOCAL_RANK": r, "WORLD_SIZE": "2"} for r in "01")
        ]
        sys.exit(max(rank.wait() for rank in ranks))
    """
    write(packages / "torch/run.py", launcher)
    job = write("job.py", tasks("first", "second") + BY_RANK.format("int(os.environ['RANK'])"))
    code = record("--", python, "-m", "torch.run", job)
    assert functions_by_rank(code) == {0: "first", 1: "second"}
    assert {each.file for each in code.lines} == {str(job)}


BY_RANK = "import os\n[first, second][{}]()\n"


def functions_by_rank(code):
    return {process.rank: code.lines[process.lines[0].index].function for process in code.processes}


def run_on_slurm(slurm, options, body):
    script = hpcprof("generate", *options, "--from", write("job.sbatch", "#!/bin/bash\n" + body))
    slurm.sbatch(write("profiled.sbatch", script.stdout))
    slurm.wait()
    return newest_code()


def test_srun_tasks_on_two_nodes_are_merged_and_their_hits_summed(slurm):
    marked = "@profile\ndef counted():\n    return 'hit'\ncounted()\n"
    program = tasks("first", "second", "both") + marked + "both()\n"
    write("job.py", program + BY_RANK.format("int(os.environ['SLURM_PROCID'])"))
    code = run_on_slurm(
        slurm, ["-p", "wide", "-N", "2", "-n", "2"], f"srun {sys.executable} job.py"
    )
    assert_sampled(code, "first", "second")
    assert_sampled(code, "both", times=2)
    assert [(process.node, process.rank) for process in code.processes] == [("n2", 0), ("n3", 1)]
    assert line(code, "return 'hit'").hits == 2


def test_mpi_ranks(slurm):
    need_modules("mpi4py")
    program = tasks("first", "second") + "from mpi4py import MPI\n"
    write("job.py", program + BY_RANK.format("MPI.COMM_WORLD.rank"))
    body = f"OMPI_MCA_btl=self,vader srun --mpi=pmix {sys.executable} job.py"
    code = run_on_slurm(slurm, ["-p", "wide", "-N", "1", "-n", "2"], body)
    assert_sampled(code, "first", "second")
    ran = {p.rank: {code.lines[each.index].function for each in p.lines} for p in code.processes}
    assert {rank: names - {"<module>"} for rank, names in ran.items()} == {
        0: {"first"},
        1: {"second"},
    }


def test_coverage_leaves_out_what_was_not_sampled():
    write("job.py", SPIN + "spin(0.5)")
    script = f"{sys.executable} job.py; i=0; while [ $i -lt 300000 ]; do i=$((i+1)); done"
    code = record("--", "sh", "-c", script)
    cpu_seconds = newest_run().nodes[0].samples.cpu_seconds[-1]
    assert cpu_seconds > 0.7
    assert code.cpu_coverage * cpu_seconds == pytest.approx(0.5, abs=0.15)


def test_a_job_without_lines_is_told_why():
    code = record("--", sys.executable, "-m", "timeit", "-n", "3000000", "-r", "1")
    assert (code.lines, code.cpu_coverage) == ((), None)
    assert any("--include PACKAGE" in note for note in code.notes)
    assert record("true").notes == ("No Python was seen in the job, so there is no line data.",)

"""The simulator's records are like those from the emulated node, with its Slurm and its 16 CPUs.

The work is what each program was told to do. How long the node took over it is from the record.
"""

import pytest

from hpcprof.collect.run import read_run
from tests.simulator import acts
from tests.simulator.acts import Act
from tests.simulator.figures import figures
from tests.simulator.folder import Conditions, simulate
from tests.simulator.job import Job, until_done
from tests.support import DATA

TOLERANCE = 0.1


def source_of(job, real):
    [text] = real.sources.values()
    return job.python_source("shapes.py", text)


def assert_alike(real, job, folder):
    """These records have no waits, native samples or script lines, so their idle time is one."""
    for program in job.programs:
        program.line = None
    simulate(job, folder, Conditions(interval=real.interval_seconds))
    real, simulated = figures(real), figures(read_run(folder))
    for each in (real, simulated):
        each["parts"] = {"busy": each["parts"]["working"] + each["parts"]["overhead"]}
    assert real["processes"] == simulated["processes"]
    for kind in ("parts", "process cpu", "line leads", "line seconds", "library stacks"):
        keys = {*real[kind], *simulated[kind]}
        seen, made = ({key: each[kind][key] for key in keys} for each in (real, simulated))
        print(kind, max((abs(seen[key] - made[key]) for key in keys), default=0))
        assert made == pytest.approx(seen, abs=TOLERANCE), kind


def test_one_task_with_a_pool_of_sixteen(tmp_path):
    real, job = read_run(DATA / "node/one-task-of-16"), Job(16, 1, tasks_a_node=16)
    [task] = [process for process in real.nodes[0].processes if process.outside]
    source, command = source_of(job, real), "python shapes.py sixteen 25"
    parent = job.srun(command, job.script_line(f"srun -n 1 {command}"), "-n 1 ", python=True)
    launching = acts.asleep("poll", idle=True)
    job.run(until_done(parent.launchers[0].main.does({launching: task.start_seconds})))
    job.run(until_done(parent.main.does({Act(lines=source.at("with multi")): task.cpu_seconds})))
    burning = job.pool(parent, 16).main.does({Act(lines=source.at("sum(range")): 25})
    stage = until_done(burning, parent.main.waits(acts.IN_POOL_MAP.at(source.at("p.map"))))
    left = real.job.elapsed_seconds - task.start_seconds - task.cpu_seconds
    job.run(stage._replace(neighbours=left / 25 - 1))
    assert_alike(real, job, tmp_path / "run")


def test_serial_on_two_cpus(tmp_path):
    real, job = read_run(DATA / "node/serial-on-one-core"), Job(2, 1)
    source = source_of(job, real)
    program = job.launch("python shapes.py serial 20", python=True)
    starting = Act(acts.STARTING)
    job.run(until_done(program.main.does({starting: real.job.elapsed_seconds - 20})))
    job.run(until_done(program.main.does({Act(lines=source.at("sum(range")): 20})))
    assert_alike(real, job, tmp_path / "run")

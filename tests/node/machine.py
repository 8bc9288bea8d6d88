"""Jobs on the emulated node."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from hpcprof.collect.run import read_run
from tests.support import TESTS, report_json

SCRIPT = TESTS / "emulated-node"


class Machine:
    def __init__(self, folder):
        self.folder = folder

    def is_running(self):
        return not subprocess.run([SCRIPT, "root", self.folder, "true"]).returncode

    def run(self, command, user="run"):
        done = subprocess.run([SCRIPT, user, self.folder, command], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def as_root(self, command):
        return self.run(command, "root")

    def need_release(self, *oldest):
        if tuple(map(int, re.findall(r"\d+", self.run("sbatch --version")))) < oldest:
            pytest.skip("this machine's Slurm is too old for it")

    def submit(self, script, *args, options="", body=None):
        """One of the cases, or with ``body`` a new script. Each test has a folder of its own."""
        job = Job(self, Path.cwd().name)
        self.run(f"mkdir -p {job.home}; cp /share/kit/cases/* {job.home}")
        if body:
            job.run(f"echo {shlex.quote(body)} >{script}")
        command = f"hpcprof submit {options} --from {script} {' '.join(args)} 2>said"
        job.id = job.run(f"{command} || cat said")
        assert job.id.isdecimal(), job.id
        return job


class Job:
    def __init__(self, machine, name):
        self.id, self.home = None, f"/home/alice/jobs/{name}"
        self._machine = machine

    def run(self, command):
        return self._machine.run(f"cd {self.home}; . ~/env/bin/activate; {command}")

    def wait_until_recorded(self):
        self.run(f"until [ -e */{self.id}/nodes/n1/state.json ]; do sleep 1; done")

    def finish(self):
        """Its report. The record is left in the machine's share/records."""
        self.run(f"while squeue --me -h -o %i | grep -qx {self.id}; do sleep 2; done")
        self.output = self.run(f"cat slurm-{self.id}.out")
        shared = f"/share/records/{Path(self.home).name}"
        self.run(f"mkdir -p {shared}; cp -r hpcprof-results/{self.id} {shared}")
        self.folder = self._machine.folder / shared[1:] / self.id
        return report_json(self.folder)

    @property
    def record(self):
        """As it reads without Slurm."""
        return read_run(self.folder)

    def accounted(self, field):
        wait = f"until sacct -XnPj {self.id} -o End | grep -q ^2; do sleep 1; done"
        return self.run(f"{wait}; sacct -XnPj {self.id} -o {field}").split()[0]

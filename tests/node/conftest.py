"""The emulated node, with the wheel installed there for a user who has no privileges."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pynvml
import pytest

from tests.node.machine import SCRIPT, Machine
from tests.support import ROOT, WORKLOADS, write

SET_UP = """
set -e
rm -rf ~/jobs
[ -d ~/env ] || python3 -m venv --system-site-packages --without-pip ~/env
~/env/bin/python -m pip install --quiet --force-reinstall --no-deps --no-index /share/kit/*.whl
cp /share/kit/pynvml.py ~/env/lib/python3*/site-packages
cp /share/kit/py-spy ~/env/bin
"""


@pytest.fixture(scope="session")
def machine():
    machine = Machine(Path(os.environ["HPCPROF_TEST_NODE"]))
    if not (machine.folder / "disk").exists():
        subprocess.run([SCRIPT, "build", machine.folder], check=True)
    kit = machine.folder / "share/kit"
    for old in (kit, machine.folder / "share/records"):
        shutil.rmtree(old, ignore_errors=True)
    shutil.copytree(Path(__file__).with_name("cases"), kit / "cases")
    subprocess.run([sys.executable, "-m", "build", "-qwno", kit, ROOT], check=True)
    driver = ["gcc", "-shared", "-fPIC", "-o", kit / "libnvidia-ml.so.1", WORKLOADS / "nvml.c"]
    subprocess.run(driver, check=True)
    for extra in (pynvml.__file__, Path(sys.executable).with_name("py-spy")):
        shutil.copy(extra, kit)
    subprocess.run(["chmod", "-R", "a+rX", kit], check=True)
    was_running = machine.is_running()
    # Now and then the kernel panics early in its boot, as it patches code that other CPUs run.
    start = [SCRIPT, "start", machine.folder]
    assert was_running or any(subprocess.run(start).returncode == 0 for _ in range(3))
    try:
        machine.run(SET_UP)
        yield machine
    finally:
        if not was_running:
            subprocess.run([SCRIPT, "stop", machine.folder], check=True)


@pytest.fixture
def node(isolated, machine, monkeypatch):
    """Reports are made on the host, which is far quicker, with the node's own sacct and squeue."""
    run = shlex.join([str(SCRIPT), "run", str(machine.folder)])
    for name in ("sacct", "squeue"):
        line = f'exec {run} "SLURM_TIME_FORMAT=$SLURM_TIME_FORMAT {name} ${{*@Q}}"'
        write(f"bin/{name}", f"#!/bin/bash\n{line}\n").chmod(0o755)
    monkeypatch.setenv("PATH", os.path.abspath("bin"), prepend=":")
    yield machine
    machine.run("scancel --me")

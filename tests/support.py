"""What tests of every area share."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from hpcprof.record import layout

TESTS = Path(__file__).parent
ROOT = TESTS.parent
DATA = TESTS / "data"
WORKLOADS = TESTS / "workloads"
HPCPROF = [sys.executable, "-m", "hpcprof"]
# All that a node's folder may hold, without a tracer or a function profiler.
NODE_FILES = {
    layout.CPU_LOG,
    layout.NODE_STATE,
    layout.PROFILE,
    layout.COMMANDS,
    layout.WAITS,
    layout.NATIVE,
    layout.MEMORY,
}

two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")


def unavailable(reason):
    """Skip for a missing tool, except where every tool is meant to be installed."""
    if os.environ.get("REQUIRE_ALL_TOOLS"):
        pytest.fail(reason)
    pytest.skip(reason)


def need_modules(*names):
    for name in names:
        if importlib.util.find_spec(name) is None:
            unavailable(f"{name} is not installed; `make install-all` installs it")


def need_program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


def hpcprof(*args, status=0, **options):
    """Run the real command. ``status=None`` accepts any exit status."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("text", True)
    done = subprocess.run([*HPCPROF, *map(str, args)], capture_output=True, **options)
    assert status in (None, done.returncode), f"exit {done.returncode}: {done.stderr}"
    return done


def report_json(*args):
    return json.loads(hpcprof("report", *args, "--format", "json").stdout)


def write(name, text):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def wait_until(condition, timeout=40):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


class Cluster:
    """The test cluster. Partition "real" is this machine; "wide" is two pretend 8-CPU nodes."""

    def call(self, *command):
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def sbatch(self, *args):
        return self.call("sbatch", "--parsable", *args)

    def wait(self, timeout=60):
        """Until every job has ended."""
        wait_until(lambda: not self.call("squeue", "-h", "-o", "%i"), timeout)

    def cancel_all(self):
        # A waiting heterogeneous job, shown as 7+0 and 7+1, can only be cancelled whole.
        if jobs := set(re.findall(r"(?m)^\d+", self.call("squeue", "-h", "-o", "%i"))):
            self.call("scancel", "--quiet", *jobs)
            self.wait()

"""Where cases are recorded: this machine with a Slurm of its own, or the emulated node."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.accuracy import cluster
from benchmarks.diagnosis import recording
from benchmarks.diagnosis.cases import ROOT, Case, Suite
from hpcprof.errors import HpcprofError

# Records a case into a new folder, which it leaves unmade if the case is skipped.
Recorder = Callable[[Suite, Case, Path], None]

_NODE_SCRIPT = ROOT / "tests/emulated-node"
_KIT = "share/diagnosis"
_INSTALL = f"""
set -e
[ -d ~/diagnosis ] || python3 -m venv --system-site-packages --without-pip ~/diagnosis
~/diagnosis/bin/python -m pip install --quiet --force-reinstall --no-deps --no-index /{_KIT}/*.whl
"""


def _wrapped(*command: str | Path) -> int:
    wrapper = shlex.split(os.environ.get("HPCPROF_BENCH_WRAPPER", ""))
    return subprocess.run([*wrapper, *command]).returncode


def _order(case: Case, neighbour: bool, **places: Any) -> str:
    keys = ("name", "setup", "run", "fixed", "stop_after", "needs")
    order = {key: getattr(case, key) for key in keys} | places | {"neighbour": neighbour}
    return json.dumps(order, default=str)


def _check(case: Case, status: int) -> None:
    if status not in (0, recording.SKIPPED):
        raise HpcprofError(f"recording {case.name} ended with status {status}; see above.")


@contextlib.contextmanager
def this_machine(neighbour: bool) -> Iterator[Recorder]:
    def record(suite: Suite, case: Case, into: Path) -> None:
        order = _order(case, neighbour, folders=suite.folders, into=into, scratch=None)
        _check(case, _wrapped(sys.executable, recording.__file__, order))

    # With no configuration, Slurm's commands would look for a cluster on the network.
    os.environ["SLURM_CONF"] = os.devnull
    with cluster() if shutil.which("sbatch") else contextlib.nullcontext():
        yield record


@contextlib.contextmanager
def emulated_node(folder: Path, neighbour: bool) -> Iterator[Recorder]:
    """A machine that was already running is left running."""
    if not (folder / "disk").exists():
        raise HpcprofError(f"{folder} holds no machine. Run `tests/emulated-node build {folder}`.")
    kit = folder / _KIT

    def as_root(command: str) -> str:
        return subprocess.check_output([_NODE_SCRIPT, "root", folder, command], text=True).strip()

    def record(suite: Suite, case: Case, into: Path) -> None:
        with tempfile.TemporaryDirectory(dir=kit) as shared:
            for source in suite.folders:
                shutil.copytree(source, f"{shared}/files", dirs_exist_ok=True)
            subprocess.run(["chmod", "-R", "a+rwX", shared], check=True)
            there = f"/{_KIT}/{Path(shared).name}"
            # A job has a /tmp of its own there, so it works in the user's home.
            order = _order(
                case,
                neighbour,
                folders=[f"{there}/files"],
                into=f"{there}/record",
                scratch="/home/alice",
            )
            level = usual if case.perf_event_paranoid is None else case.perf_event_paranoid
            as_root(f"sysctl -q kernel.perf_event_paranoid={level}")
            command = f"~/diagnosis/bin/python /{_KIT}/recording.py {shlex.quote(order)}"
            _check(case, _wrapped(_NODE_SCRIPT, "run", folder, command))
            if Path(shared, "record").exists():
                shutil.copytree(f"{shared}/record", into)

    shutil.rmtree(kit, ignore_errors=True)
    if _wrapped(sys.executable, "-m", "build", "-qqwno", kit, ROOT):
        raise HpcprofError("the wheel could not be built. Install the `diagnosis` extra.")
    shutil.copy(recording.__file__, kit)
    subprocess.run(["chmod", "-R", "a+rX", kit], check=True)
    with contextlib.ExitStack() as stack:
        if subprocess.run([_NODE_SCRIPT, "root", folder, "true"], capture_output=True).returncode:
            stack.callback(subprocess.run, [_NODE_SCRIPT, "stop", folder], check=True)
            # Now and then the kernel panics early in its boot.
            if all(_wrapped(_NODE_SCRIPT, "start", folder) for _ in range(3)):
                raise HpcprofError(f"the machine did not start; see {folder}/console.")
        if _wrapped(_NODE_SCRIPT, "run", folder, _INSTALL):
            raise HpcprofError("the wheel could not be installed on the node; see above.")
        usual = as_root("sysctl -n kernel.perf_event_paranoid")
        stack.callback(as_root, f"sysctl -q kernel.perf_event_paranoid={usual}")
        yield record

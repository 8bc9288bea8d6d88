import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from hpcprof.collect.run import read_run
from tests.support import HPCPROF, WORKLOADS, hpcprof, wait_until, write

RESULTS = Path("hpcprof-results")
TRUTH = [sys.executable, str(WORKLOADS / "truth.py")]
SUPERVISE = [*HPCPROF, "supervise", "--profiler=none"]


def record(*command, options=(), **arguments):
    hpcprof("run", "-q", "--profiler", "none", *options, "--", *command, **arguments)
    return only_run()


def submit(slurm, body, *flags, supervise=()):
    script = write("body.sh", f"export TRUTH_FILE=truth\n{body}")
    command = shlex.join([*SUPERVISE, *supervise, "--", "bash", str(script)])
    return slurm.sbatch("-o", "out", *flags, "--wrap", f"exec {command}")


def put_first(monkeypatch, name, text):
    """A module that hides hpcprof's own of that name, which PYTHONPATH alone cannot do."""
    folder = write(f"first/{name}.py", text).parent
    hook = write("hook/sitecustomize.py", f"import sys; sys.path.insert(0, {str(folder)!r})")
    monkeypatch.setenv("PYTHONPATH", str(hook.parent))


def only_run():
    (folder,) = RESULTS.iterdir()
    return read_run(folder)


def cpu_seconds(run):
    return sum(node.samples.cpu_seconds[-1] for node in run.nodes)


def confessed(path="truth"):
    return sum(map(float, Path(path).read_text().split()))


def first_state(node="*"):
    """A node's state.json, once there is one."""
    pattern = f"*/nodes/{node}/state.json"
    return json.loads(wait_until(lambda: next(RESULTS.glob(pattern), 0)).read_text())


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextlib.contextmanager
def started(*command, **options):
    """A process in a group of its own, all of which is ended afterwards."""
    with subprocess.Popen(command, start_new_session=True, text=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

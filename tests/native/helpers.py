import os
import re
import subprocess

from hpcprof.agent.native.events import find_refusal
from hpcprof.analysis import native
from tests.agent.helpers import only_run
from tests.support import HPCPROF, WORKLOADS, need_program, unavailable

# Nobody else can enter root's folders, so the user keeps the one capability that opens them.
_AS_NOBODY = (
    "setpriv --reuid=65534 --regid=65534 --clear-groups "
    "--inh-caps=+dac_override --ambient-caps=+dac_override"
)
UNPRIVILEGED = _AS_NOBODY.split() if os.geteuid() == 0 else []


def need_sampling():
    if refusal := find_refusal(len(os.sched_getaffinity(0))):
        unavailable(refusal.reason)


def build(name, *flags, compiler="gcc", source=WORKLOADS / "uneven.c"):
    subprocess.run([need_program(compiler), "-O2", source, "-o", name, *flags], check=True)
    return f"./{name}"


def profile(*command, before=(), **variables):
    """The run and its output, as an ordinary user."""
    words = [*before, *UNPRIVILEGED, *HPCPROF, "run", "-q", "--", "env", *map(str, command)]
    environ = os.environ | {"OMP_NUM_THREADS": "2"} | variables
    done = subprocess.run(
        words, env=environ, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return only_run(), done.stdout


def total(run, column):
    return sum(getattr(node.samples, column)[-1] for node in run.nodes)


def spun(output):
    return sum(map(float, re.findall(r"spun (\S+)", output)))


def points_off(run, column, truth):
    return 100 * abs(total(run, column) - truth) / total(run, "cpu_seconds")


def by_function(run):
    return {row.function: row for row in native.functions(run)}

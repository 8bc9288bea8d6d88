import sys
from pathlib import Path

from hpcprof.agent.launch import find_program
from hpcprof.analysis.code import summarize_code
from hpcprof.collect.run import read_run
from tests.support import hpcprof, need_modules, unavailable

NATIVE_FILES = {
    "cprofile": "functions.prof",
    "pyinstrument": "pyinstrument.html",
    "py-spy": "flamegraph.svg",
}


def need(profiler):
    if profiler == "pyinstrument":
        need_modules(profiler)
    elif profiler == "py-spy" and not find_program("py-spy"):
        unavailable("py-spy is not installed; `make install-all` installs it")


def record(profiler, *args, python=sys.executable, status=0):
    if python == sys.executable:
        need(profiler)
    return hpcprof("run", "-q", "--profiler", profiler, "--python", python, *args, status=status)


def node_folder():
    (folder,) = Path("hpcprof-results").absolute().glob("*/nodes/*")
    return folder


def _code():
    return summarize_code(read_run(node_folder().parent.parent))


def functions():
    """By name, which goes to the longest of those that share it."""
    return {each.function: each for each in reversed(_code().functions)}


def notes():
    return " ".join(_code().notes)

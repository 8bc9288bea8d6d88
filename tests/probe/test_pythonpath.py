"""The probe is on PYTHONPATH only where something needs it, and the script cannot tell."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from hpcprof.agent.profile import survey
from hpcprof.agent.profile.environment import job_environment, survey_job
from hpcprof.agent.stacks.access import Access
from hpcprof.record.settings import Recording
from tests.probe.helpers import line, newest_code
from tests.support import hpcprof, write

MARKED = "@profile\ndef marked():\n    return 'hit'\nmarked()\n"
IDIOMS = [
    "export PYTHONPATH=$PYTHONPATH:$PWD/lib",
    'export PYTHONPATH="$PWD/lib:${PYTHONPATH}"',
    "export PYTHONPATH=${PYTHONPATH:-}:lib",
    "export PYTHONPATH+=:lib",
    "export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$PWD/lib",
    "export PYTHONPATH=${PYTHONPATH:-$PWD/lib}",
    "export PYTHONPATH=${PYTHONPATH-lib}",
    ': "${PYTHONPATH:=$PWD/lib}"; export PYTHONPATH',
    'if [ -z "$PYTHONPATH" ]; then export PYTHONPATH=lib; fi',
    "[[ -n ${PYTHONPATH} ]] || export PYTHONPATH=lib",
    'test "x$PYTHONPATH" = x && export PYTHONPATH=lib',
]


@pytest.fixture(autouse=True)
def unset(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


def environment(command, profiler="auto", access=Access.OWN, **variables):
    environ = os.environ | variables
    survey = survey_job(["sh", "-c", command], environ)
    return job_environment(environ, Recording(profiler), "spool", survey, access)


def has_probe(*args, **options):
    return "PYTHONPATH" in environment(*args, **options).variables


@pytest.mark.parametrize("profiler", ["auto", "kernprof"])
@pytest.mark.parametrize("idiom", IDIOMS)
def test_an_idiom_gives_the_search_path_that_it_gives_bare(idiom, profiler):
    write("scripts/show.py", "import os, sys; print(list(map(os.path.abspath, sys.path)))")
    write("setup.sh", idiom)
    command = ["bash", write("job.sh", f". ./setup.sh\n{sys.executable} scripts/show.py")]
    bare = subprocess.check_output(command, text=True)
    assert hpcprof("run", "-q", "--profiler", profiler, "--", *command).stdout == bare


@pytest.mark.parametrize("access", [Access.DESCENDANTS, Access.NONE])
@pytest.mark.parametrize("idiom", IDIOMS)
def test_lines_are_given_up_rather_than_change_an_idiom(idiom, access):
    found = environment(f"{idiom}\nsrun true", access=access, SLURM_JOB_ID="1")
    is_safe = ":+" in idiom
    assert ("PYTHONPATH" in found.variables) == is_safe
    assert is_safe or "left it alone" in found.note


def test_an_empty_variable_stays_empty_and_a_full_one_takes_the_probe_whatever_the_script_does():
    assert environment("true", PYTHONPATH="").variables["PYTHONPATH"] == ""
    found = environment(IDIOMS[5], "kernprof", PYTHONPATH="/a::/b").variables
    assert found["PYTHONPATH"] == found["HPCPROF_PYTHONPATH"] + ":/a::/b"


def test_under_yama_only_a_job_with_tasks_has_the_probe():
    yama = {"access": Access.DESCENDANTS, "SLURM_JOB_ID": "1"}
    assert not has_probe("hostname", **yama)
    assert has_probe("srun hostname", **yama)
    assert has_probe("hostname", SLURM_NTASKS="4", **yama)
    assert not has_probe("srun hostname", "none", **yama)


LAYOUTS = {
    "imported": (
        "python a.py",
        {"a.py": "import os, helper", "helper.py": "import inner", "inner.py": MARKED},
    ),
    "in a package": ("python a.py", {"a.py": "from pkg import x", "pkg/sub/x.py": MARKED}),
    "a module": ("python -m pkg.x", {"pkg/x.py": MARKED}),
    "inline": ("python -c 'import helper'", {"helper.py": MARKED}),
    "a here-document": (f"python <<END\n{MARKED}END", {}),
    "after cd": ("cd work && python a.py", {"work/a.py": MARKED}),
    "by a variable": ("D=src; python $D/a.py", {"src/a.py": MARKED}),
    "in a loop": ("for i in 1 2; do python step_$i.py; done", {"step_2.py": MARKED}),
    "with a space": ("python 'my job/a b.py'", {"my job/a b.py": MARKED}),
    "another script": ("bash run", {"run": 'python "$(dirname "$0")/a.py"', "a.py": MARKED}),
    "make": ("make all", {"Makefile": "all:\n\tpython a.py", "a.py": MARKED}),
    "sys.path": (
        "python bin/a.py",
        {"bin/a.py": "sys.path.append('../lib')\nimport x", "lib/x.py": MARKED},
    ),
    "by name": ("python a.py", {"a.py": "importlib.import_module(name)", "models/x.py": MARKED}),
    "a subprocess": ("python a.py", {"a.py": "run([sys.executable, 'b.py'])", "b.py": MARKED}),
    "installed": (
        ". env/bin/activate; python -m tool",
        {"env/bin/activate": "", "env/lib/python3.9/site-packages/tool/cli.py": MARKED},
    ),
    "editable": (
        "env/bin/python a.py",
        {"env/bin/python": "", "a.py": "import tool", "far/tool/x.py": MARKED},
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_marks_are_found_and_their_absence_too(name):
    command, files = LAYOUTS[name]
    write("unrelated/other.py", MARKED if name != "by name" else "")
    write("env/lib/python3.9/site-packages/tool.pth", os.path.abspath("far") * (name == "editable"))
    for path, text in files.items():
        write(path, text)
    assert has_probe(command, "none")
    for path, text in files.items():
        write(path, text.replace("@profile", ""))
    assert not has_probe(command.replace("@profile", ""))


def test_code_that_cannot_be_read_beforehand_may_have_marks():
    assert has_probe("python not_yet_written.py")
    assert has_probe("python -m installed_somewhere")
    assert not has_probe(f"{IDIOMS[0]}; python not_yet_written.py")


def test_data_is_not_opened(monkeypatch):
    write("data/big.csv", "1,2"), write("a.py", "open('data/big.csv')")
    opened = []
    monkeypatch.setattr(survey, "read_source", lambda path: opened.append(Path(path).name) or b"")
    environment("python a.py data/big.csv")
    assert "a.py" in opened and "big.csv" not in opened


def test_a_file_server_that_hangs_does_not_hold_up_the_job(monkeypatch):
    hanging = threading.Event()
    monkeypatch.setattr(survey, "read_source", lambda path: hanging.wait() and b"")
    write("a.py", "")
    assert has_probe("python a.py")
    hanging.set()


def test_libraries_on_pythonpath_are_not_read():
    write("lib/site-packages/library/x.py", MARKED), write("a.py", "import library")
    assert (
        "HPCPROF_PROBE" not in environment("python a.py", PYTHONPATH="lib/site-packages").variables
    )


def test_marks_work_beside_an_empty_entry():
    write("settings.py", "")
    write("src/a.py", "import settings\n" + MARKED)
    hpcprof("run", "-q", "--", "bash", "-c", f"{IDIOMS[0]}; {sys.executable} src/a.py")
    assert line(newest_code(), "'hit'").hits == 1


def test_bare_marks_outweigh_a_test_and_the_job_is_warned():
    write("a.py", MARKED)
    done = hpcprof("run", "-q", "--", "bash", "-c", f"{IDIOMS[8]}; {sys.executable} a.py")
    assert "tests PYTHONPATH" in done.stderr
    assert line(newest_code(), "'hit'").hits == 1


def test_a_generated_script_adds_the_probe_after_its_own_setup(slurm):
    write("lib/helper.py", "")
    write("a.py", "import helper\n" + MARKED)
    write("job.yaml", f"script: a.py\npython: {sys.executable}\nsetup: ['{IDIOMS[5]}']\n")
    hpcprof("submit", "--wait", "--spec", "job.yaml")
    assert line(newest_code(), "'hit'").hits == 1

"""Reading a script: any text at all, whose it is, and what the record keeps of it."""

import os
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcprof.agent.shell.files import is_users
from hpcprof.agent.shell.library import Library
from hpcprof.agent.shell.matching import Started, narrow
from hpcprof.agent.shell.script import Script, Source
from hpcprof.agent.sources import SourceBundle
from hpcprof.record.settings import Recording
from tests.support import write

PIECES = [
    *"\n\n \t\\'\"`$(){}[]<>|&;#*~=a1\0\1\2\3\xe9",
    *("f() ", "f ", "if ", "; then ", "; fi", "for a in ", "; do ", "; done", "case a in ", "esac"),
    *("<<E", "\nE\n", "$a", "$1", '"$@"', "a=", "trap ", "exec ", ". ", "function ", "env ", "$(("),
]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_gives_lines_that_it_has(text):
    script = Script(Source("job.sh", text, set()), ".", lambda path: None)
    routes = narrow(script.routes, Started(os.getpid(), "a", ["a", "1"]), script.values)
    assert all(0 < frame.line <= text.count("\n") + 1 for r in routes for frame in r.stack)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("run/step.sh", True),
        ("scripts/step.sh", True),
        ("run/bin/step", True),
        ("run/work/ab/.command.sh", False),
        ("run/.snakemake/job.sh", False),
        ("run/env/bin/picard", False),
        ("run/tmp/made.sh", False),
    ],
)
def test_whose_script_it_is(name, expected, monkeypatch):
    write("run/env/conda-meta/history", "")
    monkeypatch.setenv("TMPDIR", os.path.abspath("run/tmp"))
    assert is_users(str(write(name, "")), [os.path.abspath("run")]) is expected
    assert not is_users("/usr/bin/ldd", [os.path.abspath("run")])


def test_a_copy_that_does_not_name_its_original_is_traced_to_it(monkeypatch):
    text = "#!/bin/bash\n# >>> hpcprof: restart\nexec it\n# <<< hpcprof\nsleep 1\n"
    command = ("bash", str(write("spool/slurm_script", text)))
    monkeypatch.setenv("SLURM_SUBMIT_DIR", os.getcwd())
    for name in ("<job script>", os.path.abspath("mine.sbatch")):
        texts = {}
        (route,) = Library(Recording(command=command), texts).job_script.routes
        assert (route.stack[0][:2], texts) == ((name, 2), {name: b"#!/bin/bash\nsleep 1\n"})
        write("mine.sbatch", text)


def test_a_kept_script_is_masked_and_as_private_as_its_file():
    path = write("job.sh", 'fit --password \\\n  HUSH --token "HUSH\nsleep 1\n')
    path.chmod(0o600)
    SourceBundle("sources.zip").add([str(path)], {})
    with zipfile.ZipFile("sources.zip") as archive:
        assert archive.read("0/job.sh") == b"fit --password \\\n  *** --token ***\nsleep 1\n"
    assert Path("sources.zip").stat().st_mode & 0o077 == 0

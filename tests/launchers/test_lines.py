"""Python lines under the real Snakemake, papermill and nbconvert."""

import json
import sys
from pathlib import Path

from hpcprof.record import layout
from tests.probe.helpers import line, newest_run, record
from tests.support import hpcprof, need_modules, report_json, write

SNAKEFILE = '''
import time
time.sleep(0.3)  # at the top

rule all:
    input: "a.txt", "b.txt", "c.txt"

def wait(seconds):
    x = 1 + \\
        2
    time.sleep(seconds)  # in a function

rule external:
    output: "a.txt"
    shell: "sleep 1; touch {output}"

rule inline:
    output:
        "b.txt"
    threads: 1
    run:
        """Two lines
        of docstring."""
        # A comment.

        sizes = dict(
            a=1, \\
            b=2,
        )
        wait(0.5)  # calls the function
        sum(
            time.sleep(0.5) or 1  # in a generator
            for _ in range(1)
        )
        shell("touch {output}")

rule scripted:
    output: "c.txt"
    script: "scripts/step.py"
'''
SCRIPT = """
import time
time.sleep(1)  # in the script
open(snakemake.output[0], "w").close()
"""


def number_of(path, text):
    (found,) = [n for n, each in enumerate(path.read_text().split("\n"), 1) if text in each]
    return found


def profiled_files():
    profiles = [json.loads(path.read_text()) for path in Path().rglob(layout.PROFILE)]
    return {frame["file"] for profile in profiles for frame in profile["frames"]}


def test_snakemakes_lines_are_those_that_the_user_wrote():
    need_modules("snakemake")
    snakefile, script = write("Snakefile", SNAKEFILE), write("scripts/step.py", SCRIPT)
    code = record("--", sys.executable, "-m", "snakemake", "--cores", "3")
    for text in ("at the top", "in a function", "calls the function", "in a generator"):
        found = line(code, text)
        assert (found.file, found.line) == (str(snakefile), number_of(snakefile, text))
    found = line(code, "in the script")
    assert (found.file, found.line) == (str(script), 2)
    assert {each.file for each in code.lines} == {str(snakefile), str(script)}
    assert all(each.source and "shell:" not in each.source for each in code.lines)
    assert str(script) in (files := profiled_files())
    assert not [file for file in files if "/.snakemake/" in file]


def test_a_workflow_of_shell_rules_has_no_python_lines():
    need_modules("snakemake")
    write("Snakefile", 'rule only:\n    shell: "sleep 1"\n')
    hpcprof("run", "--quiet", "--", sys.executable, "-m", "snakemake", "--cores", "1")
    assert profiled_files() == set()
    notes = " ".join(report_json()["notes"])
    assert "only Python is a launcher" in notes and "--include" not in notes


def notebook(name, *sources):
    import nbformat

    v4 = nbformat.v4
    kernel = {"name": "python3", "language": "python", "display_name": "Python"}
    book = v4.new_notebook(metadata={"kernelspec": kernel, "language_info": {"name": "python"}})
    book.cells = [v4.new_markdown_cell("# Title"), *map(v4.new_code_cell, sources)]
    book.cells[1].metadata.tags = ["parameters"]
    # More than the logger would hold, as a notebook with pictures has.
    book.cells[1].outputs = [v4.new_output("stream", text="x" * (3 << 20) + "\n   ]\n")]
    nbformat.write(book, name)


def places(code, *texts):
    found = [line(code, text) for text in texts]
    return [f"{Path(each.file).name}:{each.line}" for each in found]


def test_papermills_lines_are_those_of_the_input_notebooks_cells():
    need_modules("papermill", "ipykernel")
    notebook(
        "analysis.ipynb",
        "pause = 0",
        "import time\ndef wait():\n    time.sleep(pause)  # défini",
        "\n\n!echo a \\\n  b\nwait()  # called",
        "%%time\nx = 1\ntime.sleep(pause)  # timed",
    )
    Path("elsewhere").mkdir()
    options = ("-p", "pause", "0.5", "--cwd", "elsewhere")
    code = record("--", sys.executable, "-m", "papermill", "analysis.ipynb", "out.ipynb", *options)
    assert places(code, "défini", "called", "timed") == [
        "analysis.ipynb cell 3:3",
        "analysis.ipynb cell 4:5",
        "analysis.ipynb cell 5:3",
    ]
    assert not [file for file in profiled_files() if "/ipykernel_" in file or "papermill/" in file]
    Path("analysis.ipynb").unlink()
    assert "%%time" in newest_run().sources[str(Path("analysis.ipynb cell 5").absolute())]


def test_nbconverts_notebooks_are_told_apart_and_twin_cells_are_not():
    need_modules("nbconvert", "ipykernel")
    twin = "time.sleep(0.3)  # twin"
    notebook("a.ipynb", "import time", twin, twin)
    notebook("b.ipynb", "import time  # of b", "time.sleep(0.5)  # alone")
    options = ("--execute", "--to", "notebook", "a.ipynb", "b.ipynb")
    code = record("--", sys.executable, "-m", "nbconvert", *options)
    assert places(code, "twin", "alone") == ["a.ipynb cell 3 or 4:1", "b.ipynb cell 3:1"]


def test_a_cell_of_an_unnamed_notebook_is_not_called_by_its_temporary_file():
    need_modules("papermill", "ipykernel")
    notebook("in.ipynb", "import time\ntime.sleep(0.5)")
    text = Path("in.ipynb").read_text()
    code = record("--", sys.executable, "-m", "papermill", "-", "-", input=text)
    assert [each.source for each in code.lines if each.line == 2] == [None]
    assert all(each.file.startswith("<notebook cell") for each in code.lines)


def test_snakemakes_copy_of_a_notebook_has_the_users_name_and_cell_numbers():
    need_modules("snakemake", "papermill", "ipykernel")
    notebook("plots.py.ipynb", "import time\ntime.sleep(0.5)  # plotting")
    write("Snakefile", 'rule only:\n    notebook: "plots.py.ipynb"\n')
    write("bin/papermill", f'#!/bin/sh\nexec {sys.executable} -m papermill "$@"\n').chmod(0o755)
    command = f"PATH=$PWD/bin:$PATH exec {sys.executable} -m snakemake --cores 1"
    code = record("--", "sh", "-c", command)
    assert places(code, "plotting") == ["plots.py.ipynb cell 2:2"]
    assert {each.file for each in code.lines} == {"plots.py.ipynb cell 2"}

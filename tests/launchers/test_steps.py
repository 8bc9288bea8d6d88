"""Each command is named with the rule, process or target that started it."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support import hpcprof, need_modules, need_program, report_json, write


@pytest.fixture
def rules_of(tmp_path):
    """Runs a job whose programs are copies of sleep, and gives the rules that each was under."""

    def run(programs, *command):
        for name in programs:
            shutil.copy(need_program("sleep"), tmp_path / name)
        hpcprof("run", "--quiet", "--", *command)
        rows = report_json(max(Path("hpcprof-results").iterdir()))["commands"]
        return {name: {row["rule"] for row in rows if row["name"] == name} for name in programs}

    return run


def test_snakemake_rules_that_run_at_once_are_told_apart(rules_of):
    need_modules("snakemake")
    write(
        "Snakefile",
        """
        shell("./setup 1.2")
        rule all:
            input: "a.1", "a.2", "b", "c"
        rule align:
            output: "a.{n}"
            shell: "./aligner 2 | ./sorter 2 > {output}"
        rule count:
            output: touch("b")
            shell: "./counter 2"
        rule inline:
            output: touch("c")
            run:
                shell("./plotter 1.2")
        """,
    )
    expected = {
        "setup": {None},
        "aligner": {"align"},
        "sorter": {"align"},
        "counter": {"count"},
        "plotter": {"inline"},
    }
    found = rules_of(expected, sys.executable, "-m", "snakemake", "--cores", "4")
    # The Snakemake that runs the block reads the Snakefile again.
    assert found | {"setup": found["setup"] - {"inline"}} == expected


MAKEFILE = """
PROGRAM = ./aligner
all: a.bam b.bam counts one two
%.bam:
\t$(PROGRAM) 1.5 \\
\t  > $@
counts: ; @./counter "1.5"
one:
\t./twin 1.5
two:
\t./twin $(word 1,1.5)
"""


def test_a_make_target_is_named_only_where_one_recipe_fits(rules_of):
    write("Makefile", MAKEFILE)
    expected = {"aligner": {"%.bam"}, "counter": {"counts"}, "twin": {None}}
    assert rules_of(expected, need_program("make"), "-j5") == expected


def test_no_target_is_named_where_an_included_file_may_have_the_recipe(rules_of):
    write("Makefile", "all: other\n\t./twin $(word 1,0)\ninclude more.mk\n")
    write("more.mk", "other:\n\t./twin 1.5\n")
    assert rules_of(["twin"], need_program("make")) == {"twin": {None}}


@pytest.mark.parametrize(
    "header", ["# NEXTFLOW TASK: RNA:ALIGN (s 1)", "### ---\n### name: 'RNA:ALIGN (s 1)'\n### ..."]
)
def test_a_nextflow_task_is_named_from_its_work_folder(rules_of, tmp_path, header):
    """Nextflow itself is not run: this is the folder that it writes, started as it starts one."""
    task = tmp_path / "work/3f/a1b2c3"
    write(task / ".command.sh", f"#!/bin/bash -ue\n{tmp_path}/aligner 1.5\n")
    write(
        task / ".command.run", f"#!/bin/bash\n{header}\n/bin/bash -ue {task}/.command.sh &\nwait\n"
    )
    command = f"cd {task} && /bin/bash -ue .command.run > .command.log"
    assert rules_of(["aligner"], "sh", "-c", command) == {"aligner": {"RNA:ALIGN"}}

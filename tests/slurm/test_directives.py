"""The #SBATCH parser, against what the real sbatch made of the same scripts."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcprof.slurm import values
from hpcprof.slurm.check import check_file
from hpcprof.slurm.directives import directive_line, parse_script
from hpcprof.units import GIB, MIB
from tests.slurm.helpers import job, refusal, request, save
from tests.support import DATA

CASES = json.loads((DATA / "sbatch-directives.json").read_text(encoding="utf-8"))["cases"]
# Another cluster would accept these. test_check.py has the real one refuse them.
UP_TO_THE_CLUSTER = {"-c 99", "-p nope", "--gres=gpu:1", "--array=0-1001", "--bogus"}
REFUSALS = {"bom", "conflict", "crlf", "encoding", "shebang", "syntax", "typography", "value"}


def first_directive(case):
    return case["script"].partition("#SBATCH ")[2].partition("\n")[0]


def cases(accepted):
    chosen = [
        case
        for case in CASES
        if case["accepted"] is accepted and first_directive(case) not in UP_TO_THE_CLUSTER
    ]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: ascii(case["name"]))


@cases(accepted=False)
def test_what_sbatch_refused_is_an_error(case):
    path = save(case["script"])
    if "args" in case:
        assert "cannot be used with" in refusal(*case["args"], "--from", path)
        return
    errors = [p for p in check_file(path, ask_cluster=False) if p.severity == "error"]
    assert {p.id for p in errors} & (REFUSALS | {"unknown-option", "variable"})
    assert all(p.line and p.fix for p in errors)


@cases(accepted=True)
def test_what_sbatch_accepted_is_read_as_it_read_it(case):
    script = parse_script(case["script"])
    assert not script.rejections and not script.unknown
    assert len(script.components) == len(case["jobs"])
    flags = job(*case.get("args", ()), "true").flags
    options = script.request(case.get("env", {}), flags)
    later = [{name: d.value for name, d in part.items()} for part in script.components[1:]]
    assert_same_resources(options, case["jobs"][0])
    for part, real in zip(later, case["jobs"][1:], strict=True):
        assert int(part["ntasks"]) == int(real["NumTasks"])


def assert_same_resources(options, real):
    name = options.get("job-name", "job.sh")
    assert name == real["JobName"]
    assert options.get("partition", "real") == real["Partition"]
    assert options.get("cpus-per-task", "1") == real["CPUs/Task"]
    assert options.get("ntasks", options.get("ntasks-per-node", "1")) == real["NumTasks"]
    assert options.get("comment") == real.get("Comment")
    assert ("array" in options) == ("ArrayTaskId" in real)
    assert ("exclusive" in options) == (real["OverSubscribe"] != "OK")
    limit = values.parse_time_limit(options.get("time", "0"))
    assert (values.format_time_limit(limit) if limit else "UNLIMITED") == real["TimeLimit"]
    memory = options.get("mem", options.get("mem-per-cpu", "512"))
    real_memory = real.get("MinMemoryNode", real.get("MinMemoryCPU"))
    assert values.parse_memory(memory) == values.parse_memory(real_memory)
    if "output" in options:
        output = options["output"].replace("%x", name).replace("%j", "<id>")
        assert Path("<cwd>", output) == Path(real["StdOut"])


@given(st.text(st.characters(exclude_characters="\n\r\0")))
def test_any_value_survives_its_directive(value):
    text = f"#!/bin/sh\n{directive_line('comment', value)}\n#SBATCH -c 2\n"
    assert request(text) == {"comment": value, "cpus-per-task": "2"}


@given(st.text("#SBATCH -=cJt:\\\"'\n2 hetjob"))
def test_no_header_crashes_the_parser(noise):
    script = parse_script(f"#!/bin/sh\n#SBATCH {noise}")
    assert all(1 < problem.line <= len(script.lines) for problem in script.rejections)


@given(st.floats(0, 1e8))
def test_a_formatted_limit_is_the_next_whole_minute(seconds):
    assert seconds <= values.parse_time_limit(values.format_time_limit(seconds)) <= seconds + 60


@given(st.integers(0, 10_000 * GIB))
def test_formatted_memory_is_the_next_whole_mebibyte(size):
    assert max(size, 1) <= values.parse_memory(values.format_memory(size)) <= size + MIB

"""The writer, the reader, the docs and format 1 agree on the run folder's fields.

A new key needs a line in the docs. Once it is released, pin it with
`python -m tests.record.test_schema`, and read the diff.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from hpcprof.collect.files import read_json
from hpcprof.collect.rows import reader_of
from hpcprof.record import (
    command_files,
    job_files,
    layout,
    memory_files,
    native_files,
    node_files,
    profile_files,
    wait_files,
)
from hpcprof.record.profilers import PROFILERS
from hpcprof.record.row import Row
from tests.agent.helpers import RESULTS, SUPERVISE, started
from tests.support import ROOT, write

PINNED = Path(__file__).with_name("format-1.json")
ROWS = {
    name: kind
    for module in (
        job_files,
        node_files,
        profile_files,
        command_files,
        wait_files,
        native_files,
        memory_files,
    )
    for name, kind in vars(module).items()
    if isinstance(kind, type) and kind.__module__ == module.__name__
}
FILES = {
    layout.MANIFEST: job_files.Manifest,
    layout.END: job_files.End,
    layout.NODE_STATE: node_files.NodeState,
    layout.PROFILE: profile_files.ProfileFile,
    layout.FUNCTIONS: profile_files.FunctionsFile,
}
JOB = """
    import json, time
    import hpcprof
    with hpcprof.region("work"):
        began = time.monotonic()
        while time.monotonic() < began + 1.5:
            json.dumps(list(range(1000)), indent=1)
"""


def schema():
    """A tuple's keys are numbered, because it may be written as a list."""
    found = {
        f"{name}.{f'{position}.' * issubclass(kind, tuple)}{key}": getattr(
            hint, "__forward_arg__", hint
        )
        for name, kind in ROWS.items()
        for position, (key, hint) in enumerate(kind.__annotations__.items())
    }
    found |= {f"merged.{name}": how for name, how in node_files.GAUGES.items()}
    found |= {f"own_file.{name}": each.own_file for name, each in PROFILERS.items()}
    return found | {f"layout.{k}": v for k, v in vars(layout).items() if k.isupper()}


def test_no_key_of_format_1_goes_or_changes():
    pinned, now = json.loads(PINNED.read_text()), schema()
    assert {key: now.get(key, "gone") for key in pinned} == pinned


def test_every_key_is_in_the_docs():
    text = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    documented = set(re.findall(r"`(\w+)(?:\[\])?`", text))
    keys = {key for kind in ROWS.values() if issubclass(kind, Row) for key in kind.__annotations__}
    assert keys - documented == set()


def as_json(value, seen):
    """What the reader made of a file, as JSON again. ``seen`` gets the keys of each kind of row."""
    if isinstance(value, profile_files.Frame):
        return value._asdict()
    if isinstance(value, Row):
        seen[type(value)].update(vars(value))
        return {key: as_json(cell, seen) for key, cell in vars(value).items()}
    return [as_json(item, seen) for item in value] if isinstance(value, tuple) else value


def test_the_reader_takes_all_that_a_job_writes_and_expects_no_more(monkeypatch):
    slurm = {"JOB_ID": "7", "JOB_NODELIST": "n1", "JOB_CPUS_PER_NODE": "1", "MEM_PER_NODE": "500"}
    for name, value in (slurm | {"JOB_START_TIME": "1", "JOB_END_TIME": "600"}).items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setenv("SLURMD_NODENAME", "n1")
    command = [*SUPERVISE, "--profiler=cprofile", "--", sys.executable, str(write("job.py", JOB))]
    with started(*command) as job:
        assert job.wait() == 0
    seen = defaultdict(set)
    for name, kind in FILES.items():
        (path,) = RESULTS.rglob(name)
        assert as_json(read_json(kind, path.parent, name), seen) == json.loads(path.read_text())
    assert {node_files.ProcessRow, profile_files.StackRow, profile_files.RegionRow} <= set(seen)
    assert seen == {kind: set(kind.__annotations__) for kind in seen}
    (log,) = RESULTS.rglob(layout.CPU_LOG)
    header = log.read_text().partition("\n")[0].split(",")
    per_cpu = node_files.PER_CPU_COLUMN.format(r"\d+")
    named = {name for name in header if not re.fullmatch(per_cpu, name)}
    assert named == set(node_files.LogColumns.__annotations__) > set(node_files.GAUGES)


@pytest.mark.parametrize("wrong", [None, -1, float("nan"), 1e300, "1", True, [[]], {}])
def test_a_wrong_value_reads_as_unknown(wrong):
    row = reader_of(node_files.ProcessRow)({"rank": wrong, "max_threads": wrong, "newer": 1})
    assert vars(row) == {"rank": None, "max_threads": 1}


def test_a_damaged_row_is_dropped_unless_others_count_on_its_position():
    frame = {"file": "a.py", "line": 3, "function": "f"}
    content = {"frames": [{"file": 1}, frame], "regions": [{"count": 2}, {"name": "load"}, 5]}
    profile = reader_of(profile_files.ProfileFile)(content)
    assert profile.frames == (None, profile_files.Frame("a.py", 3, "f"))
    assert [region.name for region in profile.regions] == ["load"]


@pytest.mark.parametrize("profiler", PROFILERS.values(), ids=PROFILERS)
def test_each_profiler_has_its_modules_and_its_docs(profiler):
    module = f"functions/{profiler.name.replace('-', '_')}.py"
    assert (ROOT / "hpcprof/agent/profile" / module).exists() == profiler.profiles_functions
    assert (ROOT / "hpcprof/probe" / module).exists() == (profiler.traces == "calls")
    page = (ROOT / "docs/profilers.md").read_text()
    assert all(f"`{name}`" in page for name in (profiler.name, profiler.own_file) if name)


if __name__ == "__main__":
    PINNED.write_text(json.dumps(schema(), indent=0) + "\n")

"""What has been released keeps working. Keys and names may be added, and none may go or change.

After adding some, record them with `python -m tests.test_released`, and read the diff.
"""

import dataclasses
import importlib
import json
import re

import pytest

from hpcprof.analysis.thresholds import Thresholds
from hpcprof.audit import policy
from hpcprof.cli.main import COMMANDS
from tests.audit.helpers import dump, job
from tests.report import subjects
from tests.report.rendering import render
from tests.support import DATA, ROOT, hpcprof

RELEASED = DATA / "released"
_JOBS = (job(1, TotalCPU="00:30:00"), job(2, User="bo", Start="2026-03-10T09:00:00"))
_DUMP = dump(*_JOBS, job(3, State="RUNNING", TotalCPU="00:00:00")) + "not a row\n"
_SCRIPT = "#!/bin/bash\n#SBATCH --mem=4\necho\n#SBATCH -c 4\n"


def _of_input(text, *command):
    done = hpcprof(*command, "-", "--format", "json", input=text, status=None)
    return json.loads(done.stdout)


def _names():
    def options(command):
        parser = importlib.import_module(f"hpcprof.cli.{command}").build_parser()
        return parser._option_string_actions

    sources = "".join(path.read_text() for path in (ROOT / "hpcprof/analysis").rglob("*.py"))
    documented = re.findall(r"^### `([a-z-]+)`", (ROOT / "docs/findings.md").read_text(), re.M)
    findings = re.findall(r'Finding\(\s*"([a-z-]+)"', sources)
    findings += [name for name in documented if f'"{name}"' in sources]
    names = {f"hpcprof {command}": options(command) for command in COMMANDS} | {
        "thresholds": [field.name for field in dataclasses.fields(Thresholds)],
        "policy thresholds": [field.name for field in dataclasses.fields(policy.WasteThresholds)],
        "findings": findings,
    }
    return {kind: " ".join(sorted(set(found))) for kind, found in names.items()}


OUTPUTS = {
    "run": lambda: json.loads(render(subjects.summary(traced=True, cpus=2), "json")),
    "array": lambda: json.loads(render(subjects.array(), "json")),
    "study": lambda: json.loads(render(subjects.study(), "json")),
    "comparison": lambda: json.loads(render(subjects.comparison(), "json")),
    "models": lambda: json.loads(render(subjects.models(), "json")),
    "audit-by-user": lambda: _of_input(_DUMP, "audit", "--no-sacct", "--by", "user", "--cost", "2"),
    "audit-by-job": lambda: _of_input(_DUMP, "audit", "--no-sacct", "--by", "job"),
    "check": lambda: _of_input(_SCRIPT, "check", "--offline"),
}


def _released_part(now, released):
    """``now`` without the keys that have been added since."""
    if isinstance(now, dict) and isinstance(released, dict):
        return {key: _released_part(now[key], released[key]) for key in released if key in now}
    if isinstance(now, list) and isinstance(released, list) and len(now) == len(released):
        return list(map(_released_part, now, released))
    return released if isinstance(now, float) and now == pytest.approx(released) else now


@pytest.mark.parametrize("name", OUTPUTS)
def test_json_keeps_its_keys_and_values(name):
    released = json.loads((RELEASED / f"{name}.json").read_text())
    assert _released_part(OUTPUTS[name](), released) == released


def test_flags_thresholds_and_finding_ids_stay():
    now = _names()
    for kind, names in json.loads((RELEASED / "names.json").read_text()).items():
        assert set(names.split()) <= set(now[kind].split()), kind


def _one_row_a_line(value):
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]"
    return json.dumps(value)


if __name__ == "__main__":
    for name, make in (OUTPUTS | {"names": _names}).items():
        keys = [f" {json.dumps(key)}: {_one_row_a_line(value)}" for key, value in make().items()]
        (RELEASED / f"{name}.json").write_text("{\n" + ",\n".join(keys) + "\n}\n")

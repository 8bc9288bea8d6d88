"""Cores per line against a job with known phases, and a prediction against the run it predicts."""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.tables import print_table
from hpcprof.agent.launch import hpcprof_command

TESTS = Path(__file__).parent.parent / "tests"


def report_of(script: Path, cpus: int) -> Any:
    hpcprof = hpcprof_command()
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([*hpcprof, "run", "-q", f"-c{cpus}", script], cwd=scratch, check=True)
        report = [*hpcprof, "report", "--format=json"]
        return json.loads(subprocess.check_output(report, cwd=scratch))


def line_errors() -> tuple[float, float]:
    """The worst marked line's error in cores, and in its share of the time."""
    report = report_of(TESTS / "workloads/phases.py", 2)
    marked = [line for line in report["lines"] if "# cores=" in line["source"]]
    elapsed = report["job"]["elapsed_seconds"]
    return (
        max(abs(line["cores_busy"] - int(line["source"][-1])) for line in marked),
        max(abs(line["seconds"] / elapsed - 1 / len(marked)) for line in marked),
    )


def prediction_error() -> float:
    script = TESTS / "analysis/half_serial.py"
    predictions = {p["cpus"]: p["elapsed_seconds"] for p in report_of(script, 2)["predictions"]}
    return predictions[1] / report_of(script, 1)["job"]["elapsed_seconds"] - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    rows = []
    for run in range(1, parser.parse_args().repeats + 1):
        cores, share = line_errors()
        rows.append([str(run), f"{cores:.2f}", f"{share * 100:.1f}", f"{prediction_error():+.1%}"])
    print_table(["Run", "Worst line, cores", "Worst line, points", "One-core prediction"], rows)


if __name__ == "__main__":
    main()

"""How fast and how small an audit of a large dump is, beside a bare pandas read and reportseff."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.tables import print_table

WORKLOADS = Path(__file__).parent.parent / "tests/workloads"
# Each dump's writer, and its arguments after the number of jobs.
DUMPS = {
    "13 columns": ("sacct_dump.py",),
    "all 21": ("sacct_full_dump.py",),
    "all 21, with Jobstats": ("sacct_full_dump.py", "jobstats"),
}
AUDIT = (sys.executable, "-m", "hpcprof", "audit")
# It times the read alone, where the audit's time includes starting Python.
BARE_READ = """
import sys, time, pandas
start = time.process_time()
pandas.read_csv(sys.argv[1], sep="|", dtype=str)
print(time.process_time() - start)
"""
# reportseff reads no dumps, so this stands in for sacct and prints the columns that it asks for.
SACCT_FOR_REPORTSEFF = """#!/bin/sh
case "$*" in
*--helpformat*) echo {names} ;;
*) for word; do case $word in --format=*) echo "${{word#*=}}" > {folder}/fields ;; esac; done
   cat {folder}/rows ;;
esac
"""
GROWTH = 10


class Cost(NamedTuple):
    seconds: float  # of CPU time
    megabytes: float


def measure(command: Sequence[object], output: Path, environ: dict[str, str] | None = None) -> Cost:
    with output.open("wb") as file:
        child = subprocess.Popen(list(map(str, command)), stdout=file, env=environ)
        _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args)
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def write_dump(path: Path, jobs: int, writer: str, *more: str) -> float:
    """Returns its exact wasted core-hours."""
    with path.open("wb") as file:
        command = [sys.executable, WORKLOADS / writer, str(jobs), *more]
        return float(subprocess.run(command, stdout=file, stderr=subprocess.PIPE).stderr)


def repeat_dump(source: Path, path: Path, times: int) -> None:
    """Each copy's job ids get a prefix of their own."""
    with path.open("wb") as file:
        for copy in range(times):
            with source.open("rb") as lines:
                header = next(lines)
                file.write(b"" if copy else header)
                prefix = b"%d" % (10 + copy)
                file.writelines(prefix + line for line in lines)


def audit(dump: Path, wasted: float) -> Cost:
    output = dump.with_name("audit.json")
    cost = measure((*AUDIT, dump, "--by=user", "--format=json"), output)
    found = json.loads(output.read_text())["total"]["wasted_core_hours"]
    if abs(found - wasted) > 0.0006 * GROWTH:  # the dump's writer rounds to a thousandth
        sys.exit(f"the audit found {found} wasted core-hours, where there are {wasted}")
    return cost


def bare_read(dump: Path) -> Cost:
    output = dump.with_name("seconds")
    cost = measure((sys.executable, "-c", BARE_READ, dump), output)
    return cost._replace(seconds=float(output.read_text()))


def in_turns(dump: Path, wasted: float, repeats: int) -> list[Cost]:
    """The bare read, the audit by user and the export. They take turns, to meet the same load."""
    export = (*AUDIT, dump, "--by=job", "--format=csv"), dump.with_name("jobs.csv")
    turns = [(bare_read(dump), audit(dump, wasted), measure(*export)) for _ in range(repeats)]
    return list(map(min, zip(*turns, strict=True)))


def reportseff(dump: Path, program: str) -> Cost:
    """A first call shows which columns it wants, so that their making is not timed."""
    folder, output = dump.parent, dump.with_name("reportseff.txt")
    with dump.open() as lines, (folder / "rows").open("w") as rows:
        names = next(lines).strip().split("|")
        known = " ".join([*names, "JobIDRaw", "AdminComment"])
        (folder / "sacct").write_text(SACCT_FOR_REPORTSEFF.format(names=known, folder=folder))
        (folder / "sacct").chmod(0o755)
        (folder / "scontrol").symlink_to(shutil.which("true") or "")
        environ = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
        command = (program, "--since=2020-01-01", "--parsable", "--format=+User")
        subprocess.run(command, env=environ, capture_output=True)
        fields = (folder / "fields").read_text().strip().replace("JobIDRaw", "JobID").split(",")
        for line in lines:
            row = dict(zip(names, line.strip().split("|"), strict=True))
            rows.write("".join(row.get(field, "") + "^|^" for field in fields) + "\n")
    return measure(command, output, environ)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=333_333, help="of three rows each")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest of them counts")
    parser.add_argument("--quick", action="store_true", help="leave out reportseff and Jobstats")
    options = parser.parse_args()
    rows, table = 3 * options.jobs, []
    program = shutil.which("reportseff", path=Path(sys.executable).parent)
    if not (program or options.quick):
        print("reportseff is left out; the bench extra installs it.\n")
    for name, writer in list(DUMPS.items())[: 2 if options.quick else None]:
        with tempfile.TemporaryDirectory() as scratch:
            dump, large = Path(scratch, "jobs.txt"), Path(scratch, "large.txt")
            wasted = write_dump(dump, options.jobs, *writer)
            bare, by_user, by_job = in_turns(dump, wasted, options.repeats)
            costs = {
                ("`pandas.read_csv(dtype=str)`", rows): bare,
                ("`audit --by user`", rows): by_user,
                ("`audit --by job --format csv`", rows): by_job,
            }
            if name == "13 columns" and program and not options.quick:
                costs["reportseff", rows] = reportseff(dump, program)
            if name == "all 21":
                repeat_dump(dump, large, GROWTH)
                costs["`audit --by user`", rows * GROWTH] = audit(large, wasted * GROWTH)
        for (command, count), (seconds, size) in costs.items():
            ratio = f"{seconds / bare.seconds * rows / count:.2f}x"
            table.append(
                [name, command, f"{count:,}", f"{seconds:.1f} s", ratio, f"{size:,.0f} MB"]
            )
    print_table(("Dump", "Program", "Rows", "CPU time", "Of the bare read", "Peak memory"), table)
    print("Each audit by user gave the exact total.")


if __name__ == "__main__":
    main()

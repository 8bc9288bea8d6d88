"""Whole jobs, against the times that their scripts measured."""

import os
import random
import sys
import zipfile
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support import hpcprof, need_program, report_json, two_cpus, write

# The script's own clock: `mark N` ends the stage on line N.
MARK = 'mark() { echo "$1 $EPOCHREALTIME" >> marks; }; mark 0'
BURN = "timeout {} sh -c 'while :; do :; done'"
SPIN = """
    import time
    end = time.monotonic() + 2
    while time.monotonic() < end: pass
"""


def measured():
    marks = [line.replace(",", ".").split() for line in Path("marks").read_text().splitlines()]
    seconds = {}
    for (_, start), (line, end) in pairwise(marks):
        seconds[int(line)] = seconds.get(int(line), 0) + float(end) - float(start)
    return seconds


def lines_of(report, path):
    return {line["line"]: line for line in report["lines"] if line["file"] == str(path)}


def run(path):
    hpcprof("run", "-q", "bash", path)
    return report_json()


def submit(slurm, *args):
    hpcprof("submit", *args)
    slurm.wait()
    return report_json()


def idlest(report):
    return max(report["lines"], key=lambda line: line["idle_core_seconds"] or 0)


def assert_times_agree(report, path):
    lines = lines_of(report, path)
    for number, seconds in measured().items():
        got = lines[number]["seconds"] if number in lines else 0
        assert got == pytest.approx(seconds, rel=0.1, abs=0.4), number


def assert_idle_adds_up(report, before_the_script=0):
    charged = sum(line["idle_core_seconds"] or 0 for line in report["lines"])
    outside = report["profile"]["idle_outside_python_seconds"]
    assert charged + outside == pytest.approx(report["cpu"]["idle_core_seconds"], rel=0.01)
    assert outside - report["cpu"]["allocated"] * before_the_script < 0.25 * charged


@two_cpus
def test_a_submitted_script_has_its_own_path_numbers_and_text(slurm):
    path = write(
        "job.sbatch",
        f"""
        #!/bin/bash -l
        #SBATCH -n 2 --mem=400M
        {MARK}
        export API_TOKEN=HUSH  # cafe
        stage() {{
            sleep "$1"
        }}
        for round in 1 2; do
            stage 0.8; mark 9
        done
        srun -n 1 {BURN.format(1.5)} &
        wait; mark 11
        """,
    )
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9"))
    report = submit(slurm, "--from", path, "--time", "2", "--job-name", "other")
    assert {line["file"] for line in report["lines"]} == {str(path)}
    assert_times_agree(report, path)
    # A login shell reads its start-up files first, and they are no line of the user's.
    first_mark = float(Path("marks").read_text().split()[1].replace(",", "."))
    assert_idle_adds_up(report, before_the_script=first_mark - report["job"]["started_at"])
    lines = lines_of(report, path)
    assert (lines[6]["function"], lines[6]["source"].strip()) == ("stage", 'sleep "$1"')
    assert lines[6]["idle_core_seconds"] > 2 and lines[9]["idle_core_seconds"] < 0.4
    assert lines[6]["cores_busy"] < 0.15 < lines[11]["cores_busy"] and 12 not in lines
    assert {row["line"] for row in report["commands"] if row["name"] == "sh"} == {11}
    with zipfile.ZipFile(next(Path("hpcprof-results").glob("*/sources.zip"))) as archive:
        assert archive.read("0/job.sbatch") == path.read_bytes().replace(b"HUSH", b"***")
    page = hpcprof("report", "--format", "html").stdout
    assert '<span class="keyword">done</span>' in page


@two_cpus
def test_a_line_keeps_the_time_that_it_ran_before_the_logger_was_ready(slurm, monkeypatch):
    # Given a hint, the logger begins by asking Slurm what was granted, which may take long.
    slow = write("bin/scontrol", f'#!/bin/sh\nsleep 2\nexec {need_program("scontrol")} "$@"\n')
    slow.chmod(0o755)
    monkeypatch.setenv("PATH", f"{slow.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_HINT", "nomultithread")
    path = write(
        "job.sbatch", f"#!/bin/bash\n#SBATCH -c 2\n{MARK}\nsleep 0.7\nmark 4\nsleep 4; mark 6\n"
    )
    report = submit(slurm, "--from", path)
    line = lines_of(report, path)[6]
    assert line["seconds"] == pytest.approx(measured()[6], abs=0.4)
    assert line["idle_core_seconds"] == pytest.approx(2 * measured()[6], abs=0.8)


@two_cpus
def test_a_python_line_takes_the_idle_time_from_the_line_that_calls_it():
    program = write("spin.py", SPIN)
    path = write("job.sh", f"{MARK}\nsleep 30 &\n{sys.executable} spin.py; mark 3\nkill $!\n")
    report = run(path)
    assert_times_agree(report, path)
    assert_idle_adds_up(report)
    assert (idlest(report)["file"], idlest(report)["line"]) == (str(program), 3)
    caller = lines_of(report, path)[3]
    assert caller["own_wall_seconds"] < 0.25 * caller["wall_seconds"]
    assert {row["file"] for row in report["functions"]} == {str(program)}


@two_cpus
def test_a_generated_script_has_no_lines(slurm):
    program = write("spin.py", SPIN)
    report = submit(slurm, "--spec", write("job.yaml", "setup: [sleep 0.5]\n"), program)
    assert {line["file"] for line in report["lines"]} == {str(program)}


def test_a_script_that_a_generated_one_becomes_has_lines(slurm):
    path = write("steps.sh", "sleep 1\ntrue\n")
    report = submit(slurm, "--spec", write("job.yaml", "setup: [sleep 0.7]\n"), "bash", path)
    assert [(line["file"], line["line"]) for line in report["lines"]] == [(str(path), 1)]


@two_cpus
def test_the_busy_part_of_a_pipeline_over_several_lines_is_blamed():
    path = write("job.sh", f"cat /dev/null - < <(sleep 2) |\n  {BURN.format(2)} |\n  cat\n")
    report = run(path)
    assert idlest(report)["line"] == 2
    assert [line["seconds"] for line in report["lines"]] == pytest.approx([2] * 3, abs=0.5)


@two_cpus
def test_a_loop_of_builtins_is_charged_to_its_head():
    path = write("job.sh", "sleep 0.5\nwhile ((SECONDS < 3)); do\n  :\ndone\nsleep 0.1\n")
    assert lines_of(run(path), path)[2]["seconds"] > 1


def test_a_line_answers_for_the_nodes_that_it_leaves_idle(slurm):
    path = write("job.sbatch", "#!/bin/sh\n#SBATCH -p wide -N 2 -n 4 --mem=200M\nsleep 4\ntrue\n")
    report = submit(slurm, "--from", path)
    assert_idle_adds_up(report)
    assert idlest(report)["idle_core_seconds"] > 3 * 4


@two_cpus
def test_an_aligner_samtools_and_gzip(slurm):
    for name in ("minimap2", "samtools", "gzip"):
        need_program(name)
    dice = random.Random(1)
    genome = "".join(dice.choices("ACGT", k=300_000))
    write("genome.fa", f">chr1\n{genome}\n")
    starts = [dice.randrange(len(genome) - 150) for _ in range(40_000)]
    write("reads.fa", "".join(f">r{at}\n{genome[at : at + 150]}\n" for at in starts))
    path = write(
        "align.sbatch",
        f"""
        #!/bin/bash
        #SBATCH -c 2
        {MARK}
        for sample in reads; do
            minimap2 -t 2 -ax sr genome.fa "$sample.fa" | samtools sort -o $sample.bam; mark 5
            samtools view "$sample.bam" | cat - reads.fa | gzip -9 > "$sample.sam.gz"; mark 6
        done
        """,
    )
    report = submit(slurm, "--from", path)
    assert_times_agree(report, path)
    assert idlest(report)["line"] == 6


@two_cpus
def test_r_with_mclapply_beside_a_serial_r():
    need_program("Rscript")
    spin = "spin <- function(s) { end <- Sys.time() + s; while (Sys.time() < end) {} }\n"
    write("serial.R", spin + "spin(2)\n")
    write("forked.R", spin + "x <- parallel::mclapply(c(1, 1), spin, mc.cores = 2)\n")
    path = write(
        "job.sh",
        f"{MARK}\nif true; then\n  Rscript serial.R; mark 3\n  Rscript forked.R; mark 4\nfi\n",
    )
    report = run(path)
    assert {line["file"] for line in report["lines"]} == {str(path)}
    assert_times_agree(report, path)
    assert idlest(report)["line"] == 3

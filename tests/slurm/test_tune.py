"""`hpcprof tune`, over simulated records. A serial one takes 5 minutes."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from hpcprof.accounting import lookup
from hpcprof.accounting.asking import Answer
from hpcprof.cli.main import main
from hpcprof.slurm.directives import parse_script
from hpcprof.slurm.fixed_counts import counts_left_behind
from hpcprof.slurm.restating import NodeShare, restated
from hpcprof.units import GIB, MIB
from tests.accounting.rows import rows, step
from tests.simulator.folder import simulate
from tests.simulator.shapes import SHAPES
from tests.slurm.helpers import save
from tests.support import hpcprof, need_program

JOB = "#!/bin/bash\n#SBATCH -c 8\n#SBATCH --mem=16G\n#SBATCH --time=04:00:00\n./fit\n"
TUNED = "#!/bin/bash\n#SBATCH -c 1\n#SBATCH --mem=300M\n#SBATCH --time=00:10:00\n./fit\n"


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    def folder(shape, cores, nodes):
        path = tmp_path_factory.getbasetemp() / f"tune-{shape}-{cores}-{nodes}"
        if not path.exists():
            simulate(SHAPES[shape].build(cores, nodes), path)
        return path

    return folder


def change(path, edit):
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content))


@pytest.fixture
def record(simulated):
    """Adds a run of job.sbatch, which starts after those with lower numbers."""

    def add(
        job_id, shape="serial", cores=8, nodes=1, state=None, peak=150 * MIB, job=(), **request
    ):
        folder = Path("hpcprof-results", str(job_id))
        shutil.copytree(simulated(shape, cores, nodes), folder)
        number = str(job_id).partition("_")[0]
        asked = {"memory_per_node_bytes": 16 * GIB, "time_limit_seconds": 14400} | request
        facts = {"id": str(job_id), "slurm_job_id": number, "started_at": 1.7e9 + int(number)}
        facts |= {"script": os.path.abspath("job.sbatch"), "workdir": os.getcwd(), **dict(job)}
        change(folder / "manifest.json", lambda manifest: manifest["request"].update(asked))
        change(folder / "manifest.json", lambda manifest: manifest["job"].update(facts))
        change(folder / "end.json", lambda end: end.update(state=state or "COMPLETED"))
        for path in folder.glob("nodes/*/state.json"):
            change(path, lambda node: node.pop("time_limit_seconds", None))
            change(path, lambda node: node.update(peak_memory_bytes=peak))

    return add


@pytest.fixture
def tune(capfd):
    """The script as `--write` leaves it, and what was said."""

    def run(text, *words):
        script = save(text, "job.sbatch")
        assert main(["tune", "job.sbatch", "--write", *map(str, words)]) == 0
        return script.read_bytes().decode(), capfd.readouterr().err

    return run


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (JOB, TUNED),
        (
            "#!/bin/sh\n#SBATCH -J 8 -c8 --mem 16gb -t 240 # 8 cores, 240 min\n##SBATCH -c 8\n./a",
            "#!/bin/sh\n#SBATCH -J 8 -c1 --mem 300mb -t 10 # 8 cores, 240 min\n##SBATCH -c 8\n./a",
        ),
        (
            '#!/bin/sh\n#SBATCH --cpus-per-t="8"    # a\n#SBATCH --mem=16384         # b\n'
            "#SBATCH -t 9\n#SBATCH --time\n#SBATCH 0-04:00\n",
            '#!/bin/sh\n#SBATCH --cpus-per-t="1"    # a\n#SBATCH --mem=300           # b\n'
            "#SBATCH -t 9\n#SBATCH --time\n#SBATCH 0-00:10\n",
        ),
        (
            "#!/bin/sh\n#SBATCH -c 8 --mem-per-cpu=2G -t 4:00:00 --time-min=60\n",
            "#!/bin/sh\n#SBATCH -c 1 --mem-per-cpu=300M -t 0:10:00 --time-min=10\n",
        ),
        (
            "#!/bin/sh\n#SBATCH -c 8 --mem=16G -t 240:00 --signal=B:USR1@600\n",
            "#!/bin/sh\n#SBATCH -c 1 --mem=300M -t 20:00 --signal=B:USR1@600\n",
        ),
        (
            "#!/bin/sh\n# About\n./a\n#SBATCH -c 8\n",
            "#!/bin/sh\n#SBATCH --cpus-per-task=1\n#SBATCH --mem=300M\n#SBATCH --time=00:10:00\n"
            "# About\n./a\n#SBATCH -c 8\n",
        ),
        (
            "#!/bin/sh\n#SBATCH -c 8 --mem=16G\n#SBATCH hetjob\n#SBATCH -c 8 -t 240\n",
            "#!/bin/sh\n#SBATCH -c 1 --mem=300M\n#SBATCH --time=00:10:00\n#SBATCH hetjob\n"
            "#SBATCH -c 8 -t 240\n",
        ),
        ("\ufeff" + JOB.replace("\n", "\r\n"), "\ufeff" + TUNED.replace("\n", "\r\n")),
    ],
)
def test_only_the_values_change_in_the_scripts_spelling_and_once(record, tune, before, after):
    record(1)
    assert tune(before)[0] == after
    again, said = tune(after)
    assert (again, "nothing to change" in said) == (after, True)


def test_the_diff_is_a_patch_and_write_keeps_every_original(record):
    record(1)
    original = JOB.encode() + b"echo caf\xe9"
    script = save(original, "job.sbatch")
    diff = hpcprof("tune", "job.sbatch", text=False).stdout
    assert script.read_bytes() == original
    subprocess.run([need_program("patch"), "-p0", "-o", "patched"], input=diff, check=True)
    Path("job.sbatch.bak").write_text("older")
    assert hpcprof("tune", "job.sbatch", "--write", text=False).stdout == diff
    assert script.read_bytes() == Path("patched").read_bytes() == TUNED.encode() + b"echo caf\xe9"
    assert os.access(script, os.X_OK)
    assert Path("job.sbatch.bak").read_text() == "older"
    assert Path("job.sbatch.bak.2").read_bytes() == original


def test_it_covers_every_completed_run_of_that_script_unless_runs_are_named(record, tune):
    record(1, peak=2 * GIB)
    record(2)
    record(3, state="FAILED", peak=9 * GIB)
    record(4, peak=9 * GIB, job={"script": os.path.abspath("other/job.sbatch")})
    text, said = tune(JOB)
    assert text == TUNED.replace("300M", "2500M")
    assert "2 runs: 2 and 1" in said
    assert "not having completed: 3" in said
    assert tune(JOB, 2)[0] == TUNED
    assert "ran another script" in tune(JOB, 4)[1]
    text, said = tune(JOB, 3)
    assert text == JOB
    assert "did not run to its end" in said


def test_the_busiest_run_sets_the_cpus(record, tune):
    record(1, "full-pool")
    record(2)
    assert "#SBATCH -c 8\n" in tune(JOB)[0]


def test_runs_before_and_after_a_tuning_agree(record, tune):
    record(1)
    record(2, cores=2, memory_per_node_bytes=300 * MIB, time_limit_seconds=600)
    assert tune(TUNED)[0] == TUNED
    assert tune(JOB)[0] == TUNED


def test_a_size_that_has_never_run_is_left_alone(record, tune):
    record(1)
    text, said = tune(JOB.replace("-c 8", "-c 32"))
    assert text == JOB.replace("-c 8", "-c 32")
    assert "more CPUs than any run" in said


@pytest.mark.parametrize(
    ("state", "was", "now"), [("OUT_OF_MEMORY", "16G", "32G"), ("TIMEOUT", "04:00", "08:00")]
)
def test_a_limit_that_killed_the_last_run_is_raised_once(record, tune, state, was, now):
    record(1)
    record(2, state=state)
    raised = JOB.replace(was, now)
    assert tune(JOB)[0] == tune(raised)[0] == raised
    record(3)
    assert tune(raised)[0] == TUNED


def test_an_array_is_sized_down_only_when_nearly_all_of_it_has_completed(record, tune):
    def task(number, **fields):
        array = {"array_job_id": "7", "array_task_id": number, "array_task_count": 3}
        record(f"7_{number}", job=array, **fields)

    task(0)
    task(1, peak=GIB)
    assert tune(JOB)[0] == tune(JOB, 7)[0] == JOB
    task(2)
    assert tune(JOB)[0] == tune(JOB, 7)[0] == TUNED.replace("300M", "1300M")


@pytest.fixture
def unrecorded(monkeypatch):
    """Makes job 7 one that only Slurm knows."""

    def add(*steps, **cells):
        monkeypatch.setattr(lookup, "ask", lambda *_: Answer(None, [rows(*steps, **cells)]))

    return add


def test_memory_by_the_cpu_still_covers_a_step_that_has_few_cpus(unrecorded, tune):
    small = step("0", AllocCPUS="1", mem="1G", cpu="01:00:00", Elapsed="01:00:00")
    wide = step("1", NTasks="16", MaxRSS="64M", mem="1G", cpu="6-00:00:00", after=3600)
    unrecorded(step(cpu="00:00:01", mem="5M"), small, wide, TotalCPU="6-01:00:00")
    text, said = tune("#!/bin/sh\n#SBATCH -n 16 --mem-per-cpu=2G -t 12:00:00\n", 7)
    assert "--mem-per-cpu=1600M " in text
    assert "another script" not in said


def test_memory_by_the_gpu_is_divided_among_an_unrecorded_jobs_gpus(unrecorded, tune):
    unrecorded(step(mem="80G"), AllocTRES="cpu=16,gres/gpu=4,mem=320G,node=1")
    text, _ = tune("#!/bin/sh\n#SBATCH -c 16 --gpus=4 --mem-per-gpu=80G -t 12:00:00\n", 7)
    assert "--mem-per-gpu=30G " in text


@pytest.mark.parametrize(
    ("body", "mem"),
    [
        ("srun --mem=20G ./a.out", "20G"),
        ("cd run && time srun -n1 \\\n  --mem '20gb' ./a.out --mem 4", "20G"),
        ("srun --mem-per-cpu=2G ./a.out", "32G"),
        ("srun ./a.out  # srun --mem=20G", "3100M"),
    ],
)
def test_memory_is_not_cut_below_what_the_scripts_srun_asks_for(unrecorded, tune, body, mem):
    unrecorded()
    text, _ = tune(f"#!/bin/sh\n#SBATCH -c 16 --mem=32G -t 12:00:00\n{body}\n", 7)
    assert f"--mem={mem} " in text.splitlines()[1]


def test_an_unrecorded_job_of_another_name_gets_a_warning(unrecorded, tune):
    unrecorded(JobName="align")
    assert "job 7 is named align" in tune(JOB, 7)[1]


def test_nodes_that_did_nothing_go_with_their_tasks(record, tune):
    record(1, "pool-on-the-first-node-only", nodes=2)
    text, _ = tune("#!/bin/sh\n#SBATCH -N 2 --ntasks-per-node=1 -c 8\n")
    assert text.splitlines()[1] == "#SBATCH -N 1 --ntasks-per-node=1 -c 8"
    assert "--ntasks=" not in text
    assert tune(text)[0] == text


@pytest.mark.parametrize(
    ("advice", "asked", "changes"),
    [
        ("ntasks=1", "nodes=2 ntasks-per-node=4", "nodes=1 ntasks-per-node=1"),
        ("nodes=1", "nodes=2 ntasks=8 ntasks-per-node=4", "nodes=1 ntasks-per-node=8"),
        ("ntasks=1 cpus-per-task=4", "ntasks=16", "ntasks=1 cpus-per-task=4"),
        ("mem=10G", "mem-per-cpu=8G", "mem-per-cpu=2560M"),
        ("mem=10G", "mem-per-gpu=80G", "mem-per-gpu=5G"),
        ("mem=10G", "mem=0", "mem=10G"),
        ("mem=1G", "mem=1024", ""),
        ("cpus-per-task=4", "cpus-per-gpu=8 mincpus=16", "cpus-per-gpu=2 mincpus=4"),
        ("time=1-06:00:00", "time=72:00:00", "time=30:00:00"),
        ("time=1-06:00:00", "time=3-00", "time=1-06"),
        ("time=00:10:00", "time=infinite", "time=00:10:00"),
    ],
)
def test_advice_is_put_in_the_options_that_the_script_has(advice, asked, changes):
    advice, asked, changes = (
        dict(w.split("=") for w in s.split()) for s in (advice, asked, changes)
    )
    assert restated(advice, asked, NodeShare(cpus=4, gpus=2)) == changes


def test_it_warns_of_what_beats_the_change_and_of_counts_in_the_body(record, tune, monkeypatch):
    record(1)
    monkeypatch.setenv("SBATCH_TIMELIMIT", "500")
    text, said = tune(JOB + "export OMP_NUM_THREADS=8\n")
    assert text == TUNED + "export OMP_NUM_THREADS=8\n"
    assert "job.sbatch, line 6: `OMP_NUM_THREADS=8` must follow" in said
    assert "job.sbatch, line 4: " in said


@pytest.mark.parametrize(
    ("line", "warns"),
    [
        *(
            (line, True)
            for line in (
                "bwa mem -t 8 ref.fa",
                "make -j8",
                "samtools sort -@ 7 a.bam",
                "STAR --runThreadN 6",
                "python a.py --num-workers=4",
                'NCPUS="8"',
                "setenv OMP_NUM_THREADS 8",
                "srun -c 8 ./a",
                "srun -n 4 ./a",
                "python -c 'Parallel(n_jobs=8)'",
            )
        ),
        *(
            (line, False)
            for line in (
                "export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK MKL_NUM_THREADS=1",
                "python a.py --epochs 8 -t 30 --threads 2",
                "./a # once with --threads 8",
                "echo OMP_NUM_THREADS=8",
                "head -n 4 list; module load gcc/8",
                "python a.py --print-count 100 --event=50 --preprocess 10",
            )
        ),
    ],
)
def test_a_count_that_must_follow_is_told_from_other_numbers(line, warns):
    script = parse_script(f"#!/bin/sh\n{line}\n")
    assert len(list(counts_left_behind(script, (8, 2), {"ntasks": "2"}))) == warns


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        (JOB, "missing.sbatch", "missing.sbatch is not a file"),
        (JOB, "job.sbatch", "no recorded run of job.sbatch has completed (1)"),
        (JOB, "new.sbatch", "Submit it with `hpcprof sbatch`"),
        (JOB, "job.sbatch 99", "no record of job 99"),
        (JOB.replace("16G", "1.5G"), "job.sbatch", "line 3"),
        (JOB.encode("utf-16"), "job.sbatch", "UTF-16"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(record, capfd, text, words, message):
    record(1, state="CANCELLED")
    save(text, "job.sbatch")
    save(JOB, "new.sbatch")
    assert main(["tune", *words.split(), "--write"]) == 2
    out, err = capfd.readouterr()
    assert (out, message in err) == ("", True), err
    assert not list(Path().glob("*.bak"))


def test_a_real_job_is_tuned_from_any_folder_and_slurm_takes_the_result(slurm, monkeypatch):
    work = "sh -c 'ulimit -t 5; while :; do :; done'; true"
    script = save(f"#!/bin/bash\n#SBATCH -p wide -c 8 --mem-per-cpu=2G -t 240\n{work}\n", "job")
    plain = slurm.sbatch(script)
    hpcprof("sbatch", script)
    slurm.wait()
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    unrecorded = hpcprof("tune", script, plain).stdout
    assert "+#SBATCH -p wide -c " in unrecorded
    assert " -t 5\n" in unrecorded
    assert "changed since" not in hpcprof("tune", script, "--write").stderr
    assert script.read_text().splitlines()[1] == "#SBATCH -p wide -c 1 --mem-per-cpu=200M -t 5"
    job_id = slurm.sbatch("--hold", script)
    assert slurm.call("squeue", "-h", "-j", job_id, "-o", "%C %m %l") == "1 200M 5:00"
    script.write_text(script.read_text() + "./more\n")
    assert "changed since the last run" in hpcprof("tune", script).stderr

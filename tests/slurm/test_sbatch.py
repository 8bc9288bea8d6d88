"""`hpcprof sbatch` against the real sbatch: the same job, output and status, and a record."""

import json
import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.slurm.helpers import generate, recorded_runs, save
from tests.support import HPCPROF, ROOT, hpcprof, need_modules, report_json, wait_until, write

JOB = "#!/bin/bash\n#SBATCH --time=7\necho hello\n"
PARTS = "#!/bin/bash\n#SBATCH -n 1\n#SBATCH hetjob\n#SBATCH -n 2 -p wide -J second\ntrue\n"
# What Slurm knows of a job that does not come from the time or the way of its submission.
FIELDS = "%j|%P|%l|%C|%D|%m|%k|%Z|%K"


def run(*command, **options):
    options.setdefault("input", b"")
    return subprocess.run(command, capture_output=True, **options)


def held(slurm, done):
    """The fields and the script of the job that a call submitted."""
    job_id = re.search(rb"\d+", done.stdout)[0].decode()
    script = run("scontrol", "write", "batch_script", job_id, "-").stdout
    return slurm.call("squeue", "-h", "-j", job_id, "-o", FIELDS), script


def without_prologue(script):
    return re.sub(rb"(?ms)^# >>> hpcprof.*?^# <<< hpcprof\n", b"", script)


def said(done):
    return done.returncode, re.sub(rb"\d+", b"N", done.stdout), re.sub(rb"\d+", b"N", done.stderr)


def on_path(monkeypatch, name, script=None):
    """A folder at the front of PATH whose sbatch is this script, or a link to hpcprof."""
    folder = Path(name).absolute()
    folder.mkdir()
    if script:
        save(f"#!/bin/sh\n{script}\n", folder / "sbatch")
    else:
        (folder / "sbatch").symlink_to(Path(sys.executable).with_name("hpcprof"))
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@pytest.mark.parametrize(
    ("words", "stdin"),
    [
        ("job.sh a 'b c' --mem=1 :", ""),
        ("--parsable -c2 --time 3 -pwide -- job.sh", ""),
        ("-D sub other.sh", ""),
        ("on-path.sh", ""),
        ("link/../job.sh", ""),
        ("--array=1-3 --comment --wrap job.sh", ""),
        ("asks.sh", ""),
        ("", JOB + "awk '{ print $0 }' list | head -n 3\n"),
        ("parts.sh", ""),
        ("-n1 : -n2 -p wide job.sh", ""),
        ("--wrap 'echo $HOME' -c 2", "not a script"),
        ("-J mine --wr='echo 1; echo 2' : -p wide", ""),
        ("", JOB + "echo '\udcff'\n"),
        ("/dev/stdin one", JOB),
    ],
)
def test_slurm_gets_the_same_job_with_a_prologue(slurm, monkeypatch, words, stdin):
    for name in ("job.sh", "sub/other.sh", "bin/on-path.sh", "bin/job.sh", "bin/deep/job.sh"):
        write(name, f"{JOB}# {name}\n")
    Path("link").symlink_to("bin/deep")
    write("asks.sh", JOB + "scontrol show job $SLURM_JOB_ID\n")
    write("parts.sh", PARTS)
    monkeypatch.setenv("PATH", os.path.abspath("bin"), prepend=os.pathsep)
    words, stdin = ["--hold", *shlex.split(words)], os.fsencode(stdin)
    plain, ours = run("sbatch", *words, input=stdin), run(*HPCPROF, "sbatch", *words, input=stdin)
    assert said(ours) == said(plain)
    (fields, script), (our_fields, our_script) = held(slurm, plain), held(slurm, ours)
    assert b"supervise" in our_script
    assert (our_fields, without_prologue(our_script)) == (fields, script)


@pytest.mark.parametrize(
    ("words", "script"),
    [
        ("--test-only job.sh", JOB),
        ("--version", ""),
        ("-p nowhere job.sh", JOB),
        ("--no-such-option job.sh", JOB),
        ("--mem", ""),
        ("missing.sh", ""),
        ("--wrap true job.sh", JOB),
        ("job.sh", JOB.replace("\n", "\r\n")),
        ("", "echo no first line\n"),
        ("", ""),
    ],
)
def test_what_submits_nothing_ends_as_with_sbatch(slurm, words, script):
    save(script, "job.sh")
    calls = ["sbatch"], [*HPCPROF, "sbatch"]
    plain, ours = (run(*call, *words.split(), input=script.encode()) for call in calls)
    assert said(ours) == said(plain)
    assert not slurm.call("squeue", "-h")


@pytest.mark.parametrize(
    ("script", "setting"),
    [
        ("#!/usr/bin/perl\nprint 1;\n", {}),
        ('#!/bin/sh\ntail -n +4 "$0" | sort\nexit\nb\na\n', {}),
        (JOB + "# " + "x" * (1 << 20) + "\n", {}),
        (JOB, {"HPCPROF_RECORD": "0"}),
        (JOB, {"config": "record: no"}),
        (JOB, {"config": "results: /dev/null/results"}),
        (JOB, {"config": "]["}),
    ],
    ids=["perl", "own-lines", "large", "variable", "config", "unwritable", "broken-config"],
)
def test_a_job_that_is_not_to_be_recorded_goes_untouched_and_in_silence(slurm, script, setting):
    write(".config/hpcprof/config.yaml", setting.get("config", ""))
    save(script, "job.sh")
    for words in (["job.sh"], []):
        done = run(
            *HPCPROF, "sbatch", "-H", *words, input=script.encode(), env=os.environ | setting
        )
        assert said(done) == (0, b"Submitted batch job N\n", b"")
        assert held(slurm, done)[1] == script.encode()


def test_a_terminal_is_told_why_a_job_is_not_recorded(slurm):
    save("#!/usr/bin/perl\nprint 1;\n", "job.pl")
    reader, terminal = pty.openpty()
    subprocess.run([*HPCPROF, "sbatch", "-H", "job.pl"], stderr=terminal, check=True)
    assert b"not recorded: a /usr/bin/perl script needs" in os.read(reader, 1000)


def test_the_variable_beats_the_config_and_a_profiled_script_keeps_its_settings(slurm):
    write(".config/hpcprof/config.yaml", "record: no")
    environ = os.environ | {"HPCPROF_RECORD": "1"}
    done = run(*HPCPROF, "sbatch", "-H", input=JOB.encode(), env=environ)
    # Marks that were left in the code must not slow a job whose owner asked for nothing.
    assert b"--profiler=sample" in held(slurm, done)[1]
    script = save(generate("--profiler", "none", "true"))
    done = run(*HPCPROF, "sbatch", "-H", script, env=environ)
    assert held(slurm, done)[1] == script.read_bytes()


def test_burst_buffer_lines_stay_above_the_first_command(slurm):
    done = run(*HPCPROF, "sbatch", "-H", input=JOB.replace("echo", "#BB x\necho").encode())
    script = held(slurm, done)[1]
    assert script.index(b"#BB") < script.index(b"supervise")


def test_wait_gives_the_jobs_status_and_the_job_is_recorded(slurm):
    write("job.sh", '#!/bin/bash\n#SBATCH -o out -e err\necho "$1"\nsleep 1\nexit 7\n')
    done = hpcprof("sbatch", "--wait", "--parsable", "-t", "3", "job.sh", "a b", status=7)
    assert Path("out").read_text() == "a b\n"
    report = report_json(done.stdout.strip())
    assert (report["job"]["name"], report["job"]["exit_code"]) == ("job.sh", 7)
    (folder,) = recorded_runs()
    manifest = json.loads((folder / "manifest.json").read_text())
    assert manifest["request"]["time_limit_seconds"] == 180


def test_a_signal_reaches_sbatch_and_the_jobs_command_is_the_users_script(slurm):
    script = write("job.sh", JOB)
    with subprocess.Popen([*HPCPROF, "sbatch", "-HW", "job.sh"], stdout=subprocess.PIPE) as call:
        command = Path(wait_until(lambda: slurm.call("squeue", "-h", "-o", "%o")))
        call.terminate()
        assert call.wait() == -signal.SIGTERM
    wait_until(lambda: list(command.parent.iterdir()) == [command])
    assert command.resolve() == script


def test_links_and_scripts_named_sbatch_never_loop_and_a_sites_script_runs_once(slurm, monkeypatch):
    write("job.sh", JOB)
    real = shutil.which("sbatch")
    on_path(monkeypatch, "site", f'echo "$*" >> calls; exec {real} --comment=site "$@"')
    on_path(monkeypatch, "link")
    on_path(monkeypatch, "shim", f'{shlex.join(HPCPROF)} sbatch "$@"')
    on_path(monkeypatch, "other-link")
    calls = [["sbatch"], ["shim/sbatch"], [*HPCPROF, "sbatch"]]
    for call in calls:
        fields, script = held(slurm, run(*call, "-H", "job.sh"))
        assert "|site|" in fields
        assert script.count(b"# >>> hpcprof") == 1
    assert len(Path("calls").read_text().splitlines()) == len(calls)
    assert run("sbatch", "--help").stdout == run(real, "--help").stdout
    assert "--cpus-per-task" in hpcprof("sbatch", "--help").stdout


def test_a_job_that_submits_the_next_records_both(slurm, monkeypatch):
    on_path(monkeypatch, "site", f'exec {shutil.which("sbatch")} "$@"')
    on_path(monkeypatch, "link")
    write("first.sh", "#!/bin/sh\nenv -u SLURM_JOB_ID sbatch --wrap true\n")
    slurm.sbatch("first.sh")
    wait_until(lambda: len(recorded_runs()) == 2)


@pytest.mark.parametrize("manager", ["pyenv", "asdf", None])
def test_the_manuals_link_leads_past_a_shim(manager):
    manual = (ROOT / "docs/sbatch.md").read_text()
    recipe = re.search(r"(?s)## Recording every job\s+```sh\n(.*?)```", manual)[1]
    real, tools = Path(sys.executable).with_name("hpcprof"), Path("tools").absolute()
    write("tools/sbatch", '#!/bin/sh\necho "$HPCPROF_SBATCH_TRAIL" "$@"').chmod(0o755)
    if manager:
        write(f"tools/{manager}", f"#!/bin/sh\necho {real}").chmod(0o755)
        write("tools/hpcprof", f'#!/bin/sh\nexec {real.parent}/"${{0##*/}}" "$@"').chmod(0o755)
    else:
        (tools / "hpcprof").symlink_to(real)
    environ = {"HOME": os.getcwd(), "PATH": f"{tools}:{os.defpath}"}
    done = run("bash", "-ec", recipe, env=environ)
    assert done.stdout.endswith(b"/tools/sbatch --version\n"), done.stderr


def test_without_slurm_a_link_says_so(monkeypatch):
    monkeypatch.setenv("PATH", "/no/such/folder")
    on_path(monkeypatch, "link")
    done = run("sbatch", "job.sh")
    assert done.returncode == 2
    assert b"sbatch is not on PATH" in done.stderr


def test_a_hidden_script_leaves_no_visible_file_for_its_tool_to_take_for_output(slurm, monkeypatch):
    on_path(monkeypatch, "link")
    write("task/.command.run", "#!/bin/bash\n#SBATCH -o .command.log\necho 1 > result\n")
    assert run("sbatch", "--wait", ".command.run", cwd="task").returncode == 0
    assert [path.name for path in Path("task").glob("[!.]*")] == ["result"]
    assert recorded_runs("task/.hpcprof-results")


def test_submitit_gets_its_results_and_its_jobs_are_recorded(slurm, monkeypatch):
    need_modules("submitit")
    on_path(monkeypatch, "link")
    write(
        "launch.py",
        """
        import submitit

        executor = submitit.AutoExecutor(folder="logs")
        executor.update_parameters(timeout_min=5, slurm_partition="wide", cpus_per_task=2)
        jobs = [executor.submit(pow, 2, 5), *executor.map_array(abs, [-1, -2])]
        print(*(f"{job.job_id}={job.result()}" for job in jobs))
        """,
    )
    done = run(sys.executable, "launch.py")
    results = dict(pair.split("=") for pair in done.stdout.decode().split())
    assert list(results.values()) == ["32", "1", "2"], done.stderr
    slurm.wait()
    assert [folder.name for folder in recorded_runs()] == sorted(results)
    job = report_json(next(iter(results)))["job"]
    assert (job["name"], job["state"]) == ("submitit", "COMPLETED")


def test_snakemakes_executor_finishes_its_rules_and_its_jobs_are_recorded(slurm, monkeypatch):
    need_modules("snakemake", "snakemake_executor_plugin_slurm")
    on_path(monkeypatch, "link")
    # The executor drops SLURM_CONF in the job, and this cluster is found by nothing else.
    conf = os.environ["SLURM_CONF"]
    save(f'#!/bin/sh\nSLURM_CONF={conf} exec {shutil.which("srun")} "$@"\n', "link/srun")
    write(
        "Snakefile",
        """
        rule count:
            output: "count.txt"
            resources: slurm_partition="wide", runtime=5, mem_mb=1000
            shell: "sleep 2; echo 42 > {output}"
        """,
    )
    quickly = ["--slurm-init-seconds-before-status-checks=2", "--seconds-between-status-checks=1"]
    done = run(sys.executable, "-m", "snakemake", "--executor=slurm", "--jobs=1", *quickly)
    assert done.returncode == 0, done.stderr
    assert Path("count.txt").read_text() == "42\n"
    (folder,) = recorded_runs()
    report = report_json(folder)
    assert report["job"]["state"] == "COMPLETED"
    assert "sleep" in [command["name"] for command in report["commands"]]

"""The job sees no difference, whatever happens to the recording."""

import os
import resource
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.agent.helpers import (
    RESULTS,
    SUPERVISE,
    TRUTH,
    cpu_seconds,
    first_state,
    is_alive,
    only_run,
    put_first,
    record,
    started,
)
from tests.support import HPCPROF, hpcprof, report_json, unavailable, wait_until, write

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
COUNT_SIGNALS = """
import signal, sys
for name in ("SIGTERM", "SIGINT", "SIGUSR1"):
    signal.signal(getattr(signal, name), lambda *_, name=name: print(name, flush=True))
print("ready", flush=True)
sys.stdin.read()
"""


def warnings_in(stderr):
    return [line for line in stderr.splitlines() if line.startswith("hpcprof: warning")]


def in_own_mounts(script):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        unavailable("mounting a private file system needs root")
    return subprocess.run(
        ["unshare", "--mount", "sh", "-c", script], text=True, capture_output=True
    )


def test_input_output_and_status_pass_through():
    done = hpcprof("run", "sh", "-c", "cat; exit 7", input=b"a\0\xff", text=False, status=7)
    assert done.stdout == b"a\0\xff"
    assert b"FAILED" in done.stderr
    assert (only_run().job.state, only_run().job.exit_code) == ("FAILED", 7)


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL, signal.SIGPIPE])
def test_death_by_signal_passes_through(number):
    job = record("sh", "-c", f"kill -{number.value} $$", status=-number).job
    assert (job.state, job.signal, job.exit_code) == ("FAILED", number, 128 + number)


def test_environment_signals_and_descriptors_are_the_callers():
    show = (
        "env | grep -v -e ^HPCPROF_ -e ^PYTHONPATH= | sort; "
        "grep ^Sig[BI] /proc/self/status; ls /proc/self/fd"
    )
    outer = 'trap "" HUP INT; exec 7</dev/null; exec "$@"'
    plain, supervised = (
        subprocess.check_output(
            ["sh", "-c", outer, "sh", *prefix, "sh", "-c", show], env={"PATH": os.environ["PATH"]}
        )
        for prefix in ([], [*SUPERVISE, "--"])
    )
    assert supervised == plain


def test_a_users_module_in_the_working_folder_does_not_reach_hpcprof():
    write("json.py", "raise SystemExit('imported')")
    assert record("true").job.state == "COMPLETED"


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the script", "to everybody"])
def test_a_signal_reaches_the_job_exactly_once(send):
    with started(*SUPERVISE, "--", sys.executable, "-c", COUNT_SIGNALS, **PIPES) as job:
        assert job.stdout.readline() == "ready\n"
        first_state()
        for name in ("SIGTERM", "SIGUSR1", "SIGINT"):
            send(job.pid, getattr(signal, name))
            assert job.stdout.readline() == f"{name}\n"
        time.sleep(0.6)
        assert job.communicate()[0] == ""
    assert job.returncode == 0


def test_ctrl_c_reaches_a_job_that_left_the_process_group():
    code = f"import os; os.setpgid(0, 0){COUNT_SIGNALS}"  # as `timeout` does
    with started(*SUPERVISE, "--", sys.executable, "-c", code, **PIPES) as job:
        assert job.stdout.readline() == "ready\n"
        os.killpg(job.pid, signal.SIGINT)
        assert select.select([job.stdout], [], [], 30)[0]
        assert job.communicate()[0] == "SIGINT\n"


def test_a_slow_start_of_the_logger_does_not_double_a_signal(monkeypatch):
    put_first(monkeypatch, "psutil", "import time; open('loading', 'w'); time.sleep(1); 1 / 0")
    with started(*SUPERVISE, "--", sys.executable, "-c", COUNT_SIGNALS, **PIPES) as job:
        assert job.stdout.readline() == "ready\n"
        wait_until(Path("loading").exists)
        os.killpg(job.pid, signal.SIGUSR1)
        time.sleep(0.6)
        assert job.communicate()[0] == "SIGUSR1\n"


def test_a_suspension_is_not_idle_time():
    script = write("spin.py", "import os\nwhile not os.path.exists('stop'): pass")
    command = [*HPCPROF, "run", "-q", "--interval", "0.1", script]
    began = time.monotonic()
    with started(*command) as job:
        first_state()
        time.sleep(0.3)
        os.killpg(job.pid, signal.SIGSTOP)
        time.sleep(1.6)
        os.killpg(job.pid, signal.SIGCONT)
        Path("stop").touch()
        job.wait()
    wall, report = time.monotonic() - began, report_json()
    elapsed = report["job"]["elapsed_seconds"]
    assert elapsed < wall - 1.4
    assert "suspended for" in " ".join(report["notes"])
    assert 0 < sum(line["seconds"] for line in report["lines"]) <= elapsed


def test_a_warning_with_no_standard_error_harms_nothing():
    closed = ["sh", "-c", 'exec "$@" >&- 2>&-', "sh", *SUPERVISE, "--", "sh", "-c"]
    with started(*closed, "read pid; kill -9 $pid; sleep 0.6; exit 5", **PIPES) as process:
        process.communicate(f"{first_state()['logger']['pid']}\n")
    assert process.returncode == 5


def test_a_report_that_dies_leaves_the_exit_status_alone(monkeypatch):
    # OpenBLAS exits like this when a ulimit refuses its threads.
    put_first(monkeypatch, "numpy", "import os; os._exit(1)")
    hpcprof("run", "sh", "-c", "exit 5", status=5)


def test_a_background_process_outlives_the_job_undisturbed():
    script = write(
        "daemon.py",
        """
        import os, time
        while not os.path.exists("go"): time.sleep(0.02)
        print("done")
        """,
    )
    hpcprof("run", "-q", "sh", "-c", f"{sys.executable} {script} >out 2>&1 & sleep 0.3")
    Path("go").touch()
    assert wait_until(Path("out").read_text) == "done\n"


def test_an_unwritable_results_folder_gives_one_warning():
    write("file", "")
    script = write("marked.py", "@profile\ndef main(): print('ran')\nmain(); exit(5)")
    done = hpcprof("run", "--results", "file/results", script, status=5)
    assert done.stdout == "ran\n"
    assert len(warnings_in(done.stderr)) == len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize("fill", ["before", "during"])
def test_a_full_disk_gives_one_warning(fill):
    filler = "cat /dev/zero >disk/filler 2>/dev/null"
    await_reading = "until [ -e disk/*/nodes/*/state.json ]; do sleep 0.05; done"
    done = in_own_mounts(
        "mkdir disk; mount -t tmpfs -o size=64k none disk; "
        f"{filler if fill == 'before' else 'true'}; {' '.join(HPCPROF)} run --results disk "
        f"sh -c '{await_reading if fill == 'during' else 'sleep 0.5'}; {filler}; echo ran; exit 5'"
    )
    assert (done.returncode, done.stdout) == (5, "ran\n")
    (warning,) = warnings_in(done.stderr)
    assert "No space left" in warning
    assert ("CPU efficiency" in done.stderr) == ("FAILED" in done.stderr) == (fill == "during")


def test_a_quota_gives_one_warning():
    def quota():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    done = hpcprof("run", "-q", "--interval", ".02", "sleep", "0.6", preexec_fn=quota)
    assert len(warnings_in(done.stderr)) == len(done.stderr.splitlines()) == 1


def test_a_broken_psutil_gives_one_warning(monkeypatch):
    put_first(monkeypatch, "psutil", "1 / 0")
    done = hpcprof("run", "sh", "-c", "echo ran; exit 5", status=5)
    assert done.stdout == "ran\n"
    assert len(warnings_in(done.stderr)) == len(done.stderr.splitlines()) == 1
    assert report_json()["cpu"]["efficiency"] is None


def test_the_job_outlives_a_crash_of_the_logger():
    with started(*SUPERVISE, "--", "sh", "-c", "cat; exit 5", **PIPES) as job:
        os.kill(first_state()["logger"]["pid"], signal.SIGKILL)
        time.sleep(1)
        out, err = job.communicate("still here")
    assert (job.returncode, out) == (5, "still here")
    assert len(warnings_in(err)) == len(err.splitlines()) == 1
    run = only_run()
    assert (run.job.exit_code, run.nodes[0].complete) == (5, False)
    assert "stops after" in " ".join(run.notes)


def test_the_logger_does_not_outlive_its_supervisor():
    with started(*SUPERVISE, "--", "sleep", "60") as job:
        logger = first_state()["logger"]["pid"]
        assert only_run().job.state == "RUNNING"
        job.kill()
        wait_until(lambda: not is_alive(logger))
    assert only_run().job.state == "INTERRUPTED"


def test_killing_everything_loses_only_the_last_flush():
    with started(*SUPERVISE, "--", *TRUTH, "serial", "60") as job:
        state = first_state()
        wait_until(lambda: first_state()["written_at"] > state["written_at"])
        family = psutil.Process(job.pid).children(recursive=True)
        used = max(sum(process.cpu_times()[:2]) for process in family)
    wait_until(lambda: not is_alive(state["logger"]["pid"]))
    run = only_run()
    assert run.job.elapsed_seconds < state["latest"]["seconds"] + 5.9
    assert cpu_seconds(run) == pytest.approx(used, abs=1)
    assert report_json()["job"]["state"] == "INTERRUPTED"


def test_it_works_as_an_ordinary_user_under_hidepid(tmp_path):
    # Nobody else can enter root's folders, so the user keeps the one capability that opens them.
    ordinary = (
        "setpriv --reuid=65534 --regid=65534 --clear-groups "
        "--inh-caps=+dac_override --ambient-caps=+dac_override"
    )
    done = in_own_mounts(
        "mount -t proc -o hidepid=1 proc /proc; "
        f"{ordinary} cat /proc/1/stat && exit 9; "
        f"TRUTH_FILE=truth {ordinary} {' '.join([*SUPERVISE, '--', *TRUTH])} workers 0.6"
    )
    assert (done.returncode, warnings_in(done.stderr)) == (0, [])
    truth = sum(map(float, Path("truth").read_text().split()))
    assert cpu_seconds(only_run()) == pytest.approx(truth, abs=0.05)
    assert len(only_run().nodes[0].processes) == 3


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "name the script"),
        (["nosuch.py"], "nosuch.py does not exist"),
        (["nosuch"], "no command 'nosuch'"),
        (["srun", "true"], "Put it first"),
        (["sbatch", "job.sh"], "hpcprof submit --from"),
        (["-c", "9999", "true"], "choose from 1 to"),
        (["-c", "0", "true"], "choose from 1 to"),
        (["--interval", "-1", "true"], "not a length of time"),
        (["--interval", "1ms", "true"], "shortest interval"),
    ],
)
def test_bad_input_gets_one_message_and_runs_nothing(args, message):
    stderr = hpcprof("run", *args, status=2).stderr
    assert message in stderr
    assert len(stderr.splitlines()) == 1
    assert not RESULTS.exists()


def test_run_binds_the_job_and_leaves_its_arguments_alone():
    script = write(
        "show.py",
        """
        import os, sys
        print(len(os.sched_getaffinity(0)), os.environ["SLURM_CPUS_PER_TASK"], *sys.argv[1:])
        """,
    )
    done = hpcprof("run", "-q", "-c", "1", script, "-c", "x", "--", "--help")
    assert done.stdout == "1 1 -c x -- --help\n"


def test_a_young_job_is_written_out_sooner_than_every_flush():
    with started(*SUPERVISE, "--", "sleep", "60"):
        first = first_state()["latest"]["seconds"]
        later = wait_until(lambda: (now := first_state()["latest"]["seconds"]) > first and now)
    assert later - first < 3.5

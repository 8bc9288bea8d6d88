"""What sampling leaves alone, and what is kept when it is refused or cut short."""

import json
import math
import os
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest

from hpcprof.agent import clock
from hpcprof.agent.discovery import Discovery
from hpcprof.agent.ledger import Ledger
from hpcprof.agent.native import sampler, taps
from hpcprof.agent.native.observer import NativeObserver
from hpcprof.agent.node import NodeRecord
from hpcprof.analysis import native
from tests.agent.helpers import RESULTS, only_run, started
from tests.native.helpers import UNPRIVILEGED, build, need_sampling, profile, total
from tests.support import HPCPROF, hpcprof, need_program, two_cpus, wait_until, write


@pytest.fixture(autouse=True)
def sampling():
    need_sampling()


@pytest.fixture
def refusing():
    """A command that runs another under a filter such as a container's."""
    source = write(
        "refuse.c",
        """
        #include <errno.h>
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            struct sock_filter rules[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
            struct sock_fprog filter = {4, rules};
            if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &filter))
                return 9;
            return execvp(argv[1], argv + 1);
        }
        """,
    )
    return [build("refuse", source=source)]


def native_check(*before):
    said = subprocess.run([*before, *HPCPROF, "doctor", "--format", "json"], capture_output=True)
    return next(check for check in json.loads(said.stdout)["checks"] if check["id"] == "native")


def test_doctor_tells_whether_it_will_work(refusing):
    assert native_check()["status"] == "ok"
    refused = native_check(*refusing)
    assert refused["status"] == "note" and "may look busy" in refused["message"]
    assert "ulimit -l" in native_check(need_program("prlimit"), "--memlock=0")["fix"]


@two_cpus
@pytest.mark.parametrize(("threads", "notes"), [("2", 1), ("1", 0)])
def test_a_refusal_is_told_only_where_it_matters(refusing, threads, notes):
    program = build("uneven", "-fopenmp")
    run, _ = profile(program, 20, 100, 100, before=refusing, OMP_NUM_THREADS=threads)
    assert math.isnan(total(run, "spinning_seconds")) and native.libraries(run) == []
    assert sum("may look busy" in note for note in run.notes) == notes


@pytest.mark.parametrize("pages_a_cpu", [4, 1024])
def test_the_job_can_run_perf_and_lock_all_of_its_memory(pages_a_cpu):
    perf, page = need_program("perf"), os.sysconf("SC_PAGE_SIZE")
    limit = min(pages_a_cpu * page * os.cpu_count(), 8 << 20)
    source = write(
        "lock.c",
        f"""
        #include <sys/mman.h>
        _Alignas({page}) char memory[{limit}];
        int main(void) {{ return mlock(memory, sizeof memory); }}
        """,
    )
    work = f"{build('uneven', '-fopenmp')} 5 100 100"
    script = f"""
        set -e
        sleep 1
        {build("lock", source=source)}
        {perf} record -q -N -e cpu-clock:u -o perf.data {work}
        {perf} stat -e task-clock:u {work}
        {perf} report -i perf.data --stdio
        """
    before = [need_program("prlimit"), f"--memlock={limit}"]
    run, output = profile("bash", write("job.sh", script), before=before)
    assert "crunch" in output
    assert native.functions(run)[0].function == "crunch"


def test_a_killed_job_keeps_its_libraries():
    command = [*UNPRIVILEGED, *HPCPROF, "run", "-q", "--", "env", build("uneven", "-fopenmp")]
    with started(*command, "1000", "100", "100") as job:
        path = wait_until(lambda: next(RESULTS.glob("*/nodes/*/native.json"), None))
        wait_until(lambda: json.loads(path.read_text())["libraries"])
        os.killpg(job.pid, signal.SIGKILL)
    assert "uneven" in [row.library for row in native.libraries(only_run())]


def test_a_program_that_was_replaced_does_not_get_the_new_ones_names():
    build("uneven", "-fopenmp")
    build("other", "-fopenmp", "-Dcrunch=impostor")
    run, _ = profile("bash", "-c", "sleep 1.1; ./uneven 3 100 100; cp other uneven; sleep 1.5")
    assert "uneven" in [row.library for row in native.libraries(run)]
    assert "impostor" not in [row.function for row in native.functions(run)]


def test_a_damaged_file_still_reports():
    profile("true")
    (path,) = RESULTS.glob("*/nodes/*/native.json")
    rows = [["_ZN999x", "/a", 1, 0, 0], ["f", "/a", -1, 0, 0], 7]
    path.write_text(json.dumps({"samples": 3, "cpu_seconds": "x", "functions": rows}))
    assert "_ZN999x" in hpcprof("report", "--table", "native_functions").stdout


class Watch:
    """The observer on a shell that waits to be told what to run, in place of the logger's loop."""

    def __init__(self, shell):
        self.shell, self.poll = shell, select.poll()
        self.record = NodeRecord("node", Ledger(Discovery(os.getpid())), clock.now(), 1.0, None)
        self.observed, self.observer = self.record.observed, NativeObserver(self.record, self.poll)
        self.poll.register(shell.stdout, select.POLLIN)

    def run(self, command, tick_seconds=0.3):
        print(command, "; echo", file=self.shell.stdin, flush=True)
        tick_at, ready = clock.now() + tick_seconds, set()
        while self.shell.stdout.fileno() not in ready:
            ready = {descriptor for descriptor, _ in self.poll.poll(100)}
            self.observer.wake(clock.now(), ready)
            if clock.now() > tick_at:
                tick_at = self.tick() + tick_seconds
        self.shell.stdout.readline()
        self.tick()

    def tick(self):
        self.record.ledger.read(now := clock.now())
        self.observer.tick(now)
        return now

    def seconds_in(self, name):
        rows = self.observer.to_file(final=True).libraries
        return sum(row.cpu_seconds for row in rows if row.path.endswith(name))


@pytest.fixture
def watch():
    with started("bash", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        watching = Watch(shell)
        yield watching
        watching.observer.close()


def test_each_brief_command_is_an_execution(watch):
    since = watch.observed.executions_whole_since
    watch.run("for i in {1..1000}; do /bin/true; done; (:)", tick_seconds=60)
    executions = watch.observed.executions
    assert watch.observed.executions_whole_since == since
    assert {(each.name, each.parent_pid) for each in executions} == {("true", watch.shell.pid)}
    assert len({each.pid for each in executions}) == 1000
    assert all(since < each.started < each.ended < clock.now() for each in executions)


def test_records_that_nobody_took_in_time_are_owned_up_to(watch):
    since = watch.observed.executions_whole_since
    print("for i in {1..2500}; do /bin/true; done; echo", file=watch.shell.stdin, flush=True)
    watch.shell.stdout.readline()
    watch.tick()
    assert 0 < len(watch.observed.executions) < 2500
    assert watch.observed.executions_whole_since > since


def test_time_that_gave_no_samples_leaves_spinning_unknown(watch):
    watch.run("for i in {1..100}; do awk 'BEGIN { for (i = 0; i < 100000; i++); }'; done")
    assert watch.record.ledger.cpu_seconds > 0.1
    assert watch.observed.spinning_seconds is None


def test_it_gives_way_to_many_forks_and_comes_back(watch, monkeypatch):
    program = build("uneven", "-fopenmp")
    monkeypatch.setattr(sampler, "_INHERITANCE_SECONDS", 0.01)
    watch.run("for i in {1..50}; do /bin/true; done")
    watch.observed.executions.clear()
    began = clock.now()
    watch.run(f"/bin/true; OMP_NUM_THREADS=1 {program} 25 100 0 >/dev/null")
    assert watch.observed.executions == [] and watch.observed.executions_whole_since > began
    assert watch.seconds_in("uneven") > 1.5
    monkeypatch.setattr(sampler, "_INHERITANCE_SHARE", 100.0)
    time.sleep(0.1)
    watch.tick()
    watch.run("/bin/true")
    assert [each.name for each in watch.observed.executions] == ["true"]


def test_with_no_room_for_events_on_every_cpu_each_thread_has_one(monkeypatch, request):
    program = build("uneven", "-fopenmp")
    monkeypatch.setattr(taps.Taps, "follow_with_offspring", lambda *_: False)
    follow_alone, unseen = taps.Taps.follow_alone, {}

    def follow_and_note(self, tid):
        unseen[tid] = int(Path(f"/proc/{tid}/schedstat").read_text().split()[0]) / 1e9
        return follow_alone(self, tid)

    monkeypatch.setattr(taps.Taps, "follow_alone", follow_and_note)
    watch = request.getfixturevalue("watch")
    before = len(os.listdir("/proc/self/fd"))
    # In one step, since a thread that sleeps between steps is passed over until a later look.
    watch.run(f"OMP_NUM_THREADS=3 OMP_WAIT_POLICY=passive {program} 1 1200 1200 >said")
    worked = float(Path("said").read_text().split()[1])
    assert len(unseen) == 3
    assert watch.seconds_in("uneven") == pytest.approx(worked - sum(unseen.values()), rel=0.15)
    assert len(os.listdir("/proc/self/fd")) < before + 4


def test_the_job_sees_no_descriptor_and_no_signal_of_it():
    command = ["sh", "-c", "sleep 1; ls /proc/self/fd; grep 'Sig[BI]' /proc/self/status"]
    plain = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert profile(*command)[1] == plain.stdout

"""Names from kernels and libraries that this machine lacks, and the bounds on the tables."""

from types import SimpleNamespace

import pytest

from hpcprof.agent import libraries, procfs, thread_names
from hpcprof.agent.waits import channels
from hpcprof.agent.waits.look import Wait
from hpcprof.agent.waits.tally import Tally
from hpcprof.agent.waits.workers import HeldUp

CHANNELS = {
    "pipe": "pipe_wait",
    "pipe-read": "pipe_read anon_pipe_read",
    "lock": "futex_wait_queue_me futex_wait_queue futex_do_wait __futex_wait",
    "file-lock": "flock_lock_file_wait locks_lock_inode_wait fcntl_setlk",
    "poll": "poll_schedule_timeout.constprop.0 ep_poll do_epoll_wait",
    "network": "sk_wait_data inet_csk_accept",
    "storage": "rpc_wait_bit_killable ptlrpc_set_wait wait_on_page_bit folio_wait_bit_common",
    None: "0 wait_woken do_wait_intr rwsem_down_write_slowpath __skb_wait_for_more_packets",
}


@pytest.mark.parametrize("kind", CHANNELS)
def test_wait_channels(kind):
    assert {channels.kind_of(name.encode()) for name in CHANNELS[kind].split()} == {kind}


@pytest.mark.parametrize(
    ("file", "names"),
    [
        ("numpy.libs/libscipy_openblas64_-56d6093b.so", {"libopenblas"}),
        ("numpy.libs/libopenblas64_p-r0-0cf96a72.3.23.dev.so", {"libopenblas"}),
        ("scikit_learn.libs/libgomp-a34b3233.so.1.0.0", {"libgomp"}),
        ("lib/libmkl_rt.so.2 (deleted)", {"libmkl"}),
        ("lib/libmpi.so.40.30.4", {"libmpi"}),
        ("lib/libpmi2.so.0", {"libpmi2"}),
        ("lib/libomptarget.so", set()),
        ("libgomp.so.d/libc.so.6", set()),
    ],
)
def test_library_files(monkeypatch, file, names):
    monkeypatch.setattr(
        procfs, "read", lambda _: f"7f00-7f01 r-xp 0 fe:00 9 /usr/{file}\n".encode()
    )
    assert libraries.loaded_by(1) == (names, names == {"libmpi"})


def test_many_thread_names_come_to_a_few_rows_with_the_same_sums():
    threads = [SimpleNamespace(name=b"t%x" % n, cpu_seconds=1.0) for n in range(300)]
    rows = thread_names.shortened(thread_names.with_threads([], threads))
    assert len(rows) < 10
    assert sum(row.threads for row in rows) == sum(row.cpu_seconds for row in rows) == 300


class Process:
    def __init__(self, name):
        self.stat, self.script_line = SimpleNamespace(name=name), None


def test_like_processes_are_one_row_and_unlike_ones_are_bounded():
    tally, waits = Tally(), {Wait("timer"): 1.0}
    for name in ["sleep"] * 1000 + [f"program{n}" for n in range(1000)]:
        process, threads = Process(name), {1: SimpleNamespace(seconds=1.0, waits=waits)}
        tally.add(SimpleNamespace(process=process, threads=threads), HeldUp(0.0, waits), None)
        process.script_line = ("job.sh", 7)
        tally.retire(process)
    rows, omitted = tally.rows()
    assert (rows[0].name, rows[0].line, rows[0].processes) == ("sleep", 7, 1000)
    assert (len(rows), omitted) == (200, 801)

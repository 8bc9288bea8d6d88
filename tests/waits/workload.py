"""Programs that wait in known ways. Each writes the seconds that it measured to "truth"."""

import contextlib
import fcntl
import multiprocessing
import os
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LOCK = None


def spin(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        pass


def asleep(call, *arguments):
    """The seconds that a call took, less those on a CPU or in the queue for one."""

    def queued():
        return int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9

    began = time.monotonic() - time.thread_time() - queued()
    call(*arguments)
    return time.monotonic() - time.thread_time() - queued() - began


def keep(lock):
    global LOCK
    LOCK = lock


def take_turn(_):
    def work():
        with LOCK:
            spin(0.03)
        time.sleep(0.001)  # or the same worker would take the lock again

    return asleep(work)


def locked_pool(workers, method):
    context = multiprocessing.get_context(method)
    with context.Pool(int(workers), keep, (context.Lock(),)) as pool:
        return sum(pool.map(take_turn, range(100), 1))


def locked_threads(workers):
    keep(threading.Lock())
    return sum(ThreadPoolExecutor(int(workers)).map(take_turn, range(100)))


def idle_pool(workers):
    with multiprocessing.get_context("fork").Pool(int(workers)) as pool:
        pool.map(spin, [0.02] * int(workers), 1)
        spin(3)
    return 0


def parked_blas():
    import numpy

    matrix = numpy.ones((1200, 1200))
    matrix @ matrix
    spin(3)
    return 0


def synced_writes():
    def write():
        with open("data", "wb", buffering=0) as file:
            until = time.monotonic() + 3
            while time.monotonic() < until:
                os.pwrite(file.fileno(), bytes(1 << 18), 0)
                os.fsync(file.fileno())

    return asleep(write)


def one_of_each():
    """A thread in each kind of wait, all at once."""
    server = socket.create_server(("127.0.0.1", 0))
    client, (local, _other) = socket.create_connection(server.getsockname()), socket.socketpair()
    with open("lock", "w") as held, open("lock") as wanted:
        fcntl.flock(held, fcntl.LOCK_EX)
        client.settimeout(60)  # so that it waits in poll()
        waits = [(client.recv, 1), (local.recv, 1), (fcntl.flock, wanted, fcntl.LOCK_EX)]
        for call, *arguments in [*waits, (threading.Event().wait,)]:
            threading.Thread(target=call, args=arguments, daemon=True).start()
        return asleep(time.sleep, 2)


def periodic(period, seconds):
    """Keeps step with the clock: a timer for a quarter of each period, then a socket."""
    period, (reader, _writer) = float(period), socket.socketpair()
    began, slept = time.monotonic(), 0.0
    for cycle in range(round(float(seconds) / period)):
        slept += asleep(time.sleep, period / 4)
        reader.settimeout(max(began + (cycle + 1) * period - time.monotonic(), 1e-4))
        with contextlib.suppress(TimeoutError):
            reader.recv(1)
    return slept


if __name__ == "__main__":
    Path("truth").write_text(str(globals()[sys.argv[1]](*sys.argv[2:])))

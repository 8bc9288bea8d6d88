"""Real programs that each have one cause of idle cores, or none. Usage: causes.py NAME [SECONDS]

They run for a time, not for an amount of work, so that a crowded machine does not slow the tests.
"""

import hashlib
import multiprocessing
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

SECONDS = float(sys.argv[2]) if len(sys.argv) > 2 else 1.5


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(2000))


def digest(seconds):
    block = bytes(1 << 22)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        hashlib.sha256(block).digest()  # releases the GIL


def in_threads(work, count, seconds=SECONDS):
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(work, [seconds] * count))


def in_pool(work, pieces):
    with multiprocessing.get_context("fork").Pool(len(pieces)) as pool:
        pool.map(work, pieces, chunksize=1)


def digest_in_three_threads(seconds):
    in_threads(digest, 3, seconds)


def serial():
    spin(SECONDS)


def serial_phase():
    spin(SECONDS)
    in_pool(spin, [0.6 * SECONDS] * 2)


def featurize(item):
    item += sum(range(5000))
    item += sum(range(5000))
    item += sum(range(5000))
    item += sum(range(5000))


def serial_in_callees():
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        [featurize(item) for item in range(100)]


def gil_bound():
    in_threads(spin, 3)


def pool_of_one():
    in_pool(spin, [SECONDS])


def pinned():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    in_pool(spin, [SECONDS] * 2)


def large_pool():
    in_pool(spin, [SECONDS] * 8)


def threads_in_a_pool():
    in_pool(digest_in_three_threads, [SECONDS] * 2)


def straggler():
    in_pool(spin, [SECONDS, 0.2 * SECONDS])


def synced_writes():
    descriptor = os.open("scratch", os.O_WRONLY | os.O_CREAT | os.O_SYNC)
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        os.pwrite(descriptor, bytes(1 << 20), 0)
    print(time.process_time() / SECONDS)


def asleep():
    time.sleep(SECONDS)


def read_zeros(seconds):
    end = time.monotonic() + seconds
    with open("/dev/zero", "rb", buffering=0) as zeros:
        while time.monotonic() < end:
            zeros.read(1 << 20)


def system_calls():
    in_pool(read_zeros, [SECONDS] * 2)


def die_if_short(seconds):
    spin(seconds)
    if seconds < 0.5:
        os.mkdir("died")
        os._exit(1)


def dead_worker():
    in_pool(die_if_short, [0.4, 0.6])


def two_workers():
    in_pool(spin, [SECONDS] * 2)


def two_threads():
    in_threads(digest, 2)


if __name__ == "__main__":
    globals()[sys.argv[1]]()

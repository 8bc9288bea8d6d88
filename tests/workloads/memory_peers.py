"""Jobs for comparing memory profilers: python memory_peers.py merge|temporary|leak|stall.

Each prints the CPU time of its work, and by how much its marked line raised its peak.
"""

import hashlib
import json
import mmap
import os
import resource
import sys
import time

import numpy as np

MIB = 1 << 20
BLOCK = bytes(MIB)


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


def work(rounds):
    for _ in range(rounds):
        hashlib.sha3_256(BLOCK).digest()


def merge():
    import pandas as pd

    left = pd.DataFrame({"key": np.arange(1_000_000) % 100_000, "x": 1.0})
    right = pd.DataFrame({"key": np.arange(1_000_000) % 100_000, "y": 2.0})
    work(150)
    before = peak()
    both = left.merge(right, on="key")  # merge
    work(150)
    return {"bytes": peak() - before, "rows": len(both)}


def temporary():
    points = np.ones((2_000, 8))
    work(150)
    before = peak()
    nearest = ((points[:, None] - points[None]) ** 2).sum(axis=2).min()  # temporary
    work(150)
    return {"bytes": peak() - before, "nearest": float(nearest)}


def leak():
    before, history = peak(), []
    for _ in range(150):
        history.append(np.ones(2 * MIB // 8))  # leak
        work(3)
    return {"bytes": peak() - before}


def stall():
    """The longest that mapping a page had to sleep. Waits for a CPU are taken out."""

    def asleep():
        with open("/proc/thread-self/schedstat") as file:
            while True:
                queued = os.pread(file.fileno(), 99, 0).split()[1]
                now = time.monotonic() - time.thread_time()
                if queued == os.pread(file.fileno(), 99, 0).split()[1]:
                    return now - int(queued) / 1e9

    held, longest = bytearray(b"x") * (8192 * MIB), 0.0
    for _ in range(10):
        # A process that comes or goes is what makes a monitor count the shared pages again.
        if not (child := os.fork()):
            time.sleep(1.5)
            os._exit(0)
        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            before = asleep()
            mmap.mmap(-1, 4096).close()
            longest = max(longest, asleep() - before)
        os.waitpid(child, 0)
    return {"bytes": len(held), "longest_seconds": longest}


began = time.thread_time()
result = globals()[sys.argv[1]]()
print(json.dumps(result | {"cpu_seconds": time.thread_time() - began}))

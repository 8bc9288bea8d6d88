"""Jobs of a known shape. Work is in CPU seconds as the guest's kernel counts them."""

import multiprocessing
import os
import sys
import threading
import time

CPUS = int(os.environ.get("SLURM_CPUS_PER_TASK", 1))


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def pool(workers, pieces):
    with multiprocessing.Pool(workers) as p:
        p.map(burn, pieces, chunksize=1)


def serial(s):
    burn(s)


def healthy(s):
    pool(CPUS, [s] * CPUS)


def phase(s):
    burn(s / 2)
    pool(CPUS, [s / 2] * CPUS)


def four(s):
    pool(4, [s] * 4)


def eight(s):
    pool(8, [s] * 8)


def imbalance(s):
    pool(CPUS, [s] + [s / 4] * (CPUS - 1))


def over(s):
    pool(CPUS * 3, [s / 3] * CPUS * 3)


def cpucount(s):
    pool(os.cpu_count(), [s * CPUS / os.cpu_count()] * os.cpu_count())


def sixteen(s):
    print("affinity", sorted(os.sched_getaffinity(0)))
    pool(16, [s * len(os.sched_getaffinity(0)) / 16] * 16)


def gil(s):
    threads = [threading.Thread(target=burn, args=(s / CPUS,)) for _ in range(CPUS)]
    for t in threads:
        t.start()
    for t in threads:
        t.join()


if __name__ == "__main__":
    start = time.monotonic()
    globals()[sys.argv[1]](float(sys.argv[2]))
    t = os.times()
    print(f"TRUTH wall {time.monotonic() - start:.2f} cpu {sum(t[:4]):.2f}")

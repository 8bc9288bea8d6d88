"""Runs out of memory: python oom.py main|fast|pool|executor|survive, or hold MIB."""

import concurrent.futures
import multiprocessing
import subprocess
import sys
import time


def warm_up(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def grow(pause=0.2):
    kept = []
    while True:
        kept.append(b"x" * (20 << 20))
        time.sleep(pause)  # the guilty line


def work(n):
    warm_up(3)
    if n == 0:
        grow()
    warm_up(3)


if __name__ == "__main__":
    how = sys.argv[1]
    if how == "main":
        warm_up(5)
        grow()
    elif how == "fast":
        warm_up(8)
        block = b"x" * (2 << 30)  # the guilty line
    elif how == "pool":
        with multiprocessing.Pool(4) as pool:
            pool.map(work, range(4), chunksize=1)
    elif how == "executor":
        with concurrent.futures.ProcessPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    elif how == "survive":
        subprocess.run([sys.executable, __file__, "main"])
        warm_up(4)
    elif how == "hold":
        warm_up(2)
        block = b"x" * (int(sys.argv[2]) << 20)
        warm_up(3)
        print("survived", sys.argv[2])

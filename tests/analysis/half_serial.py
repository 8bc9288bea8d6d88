"""A fixed amount of work, of which the serial part takes half the time on two cores."""

import multiprocessing
import os
import time


def prepare(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(20_000))  # serial


def score(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(20_000))


if __name__ == "__main__":
    prepare(0.8)
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        pool.map(score, [0.2] * 8, chunksize=1)  # parallel

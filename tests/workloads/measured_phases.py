"""phases.py, which also prints the seconds and cores busy that each of its phases really had."""

import json
import multiprocessing
import os
import sys
import time

from phases import PHASE, digest, in_two_threads, spin

totals = [[0.0, 0.0] for _ in range(4)]


def clocks():
    pids = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
    return time.monotonic(), sum(time.clock_gettime((~pid << 3) | 2) for pid in pids)


def lap(phase, before):
    after = clocks()
    totals[phase][0] += after[0] - before[0]
    totals[phase][1] += after[1] - before[1]
    return after


if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool:
        mark = clocks()
        for _ in range(int(sys.argv[1])):
            spin(PHASE)  # phase 0
            mark = lap(0, mark)
            in_two_threads(digest, PHASE)  # phase 1
            mark = lap(1, mark)
            time.sleep(PHASE)  # phase 2
            mark = lap(2, mark)
            pool.map(spin, [PHASE, PHASE], chunksize=1)  # phase 3
            mark = lap(3, mark)
    print(json.dumps([[seconds, cpu / seconds] for seconds, cpu in totals]))

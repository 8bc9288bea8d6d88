"""Holds memory in one of several ways: python holds.py steady|spike|pool|copies|file."""

import glob
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

MIB = 1 << 20


def write_to_a_part(_):
    time.sleep(1)
    for at in range(0, 50 * MIB, 4096):
        shared[at] = 1
    time.sleep(4)


def load_a_copy(number):
    time.sleep(4 + 3 * number)
    copy = b"x" * (100 * MIB)
    time.sleep(12)
    return len(copy)


# Under emulation the logger can take longer to start than these jobs take.
while not glob.glob(f"{os.environ['HPCPROF_RUN']}/nodes/*/state.json"):
    time.sleep(0.5)
how = sys.argv[1]
if how == "steady":
    held = b"x" * (300 * MIB)
    time.sleep(4)
elif how == "spike":
    time.sleep(3)
    size = len(b"x" * (400 * MIB))
    time.sleep(3)
elif how == "file":
    with open("/tmp/large", "wb") as file:
        for _ in range(60):
            file.write(bytes(10 * MIB))
            os.fsync(file.fileno())
    with open("/tmp/large", "rb") as file:
        while file.read(MIB):
            pass
else:
    shared = bytearray(b"x") * (300 * MIB if how == "pool" else 0)
    with ProcessPoolExecutor(4) as pool:
        list(pool.map(write_to_a_part if how == "pool" else load_a_copy, range(4)))

"""Takes memory in known ways: python memory_shapes.py SHAPE. A comment names each line."""

import mmap
import multiprocessing
import resource
import sys
import time

MIB = 1 << 20


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))


def spike():
    burn(0.3)
    data = b"x" * (200 * MIB)  # load
    for _ in range(3):
        time.sleep(0.3)
        len(b"y" * (300 * MIB))  # spike
    with open("large", "wb+") as file:
        file.truncate(100 * MIB)
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
            pages.find(b"z")  # file
            burn(0.3)
    return data


def work(_):
    burn(0.2)
    shared.find(b"z")  # share
    for at in range(0, 100 * MIB, 4096):
        shared[at] = 1  # copy
    burn(0.1)
    together.wait()


def pool():
    global shared, together
    context = multiprocessing.get_context("fork")
    shared, together = bytearray(b"x") * (400 * MIB), context.Barrier(2)  # parent
    with context.Pool(2) as workers:
        workers.map(work, range(2), 1)
        time.sleep(1)


def leak(steps=150, keeps=True):
    frames = []
    for _ in range(steps):
        frames.append(b"x" * (2 * MIB))  # leak
        burn(0.012)
        if not keeps:
            frames.clear()


def mended():
    leak(steps=50, keeps=False)


def limited():
    resource.setrlimit(resource.RLIMIT_AS, (300 * MIB, 300 * MIB))
    leak(1000)


def huge():
    burn(0.6)
    return bytearray(1 << 50)  # huge


globals()[sys.argv[1]]()

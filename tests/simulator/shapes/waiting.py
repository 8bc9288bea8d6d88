"""The workers exist, and sleep."""

from hpcprof.record import wait_files as waits
from tests.simulator import acts
from tests.simulator.acts import Act, asleep, compiled
from tests.simulator.job import Job, in_step, until_done
from tests.simulator.shapes.catalogue import shape
from tests.simulator.shapes.programs import ALL_CPUS

_CHECKSUMS = """
import os
from glob import glob
from multiprocessing import Pool


def brightness(path):
    with open(path, "rb") as file:
        pixels = file.read()
    return sum(pixels) / len(pixels)


paths = glob("/nfs/tiles/" + PART + "/*.raw")
"""


def _reading(source, *callers):
    lines = source.at(*callers, "file.read")
    return asleep(waits.STORAGE, lines=lines, read_bytes=3e6, switches=150.0)


@shape("io-wait")
def pool_waits_for_storage(cores, nodes):
    job = Job(cores, nodes)
    text = f"with Pool({ALL_CPUS}) as pool:\n    print(pool.map(brightness, paths))\n"
    parent, source = job.python("tiles.py", _CHECKSUMS + text)
    seconds = {_reading(source): 220, Act(lines=source.at("sum(pixels)")): 80}
    mapping = acts.IN_POOL_MAP.at(source.at("pool.map"))
    job.run(until_done(job.pool(parent, cores).main.does(seconds), parent.main.waits(mapping)))
    return job.blaming(source.at("file.read"))


@shape("io-wait")
def pool_waits_briefly_for_many_files(cores, nodes):
    job = Job(cores, nodes)
    text = f"with Pool({ALL_CPUS}) as pool:\n    print(pool.map(brightness, paths))\n"
    parent, source = job.python("tiles.py", _CHECKSUMS + text)
    opening = Act(lines=source.at("file.read"), kernel=0.9, read_bytes=1e7)
    seconds = {_reading(source): 30, opening: 270}
    mapping = acts.IN_POOL_MAP.at(source.at("pool.map"))
    job.run(until_done(job.pool(parent, cores).main.does(seconds), parent.main.waits(mapping)))
    return job.blaming(source.at("file.read"))


@shape("io-wait")
def process_waits_for_storage(cores, nodes):
    job = Job(cores, nodes)
    text = _CHECKSUMS.replace("from multiprocessing import Pool\n", "")
    program, source = job.python(
        "tiles.py", text + "for path in paths:\n    print(brightness(path))\n"
    )
    summing = Act(lines=source.at("print(", "sum(pixels)"))
    job.run(until_done(program.main.does({_reading(source, "print("): 255, summing: 45})))
    return job.blaming(source.at("file.read"))


@shape("stalled")
def long_sleep(cores, nodes):
    job = Job(cores, nodes)
    parent, source = job.python(
        "relay.py",
        f"""
        import os
        import time
        from multiprocessing import Pool


        def reduce(frame):
            return calibrate(frame).mean()


        while not os.path.exists("ready/" + PART):
            time.sleep(10)
        with Pool({ALL_CPUS}) as pool:
            print(pool.map(reduce, read_frames()))
        """,
    )
    sleeping = asleep(waits.TIMER, lines=source.at("time.sleep"), switches=0.1)
    reducing = job.pool(parent, cores).main.does({Act(lines=source.at("calibrate")): 100})
    job.run(
        until_done(parent.main.does({sleeping: 200})),
        until_done(reducing, parent.main.waits(acts.IN_POOL_MAP.at(source.at("pool.map")))),
    )
    return job.blaming(sleeping.lines)


@shape("stalled")
def sleep_between_calls_to_the_kernel(cores, nodes):
    job = Job(cores, nodes)
    program, source = job.python(
        "sample.py",
        """
        import os
        import time

        for reading in sensor(PART):
            show(bytearray(reading))
            time.sleep(0.04)
        """,
    )
    sleeping = asleep(waits.TIMER, lines=source.at("time.sleep"), switches=25.0)
    touching = Act(lines=source.at("bytearray"), kernel=0.85)
    job.run(until_done(program.main.does({sleeping: 225, touching: 75})))
    return job.blaming(sleeping.lines)


@shape("stalled")
def child_blocked_on_a_full_pipe(cores, nodes):
    job = Job(cores, nodes)
    job.state = "TIMEOUT"
    parent, source = job.python(
        "call.py",
        """
        import os
        import subprocess

        command = ["bcftools", "view", "calls." + PART + ".bcf"]
        child = subprocess.Popen(command, stdout=subprocess.PIPE)
        child.wait()
        variants = child.stdout.read()
        """,
    )
    child = job.child(parent, "bcftools view calls.{rank}.bcf")
    waiting = asleep(
        waits.CHILD,
        *("subprocess.py:1259 Popen.wait", "subprocess.py:2004 Popen._try_wait"),
        lines=source.at("child.wait"),
        idle=True,
        switches=0.0,
    )
    viewing = compiled("/usr/bin/bcftools", "vcf_format", read_bytes=1e6, write_bytes=2e5)
    blocked = asleep(waits.PIPE_WRITE, peer="python", switches=0.0)
    job.run(
        until_done(child.main.does({viewing: 0.3}), parent.main.waits(waiting)),
        until_done(child.main.does({blocked: 300}), parent.main.waits(waiting)),
    )
    return job.blaming(waiting.lines)


def pool_with_a_lock(job, text, waiting, held_seconds, free_seconds, **details):
    """The seconds are those of all the workers together."""
    parent, source = job.python("index.py", text, **details)
    waiting = waiting.at(source.at("with lock" if "with lock" in text else "LOCK_EX"))
    seconds = {
        Act(lines=source.at("merge("), exclusive=True): held_seconds / job.cores,
        Act(lines=source.at("summarize(")): free_seconds / job.cores,
    }
    job.run(
        in_step(
            job.pool(parent, job.cores).main.does(seconds, then=waiting),
            parent.main.waits(acts.IN_POOL_MAP.at(source.at("pool.map"))),
        )
    )
    return job.blaming(waiting.lines)


@shape("lock-wait")
def pool_takes_turns_at_a_lock(cores, nodes):
    text = f"""
        import os
        from multiprocessing import Lock, Pool

        lock = Lock()


        def add(article):
            terms = summarize(article)
            with lock:
                merge("index." + PART, terms)


        with Pool({ALL_CPUS}) as pool:
            pool.map(add, read_articles(), chunksize=1)
        """
    waiting = asleep(waits.LOCK, acts.SEMAPHORE, switches=20 / cores)
    return pool_with_a_lock(Job(cores, nodes), text, waiting, 300, 60)


@shape("lock-wait")
def pool_takes_turns_at_a_file_lock(cores, nodes):
    text = f"""
        import fcntl
        import os
        from multiprocessing import Pool


        def add(article):
            terms = summarize(article)
            with open("index." + PART, "r+") as index:
                fcntl.flock(index, fcntl.LOCK_EX)
                merge(index, terms)


        with Pool({ALL_CPUS}) as pool:
            pool.map(add, read_articles(), chunksize=1)
        """
    waiting = asleep(waits.FILE_LOCK, switches=20 / cores)
    return pool_with_a_lock(Job(cores, nodes), text, waiting, 300, 60)

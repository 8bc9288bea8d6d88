"""Jobs that deserve no warning."""

from hpcprof.record import wait_files as waits
from tests.simulator import acts
from tests.simulator.acts import asleep, compiled
from tests.simulator.job import Job, in_step, until_done
from tests.simulator.shapes.catalogue import shape
from tests.simulator.shapes.programs import RANK_SOLVING, SOLVING, fit, openmp, training


@shape()
def full_pool(cores, nodes):
    job = Job(cores, nodes)
    program = fit(job)
    job.run(program.load(4), program.map(296))
    return job


@shape()
def even_openmp(cores, nodes):
    job = Job(cores, nodes)
    solver = openmp(job, acts.OPENMP_SPIN, {"OMP_PROC_BIND": "close"}, threads_bound=True)
    step = solver.every_thread.does({SOLVING: 0.435, acts.OPENMP_SPIN: 0.065}, acts.OPENMP_SPIN)
    job.run(until_done(step), rounds=600)
    return job


@shape()
def even_mpi(cores, nodes):
    job = Job(cores, nodes, tasks_a_node=cores)
    ranks = job.mpi("./ocean basin.nml")
    step = ranks.main.does({RANK_SOLVING: 0.47, acts.MPI_SPIN: 0.03}, then=acts.MPI_SPIN)
    job.run(until_done(step), rounds=600)
    return job


@shape()
def three_times_the_threads_at_no_cost(cores, nodes):
    job = Job(cores, nodes)
    program, source = job.python(
        "pack.py",
        f"""
        import os
        import zlib
        from concurrent.futures import ThreadPoolExecutor


        def pack(block):
            return zlib.compress(block, 9)


        with ThreadPoolExecutor({3 * cores}) as executor:
            packed = list(executor.map(pack, read_blocks(PART)))
        """,
    )
    threads = program.threads(3 * cores, acts.IDLE_THREAD, python=True)
    packing = compiled(acts.SYSTEM_LIBRARIES + "libz.so.1", "deflate", switches=2.0)
    job.run(
        until_done(
            threads.does({packing.at(source.at("zlib.compress")): 100}),
            program.main.waits(acts.IN_THREADS_MAP.at(source.at("executor.map"))),
        )
    )
    return job


@shape()
def balanced_pipeline(cores, nodes):
    job, packers = Job(cores, nodes), max(cores // 4, 1)
    aligning, packing = f"minimap2 -t {cores - packers} -a ref.fa", f"pigz -p {packers}"
    shell, script = job.script(f"{aligning} reads.$part.fq | {packing} > out.$part.gz\n")
    [line] = script.at("minimap2")
    aligner = job.child(shell, aligning + " reads.{rank}.fq", line=line)
    packer = job.child(shell, packing, line=line)
    aligner.threads(cores - packers - 1)
    packer.threads(packers - 1)
    align = compiled("/usr/bin/minimap2", "ksw_extd2_sse41", write_bytes=4e6)
    pack = compiled(acts.SYSTEM_LIBRARIES + "libz.so.1", "deflate", read_bytes=1.2e7)
    job.run(
        in_step(
            aligner.every_thread.does({align: 300}, asleep(waits.PIPE_WRITE, peer="pigz")),
            packer.every_thread.does({pack: 285}, asleep(waits.PIPE_READ, peer="minimap2")),
        )
    )
    return job


@shape(cores=(2, 4, 8))
def busy_gpu(cores, nodes):
    job = Job(cores, nodes, gpus=1)
    _, stage = training(job, loaders=min(cores - 1, 2))
    job.run(stage(gpu=300, cpu=90))
    return job

"""The CPU time itself goes into something other than the work."""

from hpcprof.record import wait_files as waits
from hpcprof.units import GIB
from tests.simulator import acts
from tests.simulator.acts import COLLECTING, LIBPYTHON, SERIALIZING, Act, asleep, compiled
from tests.simulator.job import Job, in_step, until_done
from tests.simulator.shapes.catalogue import shape
from tests.simulator.shapes.programs import ALL_CPUS, RANK_SOLVING


@shape("spinning")
def blas_threads_beside_serial_python(cores, nodes, spun=0, neighbours=0):
    job = Job(cores, nodes)
    program, source = job.python(
        "filter.py",
        """
        import os
        import numpy as np

        state, transition = np.load("start." + PART + ".npy"), np.load("transition.npy")
        for reading in read_sensor():
            state = transition @ state
            state = correct(state, reading)
        """,
        libraries=("libopenblas",),
    )
    threads = program.threads(cores - 1)
    product, correcting = acts.BLAS_WORK.at(source.at(" @ ")), Act(lines=source.at("correct"))
    stage = in_step(
        program.main.does({product: 20, correcting: 280, acts.BLAS_SPIN.at(product.lines): spun}),
        threads.does({acts.BLAS_WORK: 20}, then=acts.BLAS_SPIN),
    )
    job.run(stage._replace(neighbours=neighbours))
    return job.blaming(product.lines, correcting.lines)


@shape("spinning")
def blas_threads_that_others_keep_waiting(cores, nodes):
    return blas_threads_beside_serial_python(cores, nodes, spun=200, neighbours=1)


@shape("spinning")
def even_ranks_mostly_communicate(cores, nodes):
    job = Job(cores, nodes, tasks_a_node=cores)
    ranks = job.mpi("./ocean pond.nml")
    step = ranks.main.does({RANK_SOLVING: 0.125, acts.MPI_SPIN: 0.375}, then=acts.MPI_SPIN)
    job.run(until_done(step), rounds=600)
    return job.blaming([ranks.line])


@shape("start-up")
def spawn_pool_each_round(cores, nodes):
    job = Job(cores, nodes)
    parent, source = job.python(
        "bootstrap.py",
        f"""
        import pandas as pd
        import multiprocessing
        import os


        def estimate(sample):
            return pd.Series(sample).median()


        if __name__ == "__main__":
            for batch in read_batches(PART):
                with multiprocessing.get_context("spawn").Pool({ALL_CPUS}) as pool:
                    print(pool.map(estimate, batch))
        """,
    )
    command = "python -c from multiprocessing.spawn import spawn_main; spawn_main(tracker_fd=5)"
    pool = job.pool(parent, cores, command=command, brief=True)
    starting, mapping = source.at("get_context"), source.at("pool.map")
    forking = Act(acts.STARTING, starting, looks_like_work=True, kernel=0.6)
    forking = forking.but(library=acts.library("multiprocessing/context.py:115 BaseContext.Pool"))
    waiting = parent.main.waits(acts.IN_POOL_MAP.at(mapping))
    job.run(
        until_done(parent.main.does({forking: 0.02 + 0.001 * cores})),
        until_done(pool.main.does(acts.importing(source.at("pandas"), 1.5)), waiting),
        until_done(pool.main.does({Act(lines=source.at("median")): 0.3}), waiting),
        rounds=160,
    )
    return job.blaming(starting, mapping, source.at("pandas"))


@shape("start-up")
def interpreter_for_each_item(cores, nodes):
    job = Job(cores, nodes)
    shell, script = job.script(
        """
        for table in tables/$part/*.csv; do
            python convert.py "$table"
        done
        """
    )
    source = job.python_source(
        "convert.py",
        """
        import pandas as pd
        import sys

        pd.read_csv(sys.argv[1]).to_parquet(sys.argv[1] + ".parquet")
        """,
    )
    line = script.at("python")
    command = "python convert.py tables/{rank}/0001.csv"
    program = job.child(shell, command, line=line[0], python=True, brief=True)
    job.run(
        until_done(program.main.does(acts.importing(source.at("pandas"), 0.65))),
        until_done(program.main.does({Act(lines=source.at("read_csv")): 0.08})),
        rounds=400,
    )
    return job.blaming(line, source.at("pandas"))


@shape("serialization")
def large_argument_for_each_task(cores, nodes):
    job = Job(cores, nodes)
    parent, source = job.python(
        "lookup.py",
        f"""
        import os
        from multiprocessing import Pool


        def neighbours(graph, vertex):
            return len(graph[vertex])


        graph = read_graph(PART)
        with Pool({ALL_CPUS}) as pool:
            degrees = pool.starmap(neighbours, [(graph, vertex) for vertex in graph], chunksize=1)
        """,
    )
    pool, feeder = job.pool(parent, cores), parent.teams[1]
    sending = (*acts.POOL_FEEDER, "multiprocessing/connection.py:202 _ConnectionBase.send")
    dumping = acts.library(*sending, "multiprocessing/reduction.py:51 ForkingPickler.dumps")
    sending += ("multiprocessing/connection.py:384 Connection._send",)
    loading = acts.library(*acts.POOL_WORKER, "multiprocessing/queues.py:367 SimpleQueue.get")
    # The shares are those measured of a dict of lists. Much of unpickling it is making objects, in
    # the functions that any code would use, and the collections that so many new objects set off.
    pickling = Act(SERIALIZING, (), dumping, (LIBPYTHON, "save"), kernel=0.3, write_bytes=6e7)
    unpickling = Act(SERIALIZING, (), loading, (LIBPYTHON, "load"), kernel=0.7, read_bytes=1e8)
    allocating = Act(SERIALIZING, (), loading, (LIBPYTHON, "_PyObject_Malloc"))
    seconds = {
        unpickling: 180,
        allocating.but(looks_like_work=True): 200,
        Act(COLLECTING, (), loading, (LIBPYTHON, "visit_decref")): 290,
        Act(lines=source.at("len(")): 10,
    }
    mapping = acts.IN_POOL_MAP.at(source.at("starmap"))
    starmap = acts.library("multiprocessing/pool.py:369 Pool.starmap")
    job.run(
        in_step(
            feeder.does({pickling: 300}, then=asleep(waits.PIPE_WRITE, *sending, peer="python")),
            parent.main.waits(mapping.but(library=(*starmap, *mapping.library[1:]))),
            pool.main.does({act: each / cores for act, each in seconds.items()}),
        )
    )
    return job.blaming(mapping.lines)


def _full_pool(job, name, function, seconds):
    """``seconds`` is a function of the source."""
    text = f"import os\nfrom multiprocessing import Pool\n\n\n{function}\n\n\n"
    text += f"with Pool({ALL_CPUS}) as pool:\n    print(pool.map(process, read_inputs(PART)))\n"
    parent, source = job.python(name, text)
    mapping, seconds = acts.IN_POOL_MAP.at(source.at("pool.map")), seconds(source)
    job.run(until_done(job.pool(parent, job.cores).main.does(seconds), parent.main.waits(mapping)))
    return job.blaming(next(iter(seconds)).lines)


@shape("garbage-collection")
def python_collects_garbage(cores, nodes):
    def seconds(source):
        building = Act(lines=source.at("Vertex("))
        collecting = building.but(kind=COLLECTING, symbol=(LIBPYTHON, "gc_collect_main"))
        return {collecting: 190, building: 90, Act(lines=source.at("diameter")): 20}

    function = """def process(edges):
    graph = [Vertex(name, [], {}) for name in edges.names]
    return diameter(graph)"""
    return _full_pool(Job(cores, nodes), "graphs.py", function, seconds)


@shape("kernel-time")
def one_byte_at_a_time(cores, nodes):
    def seconds(source):
        writing = Act(lines=source.at("os.write"), kernel=0.8, write_bytes=1e6)
        return {writing: 270, Act(lines=source.at("encode(")): 30}

    function = """def process(table):
    for byte in encode(table):
        os.write(table.descriptor, byte)"""
    return _full_pool(Job(cores, nodes), "export.py", function, seconds)


@shape("garbage-collection")
def jvm_collects_garbage(cores, nodes):
    job = Job(cores, nodes)
    shell, script = job.script("java -Xmx4g -jar assembler.jar reads.$part.fq\n")
    java = job.child(
        shell,
        "java -Xmx4g -jar assembler.jar reads.{rank}.fq",
        line=script.at("java")[0],
        rest=acts.PARKED,
        memory_bytes=4 * GIB,
    )
    workers = java.threads(cores, name="pool-1-thread-1")
    # This is how many the JVM starts.
    collectors = java.threads(min(cores, 8 + (cores - 8) * 5 // 8), name="GC Thread#0")
    for name in ("VM Thread", "C2 CompilerThre", "Signal Dispatch"):
        java.threads(1, name=name)
    jvm = "/usr/lib/jvm/java-17-openjdk-amd64/lib/server/libjvm.so"
    marking = compiled(jvm, "_ZN14G1FullGCMarker16complete_markingEv", kind=COLLECTING)
    job.run(
        until_done(workers.does({compiled("[generated code]", ""): 0.4})),
        until_done(collectors.does({marking: 0.9}), workers.waits(asleep(waits.LOCK))),
        rounds=230,
    )
    return job.blaming([java.line])

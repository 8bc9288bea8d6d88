"""The job's processes do not match what it asked for."""

from hpcprof.record import wait_files as waits
from tests.simulator import acts
from tests.simulator.acts import WORKDIR, asleep, compiled
from tests.simulator.job import Job, until_done
from tests.simulator.shapes.catalogue import ANY_WARNING, CORES, shape
from tests.simulator.shapes.programs import ALL_CPUS, RANK_SOLVING, SOLVING, fit, training


@shape("blocked-steps")
def steps_wait_for_one_another(cores, nodes):
    """Each step takes all of a node's memory, so Slurm starts one only as another ends."""
    steps = min(cores, 4)
    job, threads = Job(cores, nodes, tasks_a_node=steps), cores // steps
    job.nodes_keep_step = True
    options = f"--nodes={nodes} --ntasks={nodes} "
    job.script_line(f"for case in $(seq {steps}); do")
    line = job.script_line(f'    srun {options}./solver --case "$case" &')
    job.script_line("done\nwait")
    details = {"libraries": ("libgomp",), "cpus": range(threads)}
    if nodes > 1:
        details |= {"libraries": ("libgomp", "libmpi", "libpmix")}
        details |= {"variables": {"PMIX_RANK": "{rank}"}}
    tasks = [job.srun(f"./solver --case {n + 1}", line, options, **details) for n in range(steps)]
    for_slurm = asleep(waits.POLL, idle=True, switches=0.01)
    for turn, task in enumerate(tasks):
        task.threads(threads - 1)
        blocked = [each.launchers[0].main.waits(for_slurm) for each in tasks[turn + 1 :]]
        job.run(until_done(task.every_thread.does({SOLVING: 300 / steps}), *blocked))
    return job.blaming([line])


@shape("unused-nodes", nodes=(8,))
def pool_on_the_first_node_only(cores, nodes):
    job = Job(cores, nodes)
    program = fit(job, parent={"everywhere": False})
    program.source.text = program.source.text.replace('os.environ["SLURM_PROCID"]', '"all"')
    job.run(program.load(2), program.map(300))
    return job


@shape("unused-tasks", nodes=(1,))
def mpi_program_without_srun(cores, nodes):
    job = Job(cores, nodes, tasks_a_node=cores)
    program = job.launch("./ocean basin.nml", libraries=("libmpi", "libpmix"))
    job.run(until_done(program.main.does({RANK_SOLVING: 300})))
    return job


@shape("duplicate-tasks")
def mpi_singletons(cores, nodes):
    """With no PMI, each task takes itself for the only rank, and never waits for another."""
    job = Job(cores, nodes, tasks_a_node=cores)
    ranks = job.mpi("./ocean basin.nml", options="", libraries=("libmpi",), variables={})
    job.nodes_keep_step = False
    reading = compiled(f"{WORKDIR}/ocean", "read_grid_", read_bytes=1e8)
    job.run(until_done(ranks.main.does({reading: 2})))
    job.run(until_done(ranks.main.does({RANK_SOLVING: 300}, then=RANK_SOLVING)))
    return job


@shape("pinned")
def pool_inherits_one_cpu(cores, nodes):
    """OpenMP binds the main thread as it is loaded, and the workers are forked from that."""
    job = Job(cores, nodes)
    job.script_line("export OMP_PROC_BIND=true")
    bound = {"cpus": range(1), "libraries": ("libgomp",), "variables": {"OMP_PROC_BIND": "true"}}
    program = fit(job, parent=bound)
    job.run(program.load(2), program.map(300 / cores))
    return job


@shape("oversubscribed")
def processes_times_blas_threads(cores, nodes):
    job, workers = Job(cores, nodes), min(cores, 8)
    parent, source = job.python(
        "spectra.py",
        f"""
        import os
        from multiprocessing import Pool

        import numpy as np


        def spectrum(matrix):
            return np.linalg.eigvalsh(matrix @ matrix.T)


        with Pool(min({ALL_CPUS}, 8)) as pool:
            print(pool.map(spectrum, read_matrices(PART)))
        """,
        libraries=("libopenblas",),
    )
    pool = job.pool(parent, workers)
    threads, lines = pool.threads(cores - 1), source.at("eigvalsh")
    # Each thread spins while the one that it waits for has no CPU.
    seconds = {acts.BLAS_WORK: 100 / workers, acts.BLAS_SPIN: 200 / workers}
    in_main = {act.at(lines): each for act, each in seconds.items()}
    job.run(
        until_done(
            pool.main.does(in_main, then=acts.BLAS_SPIN.at(lines)),
            threads.does(seconds, then=acts.BLAS_SPIN),
            parent.main.waits(acts.IN_POOL_MAP.at(source.at("pool.map"))),
        )
    )
    return job


@shape("oversubscribed", nodes=(8,))
def one_node_has_twice_the_ranks(cores, nodes):
    """The host file names the first node twice."""
    job = Job(cores, nodes, tasks_a_node=cores)
    ranks = job.mpi("./ocean basin.nml", options="--mpi=pmix -O -m arbitrary -F hosts ")
    extra = job.child(ranks, ranks.command, count=cores, nodes=range(1), libraries=ranks.libraries)
    extra.parent, extra.launchers, extra.first_rank = None, ranks.launchers, cores * nodes
    extra.threads(2, ranks.teams[1].rest)
    for program in (ranks, extra):
        program.variables["SLURM_STEP_NUM_TASKS"] = str(cores * (nodes + 1))
    step = {RANK_SOLVING: 0.24, acts.MPI_SPIN: 0.01}
    loads = [program.main.does(step, then=acts.MPI_SPIN) for program in (ranks, extra)]
    job.run(until_done(*loads), rounds=600)
    return job


@shape("gpu-idle")
def gpu_starved_by_one_loader(cores, nodes):
    job = Job(cores, nodes, gpus=1)
    source, stage = training(job, loaders=1)
    job.run(stage(gpu=24, cpu=300))
    return job.blaming(source.at("num_workers"), source.at("in loader"), source.at("augment"))


@shape(ANY_WARNING, cores=CORES[2:])
def gpu_at_16_percent_beside_one_busy_core(cores, nodes):
    job = Job(cores, nodes, gpus=1)
    _, stage = training(job, loaders=0)
    job.run(stage(gpu=48, cpu=252))
    return job

"""There are too few workers, or their work is uneven."""

import numpy as np

from tests.simulator import acts
from tests.simulator.acts import SPIN, Act
from tests.simulator.job import ONE_EACH, Job, until_done
from tests.simulator.shapes.catalogue import CORES, shape
from tests.simulator.shapes.programs import RANK_SOLVING, SOLVING, fit, openmp


def _small_pool(cores, nodes, workers, **details):
    job = Job(cores, nodes)
    program = fit(job, workers, **details)
    job.run(program.load(2), program.map(300))
    return job.blaming(program.source.at("with Pool"), program.mapping.lines, program.fitting.lines)


@shape("too-few-workers", cores=CORES[1:])
def pool_of_half(cores, nodes):
    return _small_pool(cores, nodes, cores // 2)


@shape("too-few-workers", cores=CORES[2:])
def pool_of_a_quarter(cores, nodes):
    return _small_pool(cores, nodes, cores // 4)


@shape("too-few-workers")
def pool_of_one(cores, nodes):
    return _small_pool(cores, nodes, 1)


@shape("too-few-workers", cores=CORES[1:])
def half_bound_one_to_a_core(cores, nodes):
    return _small_pool(cores, nodes, cores // 2, cpus=ONE_EACH)


# Beyond 16 cores, the one that the parent spins on is too small a share to warn of.
@shape("too-few-workers", "spinning", also="spinning", cores=CORES[:3])
def polling_parent_and_few_workers(cores, nodes):
    job, workers = Job(cores, nodes), max(cores // 4, 1)
    parent, source = job.python(
        "sweep.py",
        f"""
        import os
        from multiprocessing import Pool


        def solve(setting):
            return integrate(setting, steps=10**8)


        with Pool({workers}) as pool:
            result = pool.map_async(solve, read_settings(PART))
            while not result.ready():
                pass
            print(result.get())
        """,
    )
    solving = Act(lines=source.at("integrate"))
    polling = Act(
        SPIN,
        source.at("while not"),
        acts.library(
            "multiprocessing/pool.py:756 ApplyResult.ready", "threading.py:574 Event.is_set"
        ),
        looks_like_work=True,
    )
    pool = job.pool(parent, workers)
    job.run(until_done(pool.main.does({solving: 300}), parent.main.waits(polling)))
    return job.blaming(polling.lines, source.at("with Pool"), solving.lines)


@shape("imbalance")
def pool_straggler(cores, nodes):
    job = Job(cores, nodes)
    program = fit(job)
    loads = np.where(np.arange(cores) == cores // 2, 300, 90)
    job.run(program.load(2), program.map(loads[:, None]))
    return job.blaming(program.fitting.lines, program.mapping.lines)


def _uneven_threads(cores, nodes, policy, waiting):
    job = Job(cores, nodes)
    solver = openmp(job, waiting, {"OMP_WAIT_POLICY": policy})
    # A triangular loop under a static schedule.
    loads = np.linspace(0.1, 1, cores) * 0.5
    job.run(until_done(solver.every_thread.does({SOLVING: loads}, then=waiting)), rounds=600)
    return job.blaming([solver.line])


@shape("imbalance")
def uneven_openmp_spinning(cores, nodes):
    return _uneven_threads(cores, nodes, "active", acts.OPENMP_SPIN)


@shape("imbalance")
def uneven_openmp_sleeping(cores, nodes):
    return _uneven_threads(cores, nodes, "passive", acts.PARKED.but(switches=4.0))


def _uneven_ranks(cores, nodes, loads):
    job = Job(cores, nodes, tasks_a_node=cores)
    ranks = job.mpi("./ocean basin.nml")
    step = ranks.main.does({RANK_SOLVING: loads, acts.MPI_SPIN: 0.01}, then=acts.MPI_SPIN)
    job.run(until_done(step), rounds=600)
    return job.blaming([ranks.line])


@shape("imbalance")
def uneven_ranks(cores, nodes):
    """Every fourth rank has the coast."""
    return _uneven_ranks(cores, nodes, np.where(np.arange(cores) % 4, 0.15, 0.5)[:, None])


@shape("imbalance", nodes=(8,))
def one_slow_node(cores, nodes):
    return _uneven_ranks(cores, nodes, np.where(np.arange(nodes) == 3, 0.5, 0.22)[:, None, None])

"""Programs that several shapes run."""

from typing import NamedTuple

from hpcprof.record import wait_files as waits
from hpcprof.units import GIB
from tests.simulator import acts
from tests.simulator.acts import WORKDIR, Act, Source, asleep, compiled
from tests.simulator.job import Program, in_step, until_done

ALL_CPUS = 'int(os.environ["SLURM_CPUS_PER_TASK"])'
_FIT = """
import os
from multiprocessing import Pool


def load(path):
    with open(path) as file:
        return [parse_record(line) for line in file]


def fit(record):
    best = 0.0
    for candidate in candidates(record):
        best = max(best, likelihood(record, candidate))
    return best


records = load("data/" + PART + ".txt")
with Pool(WORKERS) as pool:
    scores = pool.map(fit, records)
print(max(scores))
"""
SOLVING = compiled(f"{WORKDIR}/solver", "relax._omp_fn.0")
RANK_SOLVING = compiled(f"{WORKDIR}/ocean", "advance_")


class Fit(NamedTuple):
    """A Python program that loads its input, and then maps a function over it with a pool."""

    parent: Program
    pool: Program
    source: Source

    @property
    def loading(self):
        return Act(lines=self.source.at("records = load", "parse_record"), read_bytes=2e6)

    @property
    def fitting(self):
        return Act(lines=self.source.at("likelihood"))

    @property
    def mapping(self):
        return acts.IN_POOL_MAP.at(self.source.at("pool.map"))

    def load(self, seconds):
        return until_done(self.parent.main.does({self.loading: seconds}))

    def map(self, seconds):
        work = self.pool.main.does({self.fitting: seconds})
        return until_done(work, self.parent.main.waits(self.mapping))


def fit(job, workers=None, parent=None, **pools):
    text = _FIT.replace("WORKERS", str(workers or ALL_CPUS))
    program, source = job.python("fit.py", text, **parent or {})
    return Fit(program, job.pool(program, workers or job.cores, **pools), source)


def openmp(job, rest, variables=None, **details):
    """A compiled program with a thread for each CPU, after it has read its mesh."""
    variables = {"OMP_NUM_THREADS": str(job.cores)} | (variables or {})
    exports = "".join(f"export {name}={value}\n" for name, value in variables.items())
    shell, script = job.script(f"{exports}./solver --mesh mesh.$part.h5\n")
    solver = job.child(
        shell,
        "./solver --mesh mesh.{rank}.h5",
        line=script.at("./solver")[0],
        libraries=("libgomp",),
        variables=variables,
        **details,
    )
    solver.threads(job.cores - 1, rest)
    reading = compiled(SOLVING.symbol[0], "read_mesh", read_bytes=1e8)
    job.run(until_done(solver.main.does({reading: 0.5})))
    return solver


def training(job, loaders):
    """Returns the source, and a function that gives the stage from its seconds of each kind."""
    program, source = job.python(
        "train.py",
        f"""
        import os
        import torch
        from torch.utils.data import DataLoader, Dataset


        class Scans(Dataset):
            def __getitem__(self, index):
                return augment(decode(self.paths[index])), self.labels[index]


        model = build_model().cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        loader = DataLoader(Scans("scans/" + PART), batch_size=64, num_workers={loaders})
        for images, labels in loader:
            loss = model(images.cuda(), labels.cuda())
            loss.backward()
            optimizer.step()
            print(loss.item())
        """,
        libraries=("libgomp", "libmkl"),
        variables={"CUDA_VISIBLE_DEVICES": "0"},
        memory_bytes=4 * GIB,
    )
    program.threads(1, asleep(waits.POLL, idle=True), name="cuda-EvtHandlr")
    program.threads(1, name="pt_autograd_0")
    data = "site-packages/torch/utils/data/"
    decoding = Act(lines=source.at("augment"), read_bytes=3e7)
    # CUDA waits for the GPU on the CPU, in code that the native sampler does not know.
    cuda = compiled(acts.SYSTEM_LIBRARIES + "libcuda.so.1", "cuStreamSynchronize")
    on_gpu = cuda.but(lines=source.at("loss.item"), timed=True, gpu=1.0)
    for_batch = asleep(
        waits.PIPE_READ,
        f"{data}dataloader.py:626 _BaseDataLoaderIter.__next__",
        "multiprocessing/queues.py:98 Queue.get",
        "selectors.py:415 _PollLikeSelector.select",
        lines=source.at("in loader"),
        peer="python",
        idle=True,
    )
    if not loaders:
        decoding = decoding.at(source.at("in loader", "augment"))
        return source, lambda gpu, cpu: in_step(program.main.does({on_gpu: gpu, decoding: cpu}))
    for_index = asleep(
        waits.PIPE_READ,
        f"{data}_utils/worker.py:207 _worker_loop",
        "selectors.py:415 _PollLikeSelector.select",
        peer="python",
        idle=True,
        from_parent=True,
    )
    details = {"forked": True, "python": True, "worker": True, "libraries": program.libraries}
    workers = job.child(program, program.command, count=loaders, rest=for_index, **details)
    return source, lambda gpu, cpu: in_step(
        program.main.does({on_gpu: gpu}, then=for_batch), workers.main.does({decoding: cpu})
    )

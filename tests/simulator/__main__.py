"""Writes one shape's run folder, for `hpcprof report` to read."""

import argparse
from pathlib import Path

from tests.simulator.folder import Conditions, simulate
from tests.simulator.shapes import SHAPES


def main(args=None):
    parser = argparse.ArgumentParser(prog="python -m tests.simulator", description=__doc__)
    parser.add_argument("shape", choices=SHAPES, metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="it must not exist yet")
    parser.add_argument("--cores", type=int, default=16, help="on each node")
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--noise", type=float, default=0.0, help="a share of each load")
    parser.add_argument("--neighbours", type=float, default=0.0, help="others' threads a CPU")
    parser.add_argument("--logger-lost-at", type=float, help="a share of the job, on the last node")
    parser.add_argument("--sampling-refused", action="store_true")
    parser.add_argument("--interval", type=float, default=Conditions().interval)
    given = parser.parse_args(args)
    shape = SHAPES[given.shape]
    if given.folder.exists():
        parser.error(f"{given.folder} exists; name a new folder")
    if (given.cores, given.nodes) < min(shape.sizes) or given.nodes < min(
        n for _, n in shape.sizes
    ):
        cores, nodes = min(shape.sizes)
        parser.error(f"{given.shape} needs at least --cores {cores} and --nodes {nodes}")
    job = shape.build(given.cores, given.nodes)
    conditions = Conditions(**{name: getattr(given, name) for name in Conditions._fields})
    truth = simulate(job, given.folder, conditions)
    print("First warning:", " or ".join(shape.first) or "none")
    print("At:", " or ".join(f"{at.file}:{at.line}" for at in job.culprits) or "any line")
    for part, seconds in truth.core_seconds.items():
        print(f"{part:12}{seconds:12.1f} core-seconds")


if __name__ == "__main__":
    main()

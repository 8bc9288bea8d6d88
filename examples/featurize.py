"""A typical first job on a cluster: the heavy step was made parallel, and the step before it not.

hpcprof run -c 2 examples/featurize.py
hpcprof run -c 2 examples/featurize.py --fixed
"""

import os
import random
import sys
from multiprocessing import Pool

MOLECULES = 2_400


def featurize(seed):
    generator = random.Random(seed)
    return sorted(generator.random() for _ in range(9_000))[::300]


def score(features):
    return sum(a * b for _ in range(45) for a in features for b in features)


def main():
    cpus = int(os.environ.get("SLURM_CPUS_PER_TASK", "2"))
    with Pool(cpus) as pool:
        if "--fixed" in sys.argv:
            features = pool.map(featurize, range(MOLECULES), chunksize=20)
        else:
            features = [featurize(molecule) for molecule in range(MOLECULES)]
        scores = pool.map(score, features, chunksize=20)
    print(f"best of {len(scores)} molecules: {max(scores):.1f}")


if __name__ == "__main__":
    main()

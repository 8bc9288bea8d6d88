# True cause: Python's automatic cycle collector rescans the growing tree again and again; the tree
# has no cycles.
import time
from concurrent.futures import ProcessPoolExecutor


def simulate(seed):
    total = 0
    while time.process_time() < 9.5:
        people = [[[seed], [], [[]], [[]]] for _ in range(200_000)]
        total += len(people)
        del people
    return total


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as executor:
        print(sum(executor.map(simulate, [1, 2])))

"""Loops whose lines are hard to sample. Each prints the seconds that its lines really took.

A line that ends in a comment such as `# numpy: 0` is that entry of the printed list.
Usage: timed_lines.py NAME SECONDS [SIZE]
"""

import json
import os
import sys
import time
import zlib

clock = time.perf_counter


def short(end, size):
    """Python, and then a call that lets go of the GIL."""
    data, spent = bytes(6000), [0.0, 0.0]
    while (began := clock()) < end:
        [k * k % 255 for k in range(size)]  # short: 0
        middle = clock()
        zlib.compress(data)  # short: 1
        spent[1] += clock() - middle
        spent[0] += middle - began
    return spent


def forking(end, size):
    spent = [0.0]
    while (began := clock()) < end:
        sum(range(size))  # forking: 0
        spent[0] += clock() - began
        os.waitpid(os.fork() or os._exit(0), 0)
    return spent


def operator(end, size):
    """`in` holds the GIL for as long as it takes."""
    numbers, spent = list(range(size)), [0.0, 0.0]
    while (began := clock()) < end:
        _ = -1 in numbers  # operator: 0
        middle = clock()
        time.sleep(0.003)  # operator: 1
        spent[1] += clock() - middle
        spent[0] += middle - began
    return spent


def numpy(end, size):
    import numpy as np

    values, spent = np.linspace(1, 2, size), [0.0, 0.0, 0.0]
    while (began := clock()) < end:
        np.mean(values) + np.std(values)  # numpy: 0
        first = clock()
        np.sqrt(np.exp(values))  # numpy: 1
        second = clock()
        sum(range(size))  # numpy: 2
        spent[2] += clock() - second
        spent[1] += second - first
        spent[0] += first - began
    return spent


class Images:
    def __init__(self, size):
        self.size, self.data, self.spent = size, zlib.compress(os.urandom(50) * size), [0.0, 0.0]

    def __len__(self):
        return 1 << 20

    def __getitem__(self, index):
        began = clock()
        pixels = zlib.decompress(self.data)  # dataset: 0
        middle = clock()
        total = sum([pixel * 3 for pixel in pixels[: self.size]])  # dataset: 1
        self.spent[1] += clock() - middle
        self.spent[0] += middle - began
        return total


def dataset(end, size):
    """Through PyTorch's DataLoader where that is installed."""
    batches = images = Images(size)
    try:
        from torch.utils.data import DataLoader

        batches = DataLoader(images, batch_size=8)
    except ImportError:
        pass
    end = clock() + float(sys.argv[2])
    for _ in batches:
        if clock() > end:
            break
    return images.spent


if __name__ == "__main__":
    loop, seconds, size = globals()[sys.argv[1]], float(sys.argv[2]), int(sys.argv[3])
    print(json.dumps(loop(clock() + seconds, size)))

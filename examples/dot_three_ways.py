"""One matrix product three ways: a Python loop, numpy.dot, and BLAS called directly.

    hpcprof run --profiler cprofile examples/dot_three_ways.py [SECONDS_EACH]

Needs scipy. docs/profilers.md says what each profiler makes of it.
"""

import sys
import time

import numpy as np
from scipy.linalg import blas

SIZE = 128


def python_loop(a, b):
    product = [[0.0] * SIZE for _ in range(SIZE)]
    for i in range(SIZE):
        for j in range(SIZE):
            for k in range(SIZE):
                product[i][j] += a[i][k] * b[k][j]
    return product


def numpy_dot(a, b):
    return np.dot(a, b)


def blas_dgemm(a, b):
    return blas.dgemm(1.0, a, b)


def repeat(multiply, a, b, seconds):
    began, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() < began + seconds:
        product = multiply(a, b)
        calls += 1
    rate = 2 * SIZE**3 * calls / (time.perf_counter() - began)
    print(f"{multiply.__name__:12} {calls:7,} calls {rate / 1e9:8.3f} GFLOP/s")
    return product


def main():
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 2.0
    # In Fortran's order, or dgemm would copy them for every call.
    a, b = map(np.asfortranarray, np.random.default_rng(0).random((2, SIZE, SIZE)))
    expected = repeat(python_loop, a.tolist(), b.tolist(), seconds)
    assert np.allclose(repeat(numpy_dot, a, b, seconds), expected)
    assert np.allclose(repeat(blas_dgemm, a, b, seconds), expected)


if __name__ == "__main__":
    main()

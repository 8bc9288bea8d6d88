# True cause: OpenBLAS's second thread spins between small solves, while the main thread runs the
# Python model.
import math
import time

import numpy as np
from scipy import linalg

rng = np.random.default_rng(1)
ensemble = rng.normal(size=(160, 160))
factor = linalg.cho_factor(ensemble @ ensemble.T + 160 * np.eye(160))
state = 0.1
while time.thread_time() < 10:
    for hour in range(60_000):
        state += 0.01 * (math.cos(hour) - state)
    gain = linalg.cho_solve(factor, ensemble + state)
print(gain.trace())

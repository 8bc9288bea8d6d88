# Healthy: one pool; each worker integrates with SciPy, then takes the database's lock only to store
# a row.
import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import sqlite3
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

from scipy.integrate import solve_ivp


def orbit(mu):
    state, end = [2.0, 0.0], time.process_time() + 0.35
    while time.process_time() < end:
        state = solve_ivp(
            lambda t, y: [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]], (0, 10), state, rtol=1e-7
        ).y[:, -1]
    with closing(sqlite3.connect("orbits.db", timeout=60)) as db, db:
        db.execute("PRAGMA synchronous=OFF")
        db.execute("INSERT INTO orbits VALUES (?, ?)", (mu, float(state[0])))


if __name__ == "__main__":
    with closing(sqlite3.connect("orbits.db")) as db:
        db.execute("CREATE TABLE IF NOT EXISTS orbits (mu, x)")
    with ProcessPoolExecutor(2) as executor:
        list(executor.map(orbit, [0.5 + k / 20 for k in range(56)]))

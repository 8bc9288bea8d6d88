# True cause: each worker computes inside its write transaction, so the other waits for the
# database's lock.
import math
import sqlite3
import time
from concurrent.futures import ProcessPoolExecutor


def likelihood(theta):
    total, end = 0.0, time.process_time() + 0.4
    while time.process_time() < end:
        total += sum(math.log1p(theta * i) for i in range(20_000))
    return total


def evaluate(theta):
    db = sqlite3.connect("fits.db", timeout=170, isolation_level=None)
    db.execute("PRAGMA synchronous=OFF")
    db.execute("BEGIN IMMEDIATE")
    db.execute("INSERT INTO fits VALUES (?, ?)", (theta, likelihood(theta)))
    db.execute("COMMIT")
    db.close()


if __name__ == "__main__":
    db = sqlite3.connect("fits.db")
    db.execute("CREATE TABLE IF NOT EXISTS fits (theta, value)")
    db.close()
    with ProcessPoolExecutor(2) as executor:
        list(executor.map(evaluate, [k / 10 for k in range(1, 25)]))

# True cause: each task sends a long list of objects to a worker and back; pickling costs far more
# than the work.
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass


@dataclass
class Hit:
    layer: int
    x: float
    y: float


def outer_layers(hits):
    return [hit for hit in hits if hit.layer > 0]


if __name__ == "__main__":
    events = [[Hit(i % 12, i * 0.5, e * 0.25) for i in range(4000)] for e in range(40)]
    kept, start = 0, time.monotonic()
    with ProcessPoolExecutor(2) as executor:
        while time.monotonic() - start < 9.5:
            for hits in executor.map(outer_layers, events):
                kept += len(hits)
    print(kept)

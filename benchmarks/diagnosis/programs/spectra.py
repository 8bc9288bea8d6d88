# True cause: the parent decodes each record in pure Python, too slowly to keep its pool busy.
import time
from concurrent.futures import ProcessPoolExecutor


def decode(scan):
    value, peaks = scan + 1, []
    for _ in range(400):
        for _ in range(1000):
            value = (value * 1103515245 + 12345) & 0x7FFFFFFF
        peaks.append(value % 2000)
    return peaks


def match(peaks):
    return sum(abs(a - b) < 3 for a in peaks for b in peaks[:80])


if __name__ == "__main__":
    futures = []
    with ProcessPoolExecutor(2) as executor:
        while time.process_time() < 9.5:
            peaks = decode(len(futures))
            futures.append(executor.submit(match, peaks))
    print(sum(future.result() for future in futures))

# True cause: the threads compare strings in pure Python (difflib), so the GIL lets only one run at
# a time.
import difflib
import random
import time
from concurrent.futures import ThreadPoolExecutor


def similarity(seed):
    rng = random.Random(seed)
    first, second = ("".join(rng.choices("ACDEFGHIKLMNPQRSTVWY", k=900)) for _ in range(2))
    return difflib.SequenceMatcher(None, first, second, autojunk=False).ratio()


with ThreadPoolExecutor(max_workers=2) as executor:
    while time.process_time() < 10:
        best = max(executor.map(similarity, range(20)))
print(best)

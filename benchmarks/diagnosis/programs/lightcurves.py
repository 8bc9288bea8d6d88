# True cause: each fit is awaited in the loop that submits it, so the pool never has more than one
# task.
import asyncio
import math
import time
from concurrent.futures import ProcessPoolExecutor


def periodogram(star):
    power, end = 0.0, time.process_time() + 0.3
    while time.process_time() < end:
        power = max(power, sum(math.sin(star * t) for t in range(20_000)))
    return power


async def main():
    loop = asyncio.get_running_loop()
    powers = []
    with ProcessPoolExecutor(max_workers=2) as executor:
        for star in range(32):
            powers.append(await loop.run_in_executor(executor, periodogram, star))
    print(max(powers))


if __name__ == "__main__":
    asyncio.run(main())

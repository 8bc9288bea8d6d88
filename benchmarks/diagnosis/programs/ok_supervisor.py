# Healthy: an asyncio parent sleeps, polls gently and waits on a semaphore, while two children
# always work.
import asyncio


async def one(ligand, slots):
    async with slots:
        child = await asyncio.create_subprocess_exec(
            "perl", "dock.pl", str(ligand), "1.25", stdout=asyncio.subprocess.PIPE
        )
        return (await child.communicate())[0]


async def main():
    slots = asyncio.Semaphore(2)
    tasks = [asyncio.create_task(one(ligand, slots)) for ligand in range(16)]
    while not all(task.done() for task in tasks):
        await asyncio.sleep(0.05)
    print(b"".join(task.result() for task in tasks).decode())


asyncio.run(main())

# True cause: the driver polls its child in a loop that never sleeps, and so burns a core.
import subprocess

for ligand in range(3):
    with open(f"pose{ligand}.txt", "w") as out:
        child = subprocess.Popen(["perl", "dock.pl", str(ligand), "3.2"], stdout=out)
        while child.poll() is None:
            continue
    print(ligand, child.returncode)

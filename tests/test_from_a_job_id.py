"""The guide from end to end, on a real Slurm and as a user with no privileges."""

import json
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import ROOT, unavailable, wait_until, write

SCRIPT = """
#!/bin/bash
#SBATCH -p wide
#SBATCH -c 8    # to be safe
#SBATCH --mem=16G
#SBATCH --time=4:00:00
python fit.py
"""
# The first job goes on until it has been attached to.
FIT = """
import os, time
while time.process_time() < 3 or os.path.exists("go-on"):
    sum(range(100_000))
"""


class User:
    """Root becomes nobody, with a home and a venv that borrows this checkout and its packages."""

    def __init__(self, home):
        self.home, self._identity = home, {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
        path = f"{home}/env/bin:{os.defpath}:{Path(shutil.which('sbatch')).parent}"
        self._environ = {"HOME": str(home), "PATH": path, "SLURM_CONF": os.environ["SLURM_CONF"]}

    def install(self):
        # This Python may be in root's home, and then the system's has to stand in for it.
        name = f"python{sys.version_info[0]}.{sys.version_info[1]}"
        pythons = (os.path.realpath(sys.executable), f"/usr/bin/{name}")
        if not any(
            self._try(f"{each} -m venv --without-pip env").returncode == 0 for each in pythons
        ):
            unavailable(f"there is no {name} that another user can run")
        packages = [path for path in sys.path if path.endswith("-packages")]
        if self._try(f"ls {' '.join(packages)}").returncode:
            unavailable("another user cannot read the installed packages")
        site = self.home / "env/lib" / name / "site-packages"
        shutil.copytree(ROOT / "hpcprof", site / "hpcprof")
        shutil.copytree(ROOT / "slurm_templates", site / "hpcprof/slurm_templates")
        write(site / "borrowed.pth", "\n".join(packages))
        write(self.home / "env/bin/hpcprof", '#!/bin/sh\nexec python -m hpcprof "$@"').chmod(0o755)

    def _try(self, command, folder=".", text=None):
        return subprocess.run(
            ["/bin/sh", "-c", command],
            cwd=self.home / folder,
            env=self._environ,
            input=text or "",
            capture_output=True,
            text=True,
            **self._identity,
        )

    def run(self, command, folder=".", text=None):
        done = self._try(command, folder, text)
        assert done.returncode == 0, f"{command}: {done.stderr}"
        return done.stdout

    def json(self, command):
        return json.loads(self.run(f"{command} --format json"))


@pytest.fixture
def user(slurm, cluster_folder):
    cluster_folder.chmod(0o755)
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        user = User(Path(home))
        user.install()
        yield user
        slurm.cancel_all()


@pytest.mark.timeout(300)
def test_a_wasteful_job_is_reported_attached_to_recorded_tuned_and_compared(user, slurm):
    def submit(command):
        return re.fullmatch(r"Submitted batch job (\d+)\n", user.run(command, "fit"))[1]

    assert user.run("id -u") != "0\n"
    user.run("mkdir fit; touch fit/go-on; cat >fit/job.sbatch", text=SCRIPT.lstrip())
    user.run("cat >fit/fit.py", text=FIT.lstrip())
    plain = submit("sbatch job.sbatch")
    wait_until(lambda: slurm.call("squeue", "-hj", plain, "-o", "%T") == "RUNNING")

    running = user.json(f"hpcprof report {plain}")["job"]
    assert (running["state"], running["recorded"]) == ("RUNNING", False)
    window = user.json(f"hpcprof attach {plain} --for 3")
    cause = window["findings"][0]
    assert (cause["id"], Path(cause["file"]).name) == ("serial", "fit.py")
    assert window["recommendation"]["directives"] == []
    user.run("rm fit/go-on")
    slurm.wait()

    ended = user.json(f"hpcprof report fit/slurm-{plain}.out")
    assert (ended["job"]["state"], ended["job"]["recorded"]) == ("COMPLETED", False)
    assert ended["cpu"]["efficiency"] < 0.2
    recorded = submit(ended["job"]["record_command"])
    slurm.wait()
    report = user.json(f"hpcprof report {recorded}")
    assert (report["job"]["recorded"], report["findings"][0]["id"]) == (True, "serial")
    assert user.run(f"cat fit/slurm-{recorded}.out").startswith("hpcprof: CPU efficiency")

    assert "\n+#SBATCH -c 1    # to be safe\n" in user.run("hpcprof tune job.sbatch --write", "fit")
    tuned = submit("hpcprof sbatch job.sbatch")
    slurm.wait()

    listed = user.json("hpcprof list job")["jobs"]
    assert [(job["id"], job["cpus"]) for job in listed] == [(tuned, 1), (recorded, 8), (plain, 8)]
    comparison = user.json("hpcprof compare")
    assert (comparison["before"]["label"], comparison["after"]["label"]) == (recorded, tuned)
    cost = next(each for each in comparison["changes"] if each["metric"] == "core_hours")
    assert cost["better"]
    assert "fewer core-hours, going from 8 to 1 CPUs" in comparison["verdict"]
    assert "\n-#SBATCH -c 8    # to be safe\n" in comparison["source_changes"][0]["diff"]

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import TESTS, Cluster, unavailable

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test works in an empty folder, with no config and no surrounding job."""
    for name in list(os.environ):
        if name.startswith(("SLURM", "SBATCH_", "SRUN_", "HPCPROF_")):
            monkeypatch.delenv(name)
    # With no configuration, Slurm's commands would look for a cluster on the network.
    monkeypatch.setenv("SLURM_CONF", os.devnull)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    monkeypatch.setenv("HPCPROF_DEBUG", "1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def cluster_folder():
    if not shutil.which("slurmctld", path=os.environ["PATH"] + ":/usr/sbin"):
        unavailable("Slurm is not installed; `sudo tests/local-slurm install` installs it")
    # Socket paths are limited to about 100 bytes, which pytest's own folders can exceed.
    folder = Path(tempfile.mkdtemp(prefix="slurm", dir="/tmp"))
    subprocess.run([TESTS / "local-slurm", "start", folder], check=True)
    yield folder
    subprocess.run([TESTS / "local-slurm", "stop", folder], check=True)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def slurm(isolated, cluster_folder, monkeypatch):
    """A real three-node Slurm, which sbatch and friends reach for the length of the test."""
    monkeypatch.setenv("SLURM_CONF", str(cluster_folder / "slurm.conf"))
    cluster = Cluster()
    yield cluster
    cluster.cancel_all()

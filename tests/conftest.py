import contextlib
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


@pytest.fixture(scope="session", autouse=True)
def own_state(tmp_path_factory):
    """Jobs that several tests share must not be listed among the developer's own."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in an empty folder, with no config and no surrounding job."""
    for name in list(os.environ):
        if name.startswith(("SLURM", "SBATCH_", "SRUN_", "HPCPROF_")):
            monkeypatch.delenv(name)
    # With no configuration, Slurm's commands would look for a cluster on the network.
    monkeypatch.setenv("SLURM_CONF", os.devnull)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("HPCPROF_DEBUG", "1")
    monkeypatch.chdir(tmp_path)


@contextlib.contextmanager
def local_slurm(**settings):
    if not shutil.which("slurmctld", path=os.environ["PATH"] + ":/usr/sbin"):
        unavailable("Slurm is not installed; `sudo tests/local-slurm install` installs it")
    # Socket paths are limited to about 100 bytes, which pytest's own folders can exceed.
    folder = Path(tempfile.mkdtemp(prefix="slurm", dir="/tmp"))
    environ = os.environ | {f"LOCAL_SLURM_{name}": value for name, value in settings.items()}
    subprocess.run([TESTS / "local-slurm", "start", folder], check=True, env=environ)
    yield folder
    subprocess.run([TESTS / "local-slurm", "stop", folder], check=True)
    shutil.rmtree(folder, ignore_errors=True)


def use_cluster(folder, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    cluster = Cluster()
    yield cluster
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    cluster.cancel_all()


@pytest.fixture(scope="session")
def cluster_folder():
    with local_slurm() as folder:
        yield folder


@pytest.fixture
def slurm(isolated, cluster_folder, monkeypatch):
    """A real three-node Slurm, which sbatch and friends reach for the length of the test."""
    yield from use_cluster(cluster_folder, monkeypatch)


@pytest.fixture(scope="module")
def gpu_cluster_folder():
    # Too few ports for two steps.
    with local_slurm(GPUS="1", EXTRA="MpiParams=ports=12000-12002") as folder:
        yield folder


@pytest.fixture
def gpu_slurm(isolated, gpu_cluster_folder, monkeypatch):
    """Another, whose "wide" nodes have four pretend GPUs and two threads a core."""
    yield from use_cluster(gpu_cluster_folder, monkeypatch)


@pytest.fixture
def pgid_slurm(isolated, monkeypatch):
    """Another, which knows a job's processes only by their process group."""
    with local_slurm(ACCOUNTING="0", EXTRA="ProctrackType=proctrack/pgid") as folder:
        yield from use_cluster(folder, monkeypatch)

import os

import pytest


@pytest.fixture(autouse=True)
def no_cluster(isolated, monkeypatch):
    """Without the ``slurm`` fixture, sbatch fails at once and does not look for a controller."""
    monkeypatch.setenv("SLURM_CONF", os.devnull)
    monkeypatch.setenv("HPCPROF_SITE_CONFIG", os.devnull)
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)

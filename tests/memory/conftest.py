import sys
from functools import cache

import pytest

from tests.memory.helpers import SHAPES
from tests.support import hpcprof


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """The run folder of a script that runs one shape. Each runs once."""

    @cache
    def record(shape, redirect=""):
        folder = tmp_path_factory.mktemp(shape)
        (folder / "job.sh").write_text(f"sleep 0.1\n{sys.executable} {SHAPES} {shape} {redirect}\n")
        hpcprof("run", "-q", "--", "bash", "job.sh", cwd=folder, status=None)
        (run,) = (folder / "hpcprof-results").iterdir()
        return run

    return record

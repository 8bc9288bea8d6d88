import os
import sys

import pytest


@pytest.fixture(autouse=True)
def this_python(monkeypatch, tmp_path):
    """Kernels and scripts run under the tests' Python, and leave nothing in the home folder."""
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"])
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "PARALLEL_HOME"):
        monkeypatch.setenv(name, str(tmp_path / ".home"))

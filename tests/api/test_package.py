"""What `import hpcprof` gives, and what it costs."""

import subprocess
import sys

import pytest

import hpcprof

IMPORTED_BY = """
import sys
before = set(sys.modules)
{}
print(*sorted(set(sys.modules) - before))
"""


def imported_by(code):
    program = IMPORTED_BY.format(code)
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_importing_the_package_imports_nothing_else():
    assert imported_by("import hpcprof") == {"hpcprof"}


def test_a_region_outside_a_job_imports_next_to_nothing():
    modules = imported_by("import hpcprof\nwith hpcprof.region('x'): hpcprof.region('y')(abs)")
    assert modules <= {"__future__", "hpcprof", "hpcprof.api", "hpcprof.api.regions"}


def test_a_monitor_starts_no_numerical_library_s_threads():
    assert "numpy" not in imported_by("import hpcprof\nwith hpcprof.monitor() as m: pass\nstr(m)")


def test_every_public_name_is_there_and_documented():
    assert all(getattr(hpcprof, name).__doc__ for name in hpcprof.__all__)
    with pytest.raises(AttributeError):
        hpcprof.moniter  # noqa: B018

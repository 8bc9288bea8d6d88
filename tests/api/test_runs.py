"""Regions and load(), on really recorded jobs."""

import pickle
import sys

import pytest

import hpcprof as api
from tests.support import hpcprof, report_json, write

JOB = """
    import time
    import hpcprof

    @hpcprof.region("compute")
    def compute():
        end = time.process_time() + 0.2
        while time.process_time() < end: pass

    try:
        with hpcprof.region("wait"):
            time.sleep(0.4)
            raise KeyError
    except KeyError:
        pass
    start = time.monotonic()
    compute(), compute()
    print(time.monotonic() - start)
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The results folder, and the wall time that the job measured for its compute region."""
    folder = tmp_path_factory.mktemp("job")
    done = hpcprof("run", "-c", "1", write(folder / "job.py", JOB), cwd=folder)
    return folder / "hpcprof-results", float(done.stdout)


def test_each_region_has_its_own_time_and_efficiency(recorded):
    results, seconds = recorded
    regions = api.load(results).regions.set_index("name")
    assert regions["count"].to_dict() == {"compute": 2, "wait": 1}
    assert regions.seconds["compute"] == pytest.approx(seconds, rel=0.1)
    assert regions.efficiency["compute"] * seconds == pytest.approx(0.4, rel=0.2)
    assert regions.seconds["wait"] >= 0.39 and regions.efficiency["wait"] < 0.1


@pytest.mark.parametrize("format", ["text", "markdown", "html", "json"])
def test_regions_are_in_every_report(recorded, format):
    report = hpcprof("report", recorded[0], "--format", format).stdout.lower()
    assert "wait" in report.partition("regions")[2]


def test_regions_are_exact_in_workers_that_are_killed_and_need_nothing_on_pythonpath():
    job = """
        import multiprocessing, os, time, hpcprof
        def work(_):
            for _ in range(5000):
                with hpcprof.region("brief\\né"): pass
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, range(4))
        print(os.environ.get("PYTHONPATH"), len(os.listdir("/proc/self/task")), flush=True)
        with hpcprof.region("last"):
            time.sleep(0.6)
            os.kill(os.getpid(), 9)
    """
    done = hpcprof("run", "-q", "--", sys.executable, "-I", write("job.py", job), status=-9)
    assert done.stdout == "None 1\n"
    regions = {each["name"]: each for each in report_json()["regions"]}
    assert (regions["brief\né"]["count"], regions["last"]["count"]) == (20_000, 1)
    assert regions["last"]["seconds"] > 0.4


def test_a_region_outside_a_job_changes_nothing():
    assert api.region("x")(abs) is abs
    with pytest.raises(KeyError), api.region("x"):
        raise KeyError
    with pytest.raises(TypeError, match="needs a name"):
        api.region(abs)


def test_load_gives_the_tables_of_the_report(recorded):
    results, _ = recorded
    tables, report = api.load(results=results), report_json(results)
    assert tables.job.cpu_seconds[0] == report["cpu"]["seconds"]
    assert list(tables.lines.line) == [line["line"] for line in report["lines"]]
    assert tables.lines.hits.isna().all()
    assert tables["cores"] is tables.cores
    assert tables.verdict.split()[0] in str(tables)
    assert pickle.loads(pickle.dumps(tables)).lines.equals(tables.lines)
    with pytest.raises(AttributeError, match=r"no table 'line'\. There are: job, "):
        tables.line  # noqa: B018


def test_load_without_a_run():
    with pytest.raises(api.HpcprofError, match="no record of job 4812"):
        api.load(4812)

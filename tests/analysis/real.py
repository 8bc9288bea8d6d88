"""Helpers for tests that diagnose real programs on a machine that others may be using."""

from pathlib import Path

import pytest

from hpcprof.analysis.summary import summarize
from hpcprof.collect.locate import find_runs
from hpcprof.collect.run import read_run

CAUSES = Path(__file__).with_name("causes.py")
HALF_SERIAL = Path(__file__).with_name("half_serial.py")


def summary_of(results):
    (folder,) = find_runs(Path(results))
    return summarize(read_run(folder))


def warnings(summary):
    return [finding.id for finding in summary.findings if finding.severity != "info"]


def number_of(path, text):
    (number,) = (n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)
    return number


def skip_if_crowded(*summaries, beyond):
    """``beyond`` is the share of their time that the job's threads may have spent queueing."""
    for summary in summaries:
        processes = [process for node in summary.run.nodes for process in node.processes]
        waited = sum(process.wait_seconds or 0 for process in processes)
        ran = sum(sum(process.thread_cpu_seconds) for process in processes)
        if waited > beyond * (waited + ran):
            pytest.skip("other processes took this machine's CPUs")

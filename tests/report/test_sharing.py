"""A large array is read by several processes, and reads the same whatever becomes of them."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from benchmarks.synthetic import write_array
from benchmarks.synthetic_jobs import TASK
from hpcprof.analysis.loading import _digests, load_subject
from hpcprof.collect.locate import locate
from tests.report.rendering import render
from tests.support import report_json, wait_until

HERE = os.getpid()


def with_pid(item):
    return item, os.getpid()


def fatal_to_a_worker(item):
    if item == 4 and os.getpid() != HERE:
        os.kill(os.getpid(), signal.SIGKILL)
    return 2 * item


def test_other_processes_do_the_work_and_the_order_is_kept():
    items, pids = zip(*_digests(with_pid, range(10), 3), strict=True)
    assert items == tuple(range(10))
    assert HERE not in pids


def test_the_work_of_a_process_that_dies_is_done_again():
    assert _digests(fatal_to_a_worker, range(6), 2) == [0, 2, 4, 6, 8, 10]


@pytest.mark.parametrize("allowed", [0, 1])
def test_a_limit_on_processes_leaves_none_behind(monkeypatch, allowed):
    fork, forks = os.fork, iter(range(allowed))

    def limited():
        if next(forks, None) is None:
            raise BlockingIOError
        return fork()

    before = psutil.Process().children()
    monkeypatch.setattr(os, "fork", limited)
    assert _digests(str, range(3), 3) == ["0", "1", "2"]
    assert psutil.Process().children() == before


def test_workers_end_when_their_parent_is_killed():
    program = "import time, hpcprof.analysis.loading as it; it._digests(time.sleep, [600] * 2, 2)"
    with subprocess.Popen([sys.executable, "-c", program]) as parent:
        try:
            wait_until(lambda: len(psutil.Process(parent.pid).children()) == 2)
            workers = psutil.Process(parent.pid).children()
        finally:
            parent.kill()

    def has_ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_ended, workers)))


def test_a_large_array_reads_the_same_as_in_one_process():
    folders = list(write_array(Path("results"), 101, replace(TASK, seconds=20)))
    (folders[-1] / "manifest.json").write_text("{")
    alone = json.loads(render(load_subject(locate(["results"], Path())), "json"))
    assert alone["notes"][0].startswith("1 of the 101 task folders could not be read.")
    assert report_json("results") == alone

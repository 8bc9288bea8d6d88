import json
import os
import signal
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from benchmarks.synthetic import write_array
from benchmarks.synthetic_jobs import TASK
from hpcprof.collect.locate import locate
from hpcprof.report.formats import render
from hpcprof.report.sharing import shared_map
from hpcprof.report.subject import load_subject
from tests.support import report_json


def test_each_process_takes_a_share_and_the_order_is_kept():
    results = shared_map(lambda item: (item, os.getpid()), range(10), 3)
    assert [item for item, _ in results] == list(range(10))
    assert len({pid for _, pid in results}) == 3


def test_the_share_of_a_process_that_dies_is_done_again():
    here = os.getpid()

    def double(item):
        if item == 4 and os.getpid() != here:
            os.kill(os.getpid(), signal.SIGKILL)
        return 2 * item

    assert shared_map(double, range(6), 2) == [0, 2, 4, 6, 8, 10]


def test_it_needs_no_other_process(monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert shared_map(str, range(3), 3) == ["0", "1", "2"]


def test_an_error_reaches_the_caller_and_leaves_no_process():
    before = psutil.Process().children()
    with pytest.raises(ZeroDivisionError):
        shared_map(lambda item: time.sleep(600 / item), [0, 1], 2)
    with pytest.raises(ZeroDivisionError):
        shared_map(lambda item: 1 / item, [1, 0], 2)
    assert psutil.Process().children() == before


def test_a_large_array_reads_the_same_as_in_one_process():
    folders = list(write_array(Path("results"), 101, replace(TASK, seconds=20)))
    (folders[-1] / "manifest.json").write_text("{")
    alone = json.loads(render(load_subject(locate(["results"], Path())), "json"))
    assert alone["notes"][0].startswith("1 of the 101 task folders could not be read.")
    assert report_json("results") == alone

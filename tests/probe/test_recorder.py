"""The agent's side: a profile of bounded size, from a spool that kills can tear."""

import random
from pathlib import Path

import pytest

from hpcprof.agent.profile import tables
from hpcprof.agent.profile.inbox import Inbox
from hpcprof.agent.spool import create_spool, spool_folder
from hpcprof.probe.spool import RECORDS, Spool
from hpcprof.record.profile_files import Frame

DAY = 86_400


def test_tables_stop_growing_and_lose_no_time(monkeypatch):
    monkeypatch.setattr(tables, "MAX_STACKS", 400)
    choose = random.Random(0)
    lines = [Frame("/job.py", number, "f", 1, True) for number in range(50)]
    totals, sizes, step = tables.ProfileTables(origin=0.0), [], 20
    for now in range(0, 4 * DAY, step):
        stack = tuple(choose.sample(lines, 4))
        totals.add_samples((now, None), stack, (step, step / 2, step, 1))
        totals.add_library("main", stack, (step, step / 2, step, 1))
        totals.add_lead(stack, now, now + step, step, step / 2)
        if (now + step) % (DAY // 24) == 0:
            totals.prune()
        if (now + step) % DAY == 0:
            sizes.append(len(totals.to_file().to_json()))
    assert sizes[3] < 1.1 * sizes[1]
    stacks = totals.to_file().stacks
    assert sum(row.seconds for row in totals.to_file().library_stacks) == 4 * DAY
    for key in ("seconds", "wall_seconds"):
        assert sum(getattr(stack, key) for stack in stacks) == pytest.approx(4 * DAY)


@pytest.fixture
def folder():
    create_spool(spool_folder("spool", "n1"))
    return spool_folder("spool", "n1")


def send(folder, **record):
    spool = Spool(folder)
    spool.queue(record)
    spool.send()


def test_a_torn_record_costs_only_itself(folder):
    inbox, records = Inbox(folder), Path(folder, RECORDS)
    send(folder, number=1)
    send(folder, number=2, padding="x" * 40)
    records.write_bytes(records.read_bytes()[:-20])
    send(folder, number=3)
    send(folder, number=4)
    assert [record["number"] for record in inbox.read()] == [1, 3, 4]


def test_the_spool_stays_small_and_loses_nothing(folder):
    inbox, received = Inbox(folder), []
    for number in range(40):
        send(folder, number=number, padding="x" * 200_000)
        received += [record["number"] for record in inbox.read()]
        inbox.tidy(living=())
        assert Path(folder, RECORDS).stat().st_size < 2_000_000
    assert received == list(range(40))

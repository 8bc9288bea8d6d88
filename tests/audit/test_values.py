"""The parsers of single cells, and their quick twins for whole columns."""

import math
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcprof.audit import job_id
from hpcprof.audit.dump import cells, ids, values
from hpcprof.audit.dump.dates import DateReader
from hpcprof.audit.dump.delimited import RowBatch
from hpcprof.audit.selection import parse_moment
from hpcprof.audit.table import Labels
from hpcprof.hostlist import expand_hostlist
from tests.workloads.sacct_dump import duration

quick = settings(max_examples=60)


def column(words):
    return RowBatch.of(["jobid"], [[word.encode()] for word in words], None).cells["jobid"]


def near(*shapes):
    """Lists of well-formed words, and of words a slip away from that."""
    word = st.one_of(
        *(
            st.from_regex(shape, fullmatch=True, alphabet=st.characters(codec="ascii"))
            for shape in shapes
        )
    )
    slip = st.builds(
        lambda w, at, drop, new: w[:at] + new + w[at + drop :],
        word,
        st.integers(0, 12),
        st.integers(0, 2),
        st.text("0123456789:-.+_KG ,x", max_size=2),
    )
    return st.lists(word | slip, min_size=1, max_size=8)


@quick
@given(st.integers(0, 10**11))
def test_a_duration_reads_back(seconds):
    assert values.duration(duration(seconds).encode()) == seconds


@quick
@given(near(r"(\d{1,5}-)?\d\d:\d\d:\d\d", r"\d\d:\d\d\.\d{3}"))
def test_durations_read_the_same_either_way(words):
    expected = [values.duration(word.encode()) for word in words]
    np.testing.assert_array_equal(cells.durations(column(words)), expected)


@quick
@given(st.integers(0, 10**6), st.sampled_from(list(enumerate(["", *"KMGTP"]))))
def test_a_size_reads_back(number, unit):
    assert values.amount(f"{number}{unit[1]}".encode()) == number * 1024 ** unit[0]


@quick
@given(near(r"\d{1,16}(\.\d\d)?[KMGTP]?"))
def test_sizes_read_the_same_either_way(words):
    expected = [values.amount(word.encode()) for word in words]
    np.testing.assert_array_equal(cells.amounts(column(words)), expected)


@quick
@given(
    st.integers(1, 2**32),
    st.sampled_from(["", "_{}", "+{}", "_[{}-9%2]"]),
    st.integers(0, 4 * 10**6),
)
def test_a_job_id_reads_back(number, suffix, index):
    written, others = f"{number}{suffix.format(index)}", Labels()
    parsed = ids.parse(column([written, f"{written}.batch", f"{written}.3"]), others)
    assert [job_id.id_of(key, others) for key in parsed.keys.tolist()] == [written] * 3
    assert (parsed.step.tolist(), parsed.srun.tolist()) == ([0, 1, 1], [0, 0, 1])


@quick
@given(near(r"\d{1,12}([_+]\d{1,9})?(\.(batch|\d\d?))?"))
def test_job_ids_read_the_same_either_way(words):
    others = Labels()
    # A leading space sends a cell to the forgiving parser.
    ours, theirs = (ids.parse(column([lead + w for w in words]), others) for lead in ("", " "))
    # The quick parser does not look at a step's name, so it alone reads one that is mangled.
    alike = theirs.readable | ~ours.step
    for mine, other in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(mine[alike], other[alike])


ranges = st.lists(st.tuples(st.integers(0, 500), st.integers(0, 9)), min_size=1, max_size=3).map(
    lambda pairs: "[" + ",".join(f"{a:03}-{a + b:03}" if b else str(a) for a, b in pairs) + "]"
)
hosts = st.lists(ranges, max_size=2).map(lambda parts: "gpu-a" + "r".join(parts))


@quick
@given(st.lists(hosts, min_size=1, max_size=3).map(",".join))
def test_a_node_list_is_counted_as_it_expands(nodes):
    assert values.node_count(nodes.encode()) == len(expand_hostlist(nodes))


@quick
@given(st.lists(st.datetimes(datetime(1971, 1, 1), datetime(2100, 1, 1)), min_size=1, max_size=5))
def test_dates_read_the_same_either_way(moments):
    expected = [(m.replace(microsecond=0) - datetime(1970, 1, 1)).total_seconds() for m in moments]
    for between in "T ":
        written = [moment.isoformat(between, "seconds") for moment in moments]
        assert DateReader().read(column(written)).tolist() == expected


@quick
@given(st.binary(max_size=30) | st.text("0123456789:-.,+[]E=K", max_size=30).map(str.encode))
def test_no_cell_makes_a_parser_fail(cell):
    figures = [values.duration(cell), values.amount(cell), values.node_count(cell)]
    for figure in (*figures, *values.resources(cell), values.requested_memory(cell)[0]):
        assert math.isnan(figure) or figure == values.UNREADABLE or 0 <= figure < math.inf
    assert values.job_id(cell) is None or values.job_id(cell).job[0].isdigit()


@pytest.mark.parametrize("word", ["90", "0.0417", "1-02:03", "-00:01:00", "1:2:3:4", "5:00 PM"])
def test_an_ambiguous_duration_is_not_guessed(word):
    assert values.duration(word.encode()) == values.UNREADABLE


@pytest.mark.parametrize(
    ("word", "size"),
    [("1.12E+07", 11_200_000), ("11,243,520", 11_243_520), ("1,5G", 1.5 * 2**30), ("4 GB", 2**32)],
)
def test_sizes_as_a_spreadsheet_leaves_them(word, size):
    assert values.amount(word.encode()) == size


def test_cells_that_share_a_hash_or_a_long_start_stay_apart(monkeypatch):
    words = ["a" * 600 + "1", "a" * 600 + "2", "b"]
    assert column(words).each(bytes.decode, object).tolist() == words
    monkeypatch.setattr(cells, "_HASH_FACTORS", np.zeros(64, np.uint64))
    assert column(["x", "y", "x"]).each(bytes.decode, object).tolist() == ["x", "y", "x"]


@pytest.mark.parametrize(
    ("word", "moment"),
    [
        ("2026-01-31", datetime(2026, 1, 31)),
        ("2026-01-31T09:00", datetime(2026, 1, 31, 9)),
        ("yesterday", datetime(2026, 3, 9)),
        ("now-2days", datetime(2026, 3, 8, 12)),
        ("1w", datetime(2026, 3, 3, 12)),
    ],
)
def test_moments(word, moment):
    assert parse_moment(word, datetime(2026, 3, 10, 12)) == moment

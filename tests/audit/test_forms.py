"""A dump as people save it reads like a clean one."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
from datetime import datetime

import pytest

from hpcprof.audit.dump import stream
from tests.audit import cluster_dump
from tests.audit.helpers import SACCT, audited, document, dump, job, only_job

CLEAN = "".join(cluster_dump.lines(24, seed=3))
HEADER, *ROWS = TABLE = [line.split("|") for line in CLEAN.splitlines()]
PROMPT = f"[ada@login ~]$ sacct -a -P --format={','.join(HEADER)}\n"


def delimited(rows=TABLE, delimiter="|", end=""):
    return "".join(delimiter.join(row) + end + "\n" for row in rows)


def spreadsheet(rows=TABLE, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def edited(names, change):
    places = [HEADER.index(name) for name in names.split()]
    rows = [[change(c) if i in places and c else c for i, c in enumerate(row)] for row in ROWS]
    return [HEADER, *rows]


def dated(layout):
    return edited("Submit Start", lambda cell: datetime.fromisoformat(cell).strftime(layout))


def fixed(*, dashes=True, align=str.rjust, ids=str.ljust):
    widths = [max(len(row[i]) for row in TABLE) for i in range(len(HEADER))]
    rule = [["-" * width for width in widths]] * dashes
    rows = [
        [ids(row[0], widths[0]), *map(align, row[1:], widths[1:])] for row in [HEADER, *rule, *ROWS]
    ]
    return delimited(rows, " ", " ")


def twelve_hour(cell):
    return datetime.strptime(cell, "%H:%M:%S").strftime("%I:%M:%S %p") if len(cell) == 8 else cell


FORMS = {
    "trailing delimiter": delimited(end="|"),
    **{
        f"delimiter {d!r}": delimited(delimiter=d)
        for d in ("\t", ";", ",", "\x1f", "^|^", "|#", " ", "||", "¦", "_SEP_", "XXX", "<SEP>")
    },
    "a space after each delimiter": delimited(delimiter="| "),
    "markdown": "".join(
        f"| {' | '.join(row)} |\n" for row in [HEADER, ["---"] * len(HEADER), *ROWS]
    ),
    "columns reversed": delimited([row[::-1] for row in TABLE]),
    "lower-case header": delimited([[name.lower() for name in HEADER], *ROWS]),
    "header in words": delimited([[re.sub("(?<=[a-z])(?=[A-Z])", " ", n) for n in HEADER], *ROWS]),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip("\n"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big end first": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "prompts": f"Last login: Mon\n\x1b[32m{PROMPT}\x1b[0m{CLEAN}[ada@login ~]$ \n",
    "code fence": f"```\n{CLEAN}```\n",
    "title": "Jobs by JobID, March\n\n" + CLEAN,
    "joined": delimited(TABLE[:31]) + PROMPT + delimited([HEADER, *TABLE[31:]]),
    "joined, in other layouts": delimited(TABLE[:31])
    + "Week 2\n"
    + delimited([row[::-1] for row in [HEADER, *TABLE[31:]]], ";"),
    "joined gzip with marks": b"".join(
        gzip.compress(delimited([HEADER, *rows]).encode("utf-8-sig"))
        for rows in (ROWS[:9], ROWS[9:])
    ),
    "sorted, steps apart": delimited([HEADER, *sorted(ROWS, key=lambda row: row[1:3])]),
    "reversed": delimited([HEADER, *ROWS[::-1]]),
    "CSV": spreadsheet(),
    "CSV, all quoted": spreadsheet(quoting=csv.QUOTE_ALL),
    "CSV for Excel": "sep=;\n" + spreadsheet([["March"], [], *TABLE, [""] * 20], delimiter=";"),
    "CSV with an index": spreadsheet([[str(i or ""), *row] for i, row in enumerate(TABLE)]),
    "each line in one cell": spreadsheet([["|".join(row)] for row in TABLE]),
    "split at commas": "".join(
        line + "," * (4 - line.count(",")) + "\n" for line in CLEAN.split("\n")
    ),
    "step 0 as a whole number": spreadsheet(edited("JobID", lambda cell: cell.removesuffix(".0"))),
    "counts with a point": spreadsheet(edited("AllocCPUS NNodes NTasks", "{}.0".format)),
    "decimal commas": spreadsheet(edited("TotalCPU", lambda c: c.replace(".", ",")), delimiter=";"),
    "hours without a zero": spreadsheet(edited("Elapsed", lambda cell: cell.removeprefix("0"))),
    "durations as times of day": spreadsheet(edited("Elapsed TotalCPU", twelve_hour)),
    **{
        f"dates as {layout}": spreadsheet(dated(layout))
        for layout in ("%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%d %b %Y %H:%M:%S", "%s")
    },
    "fixed width": fixed(),
    "fixed width, trimmed": re.sub(" +\n", "\n", fixed()),
    "fixed width without dashes": fixed(dashes=False),
    "fixed width without dashes, ids on the right": fixed(dashes=False, ids=str.rjust),
    "fixed width from a web page": fixed().replace(" ", "\xa0"),
    "column -t": fixed(dashes=False, align=str.ljust),
}


@pytest.fixture
def clean():
    expected = document(CLEAN)
    assert expected["total"]["rated_jobs"] == 24 and expected["notes"] == []
    return expected


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_same_audit(form, clean):
    assert document(FORMS[form]) == clean


@pytest.mark.parametrize("layout", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p"])
def test_other_dates_show_which_part_is_the_day(layout, clean):
    assert document(spreadsheet(dated(layout)))["rows"] == clean["rows"]


def test_an_ambiguous_date_is_not_guessed():
    result = audited(dump(job(Start="01/02/2026 09:00")))
    assert result.weeks == () and result.total.wasted_core_hours == 1
    assert "Start" in result.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        delimited(ROWS),
        delimited(ROWS, "^|^", "^|^"),
        delimited(ROWS, "\t"),
        PROMPT + delimited(ROWS),
        CLEAN,
    ],
)
def test_fields_name_the_columns_of_a_dump_without_a_header(content, clean):
    assert document(content, fields=HEADER) == clean


def test_fields_give_saccts_own_widths():
    header, _, rows = (SACCT / "fixed-width.txt").read_bytes().split(b"\n", 2)
    assert document(rows, fields=header.decode().split()) == document(SACCT / "fixed-width.txt")


def test_a_fixed_width_dump_that_an_editor_saved_again():
    original = (SACCT / "fixed-width.txt").read_bytes()
    assert document(original.decode(errors="replace"))["rows"] == document(original)["rows"]


def test_cells_that_overflow_or_are_cut_in_fixed_width():
    row = only_job(
        "JobID             State    Elapsed   TotalCPU  AllocCPUS \n"
        "------------ ---------- ---------- ---------- ---------- \n"
        "7            OUT_OF_ME+ 10-00:00:00 20-00:00:+          4 \n"
    )
    assert (row.state, row.cpu_efficiency) == ("OUT_OF_MEMORY", 0.5)


@pytest.mark.parametrize("name", ["x\ny", "x\n\n12", "\nx", "x\n"])
@pytest.mark.parametrize("place", [0, 1, 5])
def test_a_line_break_in_fixed_width(name, place):
    def content(text):
        names = ["JobID", "State", "AllocCPUS", "Elapsed", "TotalCPU"]
        names.insert(place, "JobName")
        rows = [row for rows in (job(1), job(2, JobName=text), job(3)) for row in rows]
        table = [names, ["-" * 10] * 6, *([row[key] for key in names] for row in rows)]
        return delimited([[cell.rjust(10) for cell in row] for row in table], " ", " ")

    expected = document(content(name.replace("\n", " ")))
    assert (expected["total"]["jobs"], expected["skipped_rows"]) == (3, 0)
    assert document(content(name)) == expected


def test_overlapping_dumps_count_each_job_once(clean):
    ours = document(delimited(TABLE[:46]) + delimited([HEADER, *TABLE[31:]]))
    assert (ours["rows"], ours["duplicate_jobs"], ours["skipped_rows"]) == (clean["rows"], 5, 0)


@pytest.mark.parametrize("name", ["a|b", "a|b|c||", "two\nlines", "x\n\n1|2\ny|", '"', '"a', "5|6"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_name_may_hold_anything(name, order):
    rows = [job(1), job(2, JobName=name, SubmitLine=f"sbatch -J '{name}'", Flags="x"), job(3)]
    rows = [[dict(list((rows[1][0] | row).items())[::order]) for row in some] for some in rows]
    result = audited(dump(*rows))
    assert (result.total.jobs, result.total.wasted_core_hours) == (3, 3)
    # With bars and line breaks in one text, a row can look whole a line early.
    assert not result.skipped or {"|", "\n"} <= set(name)
    assert {(row.user, row.account) for row in result.every_job()} == {("ada", "lab")}


def test_other_rows_show_which_of_two_texts_holds_the_delimiter():
    header = "JobID|Comment|User|JobName|AllocCPUS|Elapsed|TotalCPU\n"
    texts = ["c|ada|n", "c|d|ada|n", "c|ada|n|m", "c|who|else|n"]
    result = audited(
        header + "".join(f"{i}|{t}|1|01:00:00|30:00.000\n" for i, t in enumerate(texts))
    )
    assert [(row.user, row.name) for row in result.every_job()] == [
        ("ada", "n"),
        ("ada", "n"),
        ("ada", "n|m"),
    ]
    assert result.skipped_rows == 1


def test_a_line_break_in_the_last_column():
    result = audited(dump(job(1, SubmitLine="a\nb | c"), job(2, SubmitLine="d")))
    assert (result.total.jobs, result.skipped_rows) == (2, 0)
    assert "last column" in result.notes[0]


def test_a_name_that_is_not_utf8():
    result = audited(dump(job(JobName="café", User="zoë")).encode("latin-1"))
    [row] = result.every_job()
    assert (row.name, row.user, row.cpu_efficiency) == ("caf\ufffd", "zo\ufffd", 0.75)
    assert "Save the dump as UTF-8" in result.notes[0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.encode("utf-16-le"), "save it as UTF-8"),
        (CLEAN.encode("utf-32"), "save it as UTF-8"),
        (CLEAN.encode("utf-16")[:-1], "cut short"),
    ],
    ids=["UTF-16 without a mark", "UTF-32", "half a character"],
)
def test_text_that_cannot_be_decoded_is_named(content, words):
    [skipped] = audited(content, dump(job())).skipped
    assert words in skipped.reason


def test_a_cut_id_gives_way_to_the_raw_one():
    rows = job(JobIDRaw="77")
    for row in rows:
        row["JobID"] = "12345678_91+"
    row = only_job(dump(rows))
    assert (row.job_id, row.memory_efficiency) == ("77", 0.75)


JSON = (SACCT / "sacct.json").read_text()
JOBS = json.loads(JSON)["jobs"]


def as_of_25_11(job):
    """Numbers in wrappers, states in lists, and steps named in full."""

    def wrapped(number):
        return {"set": number is not None, "infinite": False, "number": number or 0}

    job = json.loads(json.dumps(job))
    for holder, key in (("array", "task_id"), ("het", "job_offset"), ("time", "limit")):
        job[holder][key] = wrapped(job[holder][key])
    job["state"]["current"] = [job["state"]["current"]]
    for step in job["steps"]:
        step["state"], step["step"] = (
            [step["state"]],
            {"id": f"{job['job_id']}.{step['step']['id']}"},
        )
    return job


@pytest.mark.parametrize(
    "content",
    [
        "$ sacct --json\n" + JSON,
        JSON.encode("utf-8-sig"),
        json.dumps({"jobs": JOBS[:9]}) + json.dumps({"jobs": JOBS[9:]}),
        json.dumps(JOBS),
        "\n".join(map(json.dumps, JOBS)),
        json.dumps({"jobs": list(map(as_of_25_11, JOBS)), "meta": {}}),
    ],
    ids=["prompt", "BOM", "joined", "a list", "a job a line", "25.11"],
)
def test_forms_of_json(content):
    assert document(content) == document(JSON)


@pytest.mark.parametrize("size", [300, 1001])
@pytest.mark.parametrize(
    "content",
    [
        FORMS["CRLF"],
        FORMS["UTF-16"],
        FORMS["joined, in other layouts"],
        FORMS["step 0 as a whole number"],
        CLEAN.replace("|align|", "|a\n|b\nc|"),
        JSON,
    ],
    ids=["CRLF", "UTF-16", "joined", "step 0", "line breaks", "JSON"],
)
def test_where_the_pieces_end_makes_no_difference(content, size, monkeypatch):
    expected = document(content)
    monkeypatch.setattr(stream, "PIECE_BYTES", size)
    assert document(content) == expected

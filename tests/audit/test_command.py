"""``hpcprof audit``: each format, notes, --anonymize and --fail-under."""

import csv
import gzip
import io
import json
import re
from pathlib import Path

import pytest

from benchmarks.synthetic import write_job
from benchmarks.synthetic_jobs import TASK
from hpcprof.cli.main import main
from tests.audit.helpers import SACCT, dump, job, saved
from tests.support import hpcprof, need_modules, write

# 20 core-hours, of which 11 are wasted.
CONTENT = dump(
    job(101, JobName="=SUM(A1)<script>\x1b[2J"),
    job("102_1", User="bo", TotalCPU="01:00:00", Start="2026-03-10T09:00:00"),
    job("102_2", User="bo", TotalCPU="01:00:00", Start="2026-03-10T09:00:00"),
    job(103, User="bo", AllocCPUS=8, TotalCPU="04:00:00"),
    job(104, User="cy", State="RUNNING"),
)


@pytest.fixture
def audit(capsys):
    def run(*args, status=0, content=CONTENT):
        assert main(["audit", str(saved(content)), *map(str, args)]) == status
        return capsys.readouterr()

    return run


def test_text_leads_with_the_answer(audit):
    lines = [" ".join(line.split()) for line in audit("--cost", 2).out.splitlines()]
    assert lines[0] == "Audit of 2026-03-02 to 2026-03-10 5 jobs CPU efficiency 45%"
    assert lines[2].startswith("11.0 core-hours were wasted")
    for start in (
        "bo 10.0 20.00 38% 75% 50% 3",
        "102_* (2) bo 6.0 25% 4 serial",
        "2 jobs: Serial jobs on many cores, with 6.0 wasted core-hours.",
        "Worst: bo.",
        "2026-03-09* 6.0 12.00 25%",
        "1 job, 4.0 core-hours: still running",
    ):
        assert any(line.startswith(start) for line in lines), start


def test_a_narrow_terminal_keeps_names_and_whole_figures(audit, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    lines = [" ".join(line.split()) for line in audit("--cost", 2).out.splitlines()]
    assert any(line.startswith("bo 10.0 20.00 38%") for line in lines)


def test_the_worst_jobs_do_not_pass_for_all_jobs(audit):
    content = dump(*(job(n, TotalCPU="00:30:00") for n in range(1, 61)))
    assert "The 50 worst jobs   5 of 50; more with --top or --by job" in audit(content=content).out


def test_json_by_job_from_gzip_on_standard_input():
    packed = gzip.compress(CONTENT.encode())
    done = hpcprof("audit", "-", "--by=job", "--format=json", input=packed, text=False)
    document = json.loads(done.stdout)
    assert (document["format_version"], document["skipped_rows"]) == (1, 0)
    assert document["total"]["wasted_core_hours"] == 11
    keys = "job_id user state cpus cpu_efficiency memory_efficiency wasted_core_hours"
    first, *_, last = ([row[key] for key in keys.split()] for row in document["rows"])
    assert first == ["103", "bo", "COMPLETED", 8, 0.5, 0.75, 4]
    assert last == ["104", "cy", "RUNNING", 4, None, None, None]


@pytest.mark.parametrize("by", ["job", "user", "account", "partition"])
def test_csv_and_parquet_have_the_rows_of_json(audit, by):
    need_modules("pyarrow")
    import pyarrow.parquet

    rows = json.loads(audit("--by", by, "--format=json").out)["rows"]
    audit("--by", by, "-o", "audit.parquet")
    assert pyarrow.parquet.read_table("audit.parquet").to_pylist() == rows
    table = list(csv.DictReader(io.StringIO(audit("--by", by, "--format=csv").out)))
    assert list(table[0]) == list(rows[0])
    waste = [float(cell) if (cell := row["wasted_core_hours"]) else None for row in table]
    assert waste == [row["wasted_core_hours"] for row in rows]


@pytest.mark.parametrize(
    ("form", "escaped"),
    [("text", "=SUM"), ("csv", "'=SUM"), ("markdown", "&lt;script"), ("html", "&lt;script")],
)
def test_a_jobs_name_stays_text(audit, form, escaped, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    report = audit("--by=job", "--format", form).out
    assert escaped in report and "\x1b" not in report


@pytest.mark.parametrize("form", ["text", "json", "csv", "markdown", "html"])
@pytest.mark.parametrize("content", [dump(job()).split("\n")[0], SACCT / "allocations-only.psv"])
def test_every_format_works_with_nothing_known(audit, form, content):
    report = audit("--format", form, content=content).out
    assert ("cpu_efficiency" if form in ("json", "csv") else "unknown") in report


def test_a_bare_table_tells_of_skipped_rows_on_stderr(audit):
    assert "Skipped 1 row" in audit("--format=csv", content=CONTENT + "stray words\n").err


@pytest.mark.parametrize("form", ["text", "json", "csv", "html"])
@pytest.mark.parametrize("by", ["job", "user"])
def test_anonymize_leaves_no_name(audit, form, by, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    write_job(Path("secret-runs"), TASK)
    names = dict.fromkeys(("User", "Account", "Partition", "QOS", "JobName"), "secret")
    content = dump(job("987654_1", TotalCPU="01:00:00", **names)) + "stray secret\n"
    options = ("secret-runs", "secret.txt", "--by", by, "--format", form)
    assert "secret" in audit(*options, content=content).out
    report = "".join(audit(*options, "--anonymize", content=content))
    assert "user-1" in report
    assert not [word for word in ("secret", "987654", "train.py", "chemistry") if word in report]


def test_anonymize_keeps_the_figures(audit):
    plain, hidden = (
        json.loads(audit("--format=json", *more).out) for more in ([], ["--anonymize"])
    )
    assert [row.pop("user") for row in hidden["rows"]] == ["user-1", "user-2", "user-3"]
    assert hidden["rows"] == [{key: row[key] for key in hidden["rows"][0]} for row in plain["rows"]]


@pytest.mark.parametrize(("least", "status"), [("45", 0), ("46", 1), ("46%", 1), ("0.46", 1)])
def test_fail_under(audit, least, status):
    out, err = audit("--fail-under", least, status=status)
    assert out.startswith("Audit") and ("45.0%, under 46.0%" in err) == bool(status)


def test_fail_under_says_when_it_cannot_judge(audit):
    assert (
        "nothing to judge" in audit("--fail-under=50", content=SACCT / "allocations-only.psv").err
    )
    audit("--fail-under=50", content=dump(job(Elapsed="x")), status=2)


def test_json_from_a_dump_that_is_cut_short_comes_with_a_warning(audit):
    whole = (SACCT / "sacct.json").read_bytes()
    assert audit("--format=json", content=whole).err == ""
    assert "could not be read" in audit("--format=json", content=whole[: len(whole) // 2]).err


def test_each_ranked_user_gets_a_note_of_their_own(audit):
    write("policy.yaml", "{cost: 2, currency: EUR, thresholds: {cpu_efficiency: 70%}}")
    write("notes/left.txt", "from last month")
    said = audit("--notes=notes", "--policy=policy.yaml").err
    assert "wrote 2 notes" in said and "1 older file" in said
    ada, bo = (Path(f"notes/{user}.txt").read_text() for user in ("ada", "bo"))
    assert "meets our aim of 70%" in ada and "102" not in ada
    assert bo.startswith("Subject: Your jobs used 38%") and "ada" not in bo
    for part in ("20.00 EUR", "Job 102_* (work): 25% of 4 CPUs in each of 2", "--cpus-per-task=1"):
        assert part in bo


def test_a_note_has_the_diagnosed_cause_and_stays_in_its_folder(audit):
    write_job(Path("runs"), TASK)
    audit("runs", "--notes=notes", content=dump(job(User="../up")))
    assert sorted(path.name for path in Path("notes").iterdir()) == ["%2E.%2Fup.txt", "user.txt"]
    assert "train.py:10" in Path("notes/user.txt").read_text()


def test_a_site_edits_the_template(audit):
    usual = audit("--print-note-template").out
    write("site/note.j2", usual.replace("Research computing", "{{ rank }} {{ cluster.jobs }}"))
    write("site/policy.yaml", "note_template: note.j2")
    write(".config/hpcprof/config.yaml", f"audit-policy: {Path('site/policy.yaml').absolute()}")
    audit("--notes=notes")
    assert Path("notes/ada.txt").read_text().endswith("\n2 5\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_template_from_a_windows_editor(audit, encoding):
    Path("note.j2").write_bytes("Grüße\r\n{{ user }}\r\n".encode(encoding))
    audit("--notes=notes", "--note-template=note.j2")
    assert Path("notes/ada.txt").read_bytes() == "Grüße\nada\n".encode()


def test_the_variables_and_filters_of_a_note_template_stay(audit):
    """Sites keep templates of their own, so none of these may go or change its meaning."""
    sums = "jobs core_hours wasted_core_hours wasted_cost wasted_gib_hours cpu_efficiency"
    sums += " memory_efficiency time_efficiency"
    expected = {
        "[user, rank, target]": "['ada', 1, 0.8]",
        "first_day ~ ' ' ~ last_day": "2026-03-02 2026-03-02",
        **{
            f"[{', '.join(f'{whose}.{name}' for name in sums.split())}]": (
                "[1, 4.0, 3.0, 6.0, 1.0, 0.25, 0.75, 0.5]"
            )
            for whose in ("usage", "cluster")
        },
        "[jobs[0].job_id, jobs[0].name, jobs[0].cpus, jobs[0].tasks]": "['1', 'work', 4, 1]",
        "[jobs[0].wasted_core_hours, jobs[0].flags, jobs[0].profiled]": "[3.0, (), None]",
        "[patterns[0].title, patterns[0].jobs]": "['Serial jobs on many cores', 1]",
        "'--cpus-per-task=1' in patterns[0].fix": "True",
        "[0.25 | percent, 3 | core_hours, 6 | cost]": "['25%', '3.0 core-hours', '6.00']",
        "[2048 | size, 7200 | duration]": "['2 KiB', '2.0 h']",
        "[2 | plural('job'), 'a b' | wrapped(1)]": "['2 jobs', ['a', 'b']]",
    }
    write("note.j2", "".join(f"{{{{ {expression} }}}}\n" for expression in expected))
    content = dump(job(TotalCPU="01:00:00"))
    audit("--notes=notes", "--note-template=note.j2", "--cost=2", content=content)
    assert Path("notes/ada.txt").read_text().splitlines() == list(expected.values())


@pytest.mark.parametrize("template", [b"Hello\n{{ usre }}", b"Hello\n{% if %}"])
def test_a_mistake_in_the_template_is_named_and_writes_no_note(audit, template):
    Path("note.j2").write_bytes(template)
    assert "note.j2, line 2" in audit("--notes=notes", "--note-template=note.j2", status=2).err
    assert not Path("notes").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--since=01/02/2026"], "Write 2026-01-31"),
        (["--since=2026-02-01", "--until=2026-01-01"], "is after"),
        (["--notes=notes", "--anonymize"], "separately"),
        (["--notes=jobs.txt"], "is a file"),
        (["-o", "jobs.txt"], "is also an input"),
        (["--policy=absent.yaml"], "absent.yaml"),
    ],
)
def test_a_mistaken_option_costs_nothing(audit, options, message):
    path = write("jobs.txt", CONTENT)
    out, err = audit(*options, content=path, status=2)
    assert message in err and out == "" and path.read_text() == CONTENT


@pytest.mark.parametrize("piped", [CONTENT, ""], ids=["a dump", "nothing"])
def test_a_dump_that_is_piped_in_without_a_dash_gets_a_hint(piped, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert ("hpcprof audit -\n" in hpcprof("audit", input=piped, status=2).stderr) == bool(piped)


@pytest.mark.parametrize("format", ["text", "markdown", "json"])
def test_waste_has_one_name(audit, format):
    report = audit("--cost", 2, "--format", format).out.lower()
    assert "wasted" in report and "idle" not in report


@pytest.mark.parametrize("form", ["text", "html"])
def test_a_partial_week_is_marked(form):
    days = ("2026-03-04", "2026-03-10", "2026-03-16")
    content = dump(*(job(n, Start=f"{day}T09:00:00") for n, day in enumerate(days, 1)))
    report = hpcprof("audit", "-", "--no-sacct", "--format", form, input=content).stdout
    assert re.findall(r"(?:  |>)2026-03-(\d\d\*?)(?:  |<)", report)[-3:] == ["02*", "09", "16*"]
    assert "covers only part of this week" in report

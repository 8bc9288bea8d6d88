"""Run folders as they are really found: old, torn, damaged, copied, someone else's."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hpcprof.collect.locate import ArrayFolders, ProfileFiles, RunFolder, find_runs, locate
from hpcprof.collect.run import read_run
from hpcprof.cpulist import format_cpu_list, parse_cpu_list
from hpcprof.errors import HpcprofError
from hpcprof.hostlist import expand_hostlist
from hpcprof.units import parse_duration
from tests.support import DATA, hpcprof, report_json, write

RESULTS = Path("hpcprof-results")


def copy_of_run(name="7", **job):
    folder = Path(shutil.copytree(DATA / "run-format-1", RESULTS / name))
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["job"] |= job
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def cpu_seconds(folder):
    return read_run(folder).nodes[0].samples.cpu_seconds[-1]


@pytest.mark.parametrize(
    "mangle",
    [
        lambda log: log[:-7],
        lambda log: log + b"\0" * 500,
        lambda log: log.replace(b"\n", b"\r\n"),
        lambda log: b"\xef\xbb\xbf" + log,
        lambda log: log.replace(b"\n", b"\n\xff\n", 1),
        lambda log: b"",
    ],
    ids=["torn", "zero-filled", "CRLF", "BOM", "stray byte", "empty"],
)
def test_the_total_survives_a_mangled_log(mangle):
    folder = copy_of_run()
    whole, log = cpu_seconds(folder), folder / "nodes/n1/cpu.csv"
    log.write_bytes(mangle(log.read_bytes()))
    assert cpu_seconds(folder) == whole


def test_a_damaged_row_is_skipped_and_counted():
    log = copy_of_run() / "nodes/n1/cpu.csv"
    header, first, *rest = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join([header, b"oops" + first, *rest]))
    assert "Skipped 1 damaged row" in " ".join(read_run(RESULTS / "7").notes)


def test_two_last_readings_at_one_time_are_no_damage():
    folder = copy_of_run()
    whole, log = cpu_seconds(folder), folder / "nodes/n1/cpu.csv"
    rows = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join([*rows, rows[-1]]))
    assert "damaged" not in " ".join(read_run(folder).notes)
    assert cpu_seconds(folder) == whole


@pytest.mark.parametrize(
    "name", ["end.json", "sources.zip", "nodes/n1/state.json", "nodes/n1/profile.json"]
)
@pytest.mark.parametrize("fault", ["cut", "link", "pipe"])
def test_one_bad_file_costs_only_its_part(name, fault):
    folder = copy_of_run()
    whole, path = cpu_seconds(folder), folder / name
    outside = path.rename("outside")
    if fault == "cut":
        path.write_bytes(outside.read_bytes()[:30])
    elif fault == "link":
        path.symlink_to(outside.absolute())
    else:
        os.mkfifo(path)
    assert cpu_seconds(folder) == whole
    run = read_run(folder)
    assert path.name in " ".join(run.notes + run.profile.notes)


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (b"\xef\xbb\xbfa = '\xc3\xa9'\r\nb = 1\rc\n", "a = '\xe9'\nb = 1\nc\n"),
        (b"# coding: latin-1\na = '\xe9'\n", "# coding: latin-1\na = '\xe9'\n"),
        (b"\n\na = '\xe9'\n", None),
        (b"# coding: hex\n", None),
    ],
    ids=["BOM and CRLF", "coding line", "stray byte", "no text encoding"],
)
def test_sources_are_decoded_as_python_does_and_a_bad_one_costs_only_itself(content, text):
    with zipfile.ZipFile(copy_of_run() / "sources.zip", "w") as archive:
        archive.writestr("index.json", json.dumps({"/odd.py": "0", "/plain.py": "1"}))
        archive.writestr("0", content)
        archive.writestr("1", "pass\n")
    run = read_run(RESULTS / "7")
    assert (run.sources.get("/odd.py"), run.sources["/plain.py"]) == (text, "pass\n")
    assert ("/odd.py" in " ".join(run.notes)) == (text is None)


def test_a_node_name_cannot_lead_out_of_the_folder():
    folder = copy_of_run()
    (folder / "nodes/n1").rename("elsewhere")
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"n1"', '"../../../elsewhere"'))
    assert report_json(folder)["cpu"]["seconds"] is None


def test_a_newer_format_says_to_upgrade():
    manifest = copy_of_run() / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 2'))
    assert "Upgrade hpcprof" in hpcprof("report", status=2).stderr


def places(value, path=()):
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_wrong_value_gives_a_report_or_one_message(data):
    from hpcprof.analysis.summary import summarize

    shutil.rmtree(RESULTS, ignore_errors=True)
    folder = copy_of_run()
    path = data.draw(st.sampled_from(sorted(folder.rglob("*.json"))))
    content = holder = json.loads(path.read_text())
    *parents, key = data.draw(st.sampled_from(list(places(content))))
    for parent in parents:
        holder = holder[parent]
    holder[key] = data.draw(st.sampled_from([None, "x", -1, 0, 1e300, 10**15, [], {}, [[]], True]))
    path.write_text(json.dumps(content))
    try:
        assert summarize(read_run(folder)).verdict
    except HpcprofError as error:
        assert "manifest.json" in str(error) or "newer" in str(error)


def test_the_newest_job_is_the_one_that_started_last():
    newest = copy_of_run("7", started_at=2e9)
    copy_of_run("8", started_at=1e9)
    for words in ([], ["hpcprof-results"], ["."], ["7"], ["hpcprof-results/7"]):
        assert locate(words, RESULTS) == RunFolder(newest)


def test_an_array_is_each_tasks_last_attempt():
    for name in ("9_10", "9_2", "9_2.attempt2", "91_1"):
        copy_of_run(name, started_at=1e9 if name == "91_1" else 2e9)
    array = ArrayFolders("9", (RESULTS / "9_2.attempt2", RESULTS / "9_10"))
    assert locate(["9"], RESULTS) == locate([], RESULTS) == array
    assert locate(["9_2"], RESULTS) == RunFolder(RESULTS / "9_2.attempt2")
    assert locate(["hpcprof-results/9_2"], RESULTS) == RunFolder(RESULTS / "9_2")


def test_files_are_profiles():
    assert locate([str(write("a.lprof", ""))], RESULTS) == ProfileFiles((Path.cwd() / "a.lprof",))


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "no recorded job"), (["12"], "no record of job 12"), (["x.lprof"], "does not exist")],
)
def test_nothing_to_report(words, message):
    with pytest.raises(HpcprofError, match=message):
        locate(words, RESULTS)


def test_other_programs_manifests_are_not_runs():
    write("site/manifest.json", '{"name": "web app"}')
    folder = copy_of_run()
    assert list(find_runs(Path())) == [folder]


@given(st.frozensets(st.integers(0, 300)))
def test_cpu_lists_round_trip(cpus):
    assert parse_cpu_list(format_cpu_list(cpus)) == tuple(sorted(cpus))


@given(st.frozensets(st.integers(0, 300), min_size=1))
def test_node_lists_expand(numbers):
    names = expand_hostlist(f"login,r[08-09]n[{format_cpu_list(numbers)}]")
    assert names == ["login", *(f"r{rack}n{n}" for rack in ("08", "09") for n in sorted(numbers))]


@pytest.mark.parametrize("text", ["n[1-", "n[3-1]", "n[a]", "n[1-999999999]", "a,,b"])
def test_bad_node_lists_are_refused(text):
    with pytest.raises(ValueError, match="node"):
        expand_hostlist(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("250ms", 0.25), ("10m", 600), ("10:00", 600), ("1.5 H", 5400)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_a_run_recorded_in_format_1_opens_whole():
    """Every release must pass this with the recorded folder as it is."""
    report = report_json(DATA / "run-format-1")
    job, cpu = report["job"], report["cpu"]
    assert (job["id"], job["state"], job["elapsed_seconds"]) == ("7", "COMPLETED", 4.214)
    assert (cpu["requested"], cpu["allocated"], cpu["seconds"]) == (2, 2, 5.757)
    assert (report["memory"]["peak_bytes"], job["time_limit_seconds"]) == (22504448, 600)
    assert [core["busy"] for core in report["cores"]] == pytest.approx([0.918, 0.448], abs=0.001)
    (traced,) = (line for line in report["lines"] if line["hits"])
    assert (traced["line"], traced["hits"], traced["function"]) == (6, 1, "prepare")
    assert (traced["seconds"], traced["cores_busy"]) == pytest.approx((2.11, 0.94), abs=0.01)
    assert traced["source"].strip().startswith("return [sum(")
    assert len(report["processes"]) == 3
    assert (report["findings"][0]["id"], report["findings"][0]["line"]) == ("serial-phase", 6)


def test_an_impossible_cpu_count_is_damage():
    manifest = copy_of_run() / "manifest.json"
    text = manifest.read_text().replace('"allocated_cpus": 2', f'"allocated_cpus": {10**15}')
    manifest.write_text(text)
    assert "is damaged" in hpcprof("report", status=2).stderr

"""What a note says, and the history that spaces notes out."""

import json
import re
import shutil
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from hpcprof.audit.history import locked
from hpcprof.cli.main import main
from tests.audit.helpers import dump, gpu_job, job, saved
from tests.support import DATA, HPCPROF, wait_until, write

SERIAL = {"AllocCPUS": 64, "TotalCPU": "01:00:00"}
GOOD = {"TotalCPU": "03:50:00"}
LATER = {"Start": "2026-03-09T09:00:00"}
HISTORY = Path("history.json")


@pytest.fixture
def audit(capsys):
    def run(*jobs, options=(), status=0):
        """Returns the notes by user, and what was printed."""
        shutil.rmtree("notes", ignore_errors=True)
        assert main(["audit", str(saved(dump(*jobs))), "--notes=notes", *options]) == status
        notes = {path.stem: " ".join(path.read_text().split()) for path in Path().glob("notes/*")}
        return notes, capsys.readouterr()

    return run


@pytest.fixture
def follow(audit):
    def run(*jobs):
        """Returns who got a note, and the follow-ups."""
        notes, (out, _) = audit(*jobs, options=[f"--history={HISTORY}", "--format=json"])
        return set(notes), json.loads(out)["follow_ups"]

    return run


SRUN = {"steps": ("0", "batch"), "AllocCPUS": 32, "TotalCPU": "08:00:00"}


@pytest.mark.parametrize(
    ("rows", "request_"),
    [
        (gpu_job(7, percent=0, **GOOD), "--gres=none --mem=3700M"),
        (gpu_job(7, percent=95, **SERIAL), "--gpus=2 --mem=3700M"),
        (job(7, ReqMem="1500G", step={"MaxRSS": "10G"}, **GOOD), "--mem=12G"),
        (job(7, State="TIMEOUT", Timelimit="01:00:00", **GOOD), "--time=02:00:00"),
        (job(7, State="OUT_OF_MEMORY", **GOOD), "--mem=8G"),
        # The memory that came with its CPUs stays.
        (
            job(7, ReqMem="4Gc", step={"MaxRSS": "150G"}, **SERIAL),
            "--ntasks=1 --cpus-per-task=1 --mem=180G",
        ),
        # A peak that may be page cache, or is that of a job cut short, takes nothing away.
        (
            job(7, ReqMem="256G", step={"MaxRSS": "256G"}, **SERIAL),
            "--ntasks=1 --cpus-per-task=1 --mem=256G",
        ),
        (job(7, ReqMem="5G", State="CANCELLED", **SERIAL), "--ntasks=1 --cpus-per-task=1 --mem=5G"),
        # The tasks stay, and the limit allows for the longer run.
        (
            job(7, Timelimit="01:10:00", step={"NTasks": 4, "MaxRSS": "512M"}, **SRUN),
            "--ntasks=4 --cpus-per-task=3 --mem=2500M --time=01:45:00",
        ),
        (
            job(7, Timelimit="2-00:00:00", **SERIAL),
            "--ntasks=1 --cpus-per-task=1 --mem=3700M --time=01:30:00",
        ),
    ],
)
def test_a_note_names_the_job_and_a_request_that_keeps_what_it_needed(audit, rows, request_):
    note = audit(rows)[0]["ada"]
    assert "Job 7 (work)" in note and f"Next time: {request_} " in note and "Thank" not in note
    assert note.count(" --mem=") == request_.count("--mem=")


@pytest.mark.parametrize("state", ["FAILED", "CANCELLED", "PREEMPTED", "NODE_FAIL"])
def test_a_job_that_stopped_early_keeps_its_cpus_and_gpus(audit, state):
    early = {"State": state, "Timelimit": "2-00:00:00", **SERIAL}
    for rows in (job(**early), gpu_job(percent=0, **early), gpu_job(percent=40, **early)):
        note = audit(rows)[0]["ada"]
        assert "Job 1 (work)" in note and "Next time" not in note


def test_a_note_gives_the_memory_that_was_used_and_not_only_the_blamed_part(audit):
    hog = job(1, ReqMem="100G", step={"MaxRSS": "5G"}, **GOOD)
    notes, (out, _) = audit(hog, job(2, ReqMem="60G", step={"MaxRSS": "35G"}, **GOOD))
    assert "used 25% of the memory" in notes["ada"] and "Used 25% of the memory" in out


@pytest.mark.parametrize(
    ("option", "scope"),
    [
        ("--state=failed", "whose state is FAILED"),
        ("--state=completed", "whose state is COMPLETED"),
        ("--partition=cpu", "in partition cpu"),
        ("--account=lab,x", "under account lab or x"),
        ("--qos=normal", "with QOS normal"),
        ("--clusters=east", "on cluster east"),
        ("--jobs=1", "that we picked by their ids"),
    ],
)
def test_a_note_on_only_some_of_a_users_jobs_says_which_and_no_more(audit, option, scope):
    elsewhere = {"Partition": "big", "Account": "art", "QOS": "low", "Cluster": "west"}
    jobs = job(1, Cluster="east", **GOOD), job(2, State="FAILED", **elsewhere, **SERIAL)
    notes, (_, said) = audit(*jobs, options=[option])
    assert f"covers only your jobs {scope}. On 2026-03-02 you ran 1 such job." in notes["ada"]
    assert not re.search("Thank|your total|Your jobs", notes["ada"]) and "scope" not in said


def test_choosing_users_leaves_their_notes_whole(audit):
    note = audit(job(**GOOD), options=["--user=ada", "--clusters=all"])[0]["ada"]
    assert "Thank you" in note and "covers only" not in note


def test_a_template_that_cannot_say_which_jobs_it_covers_thanks_nobody(audit):
    write("own.j2", "{{ wastes }} {{ thanked }}")
    notes, (_, said) = audit(job(**GOOD), options=["--note-template=own.j2", "--partition=cpu"])
    assert notes["ada"] == "[] False" and "does not use `scope`" in said


@pytest.mark.parametrize(("tasks", "gpus"), [(8, None), (16, None), (4, "4"), (3, "3"), (1, "2")])
def test_each_task_keeps_its_gpu(audit, tasks, gpus):
    size = {"AllocCPUS": 16, "AllocTRES": "cpu=16,gres/gpu=8,mem=4G,node=1"}
    rows = gpu_job(percent=120, steps=("0",), step={"NTasks": tasks}, **size)
    note = audit(rows)[0]["ada"]
    assert "GPU time" in note and re.findall(r"--gpus=(\d+)", note) == [gpus] * bool(gpus)
    assert ("replaces any --gres=gpu" in note) == bool(gpus)


def test_a_note_says_what_its_request_replaces(audit):
    note = audit(job(ReqMem="100G", **GOOD))[0]["ada"]
    assert "replaces any --mem-per-cpu or --mem-per-gpu: remove those. Next time: --mem=" in note


def test_the_request_for_an_array_suits_its_most_demanding_task(audit):
    tasks = [job(f"7_{n}", ReqMem="100G", step={"MaxRSS": f"{n}G"}, **GOOD) for n in (1, 2, 30)]
    assert "Next time: --mem=36G" in audit(*tasks)[0]["ada"]


def test_jobs_of_one_script_get_one_request_that_suits_them_all(audit):
    runs = [
        job(n, JobName=f"fit{n}", ReqMem="100G", step={"MaxRSS": f"{n}G"}, **GOOD)
        for n in (1, 2, 30)
    ]
    note = audit(*runs, job(40, ReqMem="100G", **GOOD))[0]["ada"]
    assert "2 other jobs had the same request (2, 30)" in note
    assert re.findall(r"Next time: (\S+)", note) == ["--mem=36G", "--mem=3700M"]


def test_a_session_left_open_is_not_told_to_ask_for_more_time(audit):
    note = audit(job(State="TIMEOUT", TotalCPU="00:00:05"))[0]["ada"]
    assert "left open" in note and "--time" not in note


@pytest.mark.parametrize(
    "rows",
    [
        job(2, State="FAILED", TotalCPU="00:00:00", steps=()),
        job(2, ReqMem="64G", **GOOD),
        job(2, TotalCPU="01:00:00"),
        gpu_job(2, percent=0, **GOOD),
        gpu_job(2, **GOOD),
    ],
    ids=["lost", "memory", "serial", "GPU", "GPU unknown"],
)
def test_nobody_is_thanked_while_wasting_anything(audit, rows):
    large = job(AllocCPUS=400, TotalCPU="390:00:00", ReqMem="900G", step={"MaxRSS": "800G"})
    assert "Thank you" in audit(large)[0]["ada"]
    assert "Thank" not in audit(large, rows)[0]["ada"]


@pytest.mark.parametrize(
    "rows", [gpu_job(percent=380, **SERIAL), job(ReqMem="4Gc", step={"MaxRSS": "250G"}, **SERIAL)]
)
def test_excused_cores_get_no_reproach(audit, rows):
    note = audit(rows, options=["--cost=2"])[0]["ada"]
    assert "We do not count" in note
    assert not [word for word in ("wasted", "cost", "--cpus-per-task") if word in note]


def test_a_user_with_nothing_known_but_a_loss_gets_a_note(audit):
    killed = job(State="TIMEOUT", TotalCPU="00:00:00")
    assert "4.0 core-hours went to jobs" in audit(killed)[0]["ada"]
    write("old.j2", "{{ usage.cpu_efficiency >= target }}")
    notes, (_, said) = audit(killed, options=["--note-template=old.j2"])
    assert notes == {} and "does not use `wastes`" in said


def test_a_jobs_name_cannot_add_a_line_or_a_terminal_code_to_a_note(audit):
    audit(job(JobName="a\x1bc\u2028Bcc: x", **SERIAL))
    note = Path("notes/ada.txt").read_text()
    assert "(a\\x1bc\\u2028Bcc: x)" in note


def age_history(days):
    stored = json.loads(HISTORY.read_text())
    for notes in stored["users"].values():
        notes[-1]["written"] = (datetime.now() - timedelta(days=days)).astimezone().isoformat()
    HISTORY.write_text(json.dumps(stored))


def test_only_offenders_get_a_note_and_not_again_soon_or_for_the_same_jobs(follow):
    trifle = job(4, User="di", State="FAILED", Elapsed="00:00:05", TotalCPU="00:00:01")
    week = job(1, **SERIAL), job(2, User="bo", **GOOD), gpu_job(3, User="cy", percent=380), trifle
    assert follow(*week) == ({"ada"}, [])
    again = job(5, **SERIAL, **LATER)
    age_history(13)
    noted, [since] = follow(*week, again)
    assert (noted, since["improved"], since["saved_hours"], since["jobs"]) == (set(), False, 0, 1)
    age_history(15)
    assert follow(*week) == (set(), [])
    assert follow(*week, again)[0] == {"ada"}
    assert len(json.loads(HISTORY.read_text())["users"]["ada"]) == 2


@pytest.mark.parametrize(
    ("before", "after", "resource", "hours"),
    [
        (job(1, **SERIAL), job(2, AllocCPUS=1, TotalCPU="01:00:00", **LATER), "cpu", 63),
        (job(1, **SERIAL), job(2, AllocCPUS=64, TotalCPU="60:00:00"), "cpu", 59),
        (job(1, ReqMem="103G", **GOOD), job(2, **GOOD, **LATER), "memory", 99),
        (gpu_job(1, percent=0, **GOOD), gpu_job(2, percent=300, **GOOD, **LATER), "gpu", 3),
        (
            gpu_job(1, percent=0, **GOOD),
            job(2, AllocTRES="cpu=4,mem=4G", **GOOD, **LATER),
            "gpu",
            4,
        ),
        (job(1, State="TIMEOUT", **GOOD), job(2, **GOOD, **LATER), "lost", 4),
    ],
)
def test_the_next_audit_shows_who_improved_and_the_hours_saved(
    follow, before, after, resource, hours
):
    follow(before)
    age_history(30)
    noted, [since] = follow(before, after)
    assert (noted, since["user"], since["resource"], since["improved"]) == (
        set(),
        "ada",
        resource,
        True,
    )
    assert since["saved_hours"] == pytest.approx(hours)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (gpu_job(1, percent=0, **GOOD), gpu_job(2, **GOOD, **LATER)),
        (job(1, **SERIAL), gpu_job(2, **SERIAL, **LATER)),
        (job(1, State="TIMEOUT", **GOOD), job(2, State="RUNNING", **LATER)),
    ],
    ids=["GPU use unknown", "cores excused", "not ended"],
)
def test_what_became_unknown_is_no_improvement(follow, before, after):
    follow(before)
    [since] = follow(after)[1]
    assert (since["efficiency_since"], since["improved"], since["saved_hours"]) == (None,) * 3


@pytest.mark.parametrize(
    "before", [job(**SERIAL), job(State="FAILED", **GOOD), gpu_job(percent=0, **GOOD)]
)
def test_a_moments_work_is_no_improvement(follow, before):
    follow(before)
    brief = job(2, Elapsed="00:00:04", TotalCPU="00:00:16", AllocTRES="cpu=4,mem=4G", **LATER)
    [since] = follow(brief)[1]
    assert (since["improved"], since["saved_hours"]) == (None, None)


def test_long_jobs_of_unknown_use_lend_no_weight_to_a_brief_one(follow):
    follow(job(**SERIAL))
    brief = job(2, Elapsed="00:00:04", TotalCPU="00:00:16", **LATER)
    [since] = follow(brief, job(3, State="RUNNING", **LATER))[1]
    assert since["improved"] is None


def test_a_weekly_audit_that_comes_a_little_early_is_past_the_cooling_off(follow):
    follow(job(1, **SERIAL))
    age_history(13.9)
    assert follow(job(2, **SERIAL, **LATER))[0] == {"ada"}


def test_audits_with_other_filters_share_only_the_cooling_off(audit):
    def run(partition):
        jobs = job(1, Partition="big", **SERIAL), job(2, **SERIAL, **LATER)
        options = [f"--history={HISTORY}", "--format=json", f"--partition={partition}"]
        notes, (out, _) = audit(*jobs, options=options)
        return set(notes), json.loads(out)["follow_ups"]

    assert (run("cpu"), run("big")) == (({"ada"}, []), (set(), []))
    age_history(30)
    assert run("big") == ({"ada"}, [])
    age_history(30)
    assert run("cpu") == run("big") == (set(), [])


def test_the_follow_up_gives_the_memory_that_was_used(follow):
    follow(job(1, ReqMem="100G", **GOOD))
    [since] = follow(job(2, ReqMem="5G", **GOOD, **LATER))[1]
    assert (since["efficiency_since"], since["improved"]) == (0.6, True)
    assert since["saved_hours"] == pytest.approx(95)


def test_a_recorded_history_is_read_and_left_alone_without_notes(capsys):
    content = b"\xef\xbb\xbf" + (DATA / "audit-history-1.json").read_bytes().replace(b"\n", b"\r\n")
    HISTORY.write_bytes(content)
    command = ["audit", str(saved(dump(job(2, **GOOD, **LATER)))), f"--history={HISTORY}"]
    assert main(command) == 0
    assert "1 of 1 user improved, which saved about 62.8 core-hours." in capsys.readouterr().out
    assert main([*command, "--anonymize"]) == 0
    assert "ada" not in capsys.readouterr().out and HISTORY.read_bytes() == content


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format_version": 1, "users": {"ada": [{', "is damaged"),
        ('{"format_version": 1, "users": {"ada": [{"wastes": 3}]}}', "is damaged"),
        ("JobID|User\n", "is not an audit's history"),
        ('{"format_version": 2}', "newer hpcprof"),
    ],
)
def test_a_bad_history_is_refused_and_kept(audit, content, message):
    HISTORY.write_text(content)
    notes, (_, said) = audit(job(**SERIAL), options=[f"--history={HISTORY}"], status=2)
    assert message in said and notes == {} and HISTORY.read_text() == content


def test_a_note_that_could_not_be_made_is_not_recorded(audit):
    write("note.j2", "{{ wastes }} {{ usre }}")
    audit(job(**SERIAL), options=[f"--history={HISTORY}", "--note-template=note.j2"], status=2)
    assert not HISTORY.exists()


def test_two_audits_at_once_write_each_note_once_and_lose_none():
    def waiting():
        inode = f":{Path(f'{HISTORY}.lock').stat().st_ino} "
        return sum("->" in it and inode in it for it in Path("/proc/locks").read_text().split("\n"))

    with locked(HISTORY):
        audits = []
        for user in ("bo", "cy"):
            source = saved(dump(job(1, **SERIAL), job(2, User=user, **SERIAL)))
            command = [*HPCPROF, "audit", source, f"--notes={user}", f"--history={HISTORY}"]
            audits.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        wait_until(lambda: waiting() == 2)
    assert [audit.wait() for audit in audits] == [0, 0]
    assert sorted(path.name for path in Path().glob("*/*.txt")) == ["ada.txt", "bo.txt", "cy.txt"]
    notes = json.loads(HISTORY.read_text())["users"]
    assert {user: len(written) for user, written in notes.items()} == {"ada": 1, "bo": 1, "cy": 1}

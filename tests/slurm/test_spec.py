"""YAML specs and config files, as people type and save them."""

import subprocess
import sys
from pathlib import Path

import pytest

from hpcprof.config import load_config
from hpcprof.errors import HpcprofError
from tests.slurm.helpers import generate, job, refusal, request, save
from tests.support import ROOT, write

CLEAN = """\
job-name: café
cpus-per-task: 4
mem: 4G
output: "%x-%j.out"
modules: [gcc, python/3.10]
env:
  MODE: fast
  SEED: 1
setup: |
  cd /data
  echo a:b
script: train.py
args: [--epochs, 3]
"""
TYPED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16, big end first": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-32": CLEAN.encode("utf-32"),
    "tab indentation": CLEAN.replace("\n  ", "\n\t"),
    "tab after colon": CLEAN.replace(": ", ":\t"),
    "no space after colon": CLEAN.replace("mem: ", "mem:"),
    "no space after nested colon": CLEAN.replace("MODE: ", "MODE:").replace("mem: ", "mem:"),
    "no-break spaces": CLEAN.replace("\n  ", "\n\xa0\xa0").replace(": ", ":\xa0"),
    "unquoted percent": CLEAN.replace('"%x-%j.out"', "%x-%j.out  # one a job"),
    "curly quotes": CLEAN.replace('"%x-%j.out"', "\u201c%x-%j.out\u201d"),
    "fenced": f"```yaml\n{CLEAN}```\n",
    "document marks": f"---\n{CLEAN}---\n",
    "underscores and capitals": CLEAN.replace("cpus-per-task", "CPUS_PER_TASK"),
    "keys as flags": CLEAN.replace("cpus-per-task", "-c").replace("mem:", "--mem:"),
    "plain words": CLEAN.replace("job-name", "name").replace("mem: 4G", "memory: 4 GiB"),
    "section": CLEAN.replace("mem: 4G", "resources:\n  mem: 4G"),
    "section of options": CLEAN.replace("mem: 4G", "sbatch_options:\n  mem: 4G"),
    "sbatch's words": CLEAN.replace("cpus-per-task: 4", "sbatch: -c 4"),
    "lists on one line": CLEAN.replace("[", "").replace("]", "").replace(", ", " "),
    "variables as a list": CLEAN.replace("MODE: ", "- MODE=").replace("SEED: ", "- SEED="),
    "variables as lines": CLEAN.replace("MODE: ", "MODE=").replace("SEED: ", "export SEED="),
    "variables on one line": CLEAN.replace("\n  MODE: fast\n  SEED: 1", " MODE='fast' SEED=1"),
    "modules as commands": CLEAN.replace("[gcc, ", "[module load gcc, module load "),
    "empty keys": CLEAN + "partition:\nconda: null\n",
    "merge": CLEAN.replace("mem: 4G", "<<: {mem: 4G, cpus-per-task: 9}"),
}


def spec(text):
    return job("--spec", save(text, "job.yaml"))


def test_each_key_of_a_clean_spec():
    read = spec(CLEAN)
    assert read.request == {
        "job-name": "café",
        "cpus-per-task": "4",
        "mem": "4G",
        "output": "%x-%j.out",
    }
    assert (read.modules, read.env) == (("gcc", "python/3.10"), {"MODE": "fast", "SEED": "1"})
    assert read.setup == ("cd /data\necho a:b",)
    assert (read.program, read.args) == (("train.py",), ("--epochs", "3"))


@pytest.mark.parametrize("form", TYPED)
def test_a_spec_as_typed_reads_like_a_clean_one(form):
    assert spec(TYPED[form]) == spec(CLEAN)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("time: 1:00:00", {"time": "1:00:00"}),
        ("time: 10:00", {"time": "10:00"}),
        ("time: 010", {"time": "010"}),
        ("account: no", {"account": "no"}),
        ("account: 1e3", {"account": "1e3"}),
        ("begin: 2030-01-01", {"begin": "2030-01-01"}),
        ("array: [1, 3, 5]", {"array": "1,3,5"}),
        ("exclusive: yes", {"exclusive": None}),
        ("exclusive: user", {"exclusive": "user"}),
        ("exclusive: false", {}),
        ("requeue: false", {"no-requeue": None}),
        ("sbatch: [--site-plugin=3, -N2]", {"site-plugin": "3", "nodes": "2"}),
    ],
)
def test_values_mean_what_they_mean_to_sbatch(line, options):
    assert spec(f"{line}\ncommand: hostname").request == options


def test_lines_under_a_key_are_joined_as_yaml_says():
    read = spec("setup:\n  rsync --delete a b\n  --exclude c\ncommand:\n  fit data\n  more\n")
    assert (read.setup, read.program) == (
        ("rsync --delete a b --exclude c",),
        ("fit", "data", "more"),
    )
    assert "line 1: setup: YAML joins" in read.notes[0]


@pytest.mark.parametrize(
    "valid",
    [
        'setup:\n  - "rsync -a\n    store:/data ."',
        "setup:\n  - rsync -a\n    store:/data .",
        "setup:\n  store:/data",
        "args:\n  store:/a\n  backup:/b",
        'setup: "cut -d\t#1"',
        "setup: |\n  cat <<-END\n  \tkey:value  \n  END\n  - *.csv",
        "args: [a,\n  store:/data]",
        "setup: 'cat\n```\nend'",
    ],
)
@pytest.mark.parametrize("slip", ["output: %x.out", "output:\t'%x.out'", "output:'%x.out'"])
def test_a_repair_changes_no_other_value(slip, valid):
    rest = f"\ncommand: a\n{valid}\n"
    assert spec(slip + rest) == spec("output: '%x.out'" + rest)


@pytest.mark.parametrize(
    "text", ["setup: ls\n\t- *.csv", "setup:\n\tstore:/data", "args: [a,\n\tstore:/data]"]
)
def test_mending_a_tab_changes_nothing_else_on_its_line(text):
    assert spec(f"command: a\n{text}") == spec(f"command: a\n{text.expandtabs()}")


@pytest.mark.parametrize("line", ["Note:\xa0a\xa0", "\xa0a", "-\xa0a"])
def test_a_no_break_space_inside_a_block_is_text(line):
    assert spec(f"command: a\nsetup: |\n  cat <<E\n  {line}\n").setup == (f"cat <<E\n{line}",)


def test_utf16_with_no_mark_is_refused_with_the_fix():
    assert "Save it as UTF-8" in refusal("--spec", save(CLEAN.encode("utf-16-be"), "job.yaml"))


@pytest.mark.parametrize(
    "text",
    [
        "setup: |\n\tcat <<-END\n\t\ta",
        "command: a\nmem: 1G\nargs: a\tb",
        "setup:\n  - rm -r tmp\n\t- data",
        "command: a\nsetup:\n\t- a\n    - b",
        "command: a\nsetup: >\n\trsync a\n          b",
        "env:\n  A: 1\n\tB: 2",
    ],
)
def test_a_tab_that_cannot_be_mended_is_named(text):
    assert "line 3: YAML cannot take the tab" in refusal("--spec", save(text, "job.yaml"))


def test_an_alias_is_its_anchors_value():
    assert spec("qos: &x gpu\npartition: *x\ncommand: a").request["partition"] == "gpu"


def test_a_script_is_a_file_and_not_a_name_on_path():
    save("#!/bin/sh\n", "test")
    assert spec("script: test").program == ("./test",)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("command: |\n  prepare\n  python a.py", "one command"),
        ("command: cd data; python a.py", "; would be a plain argument"),
        ("script: a.py --epochs 3", "Use args"),
        ("script: python a.py", "Use command"),
    ],
)
def test_a_program_that_would_run_as_something_else_is_refused(text, words):
    assert words in refusal("--spec", save(text, "job.yaml"))


def test_arguments_and_variables_keep_their_spelling():
    read = spec("script: a.py\nargs: [3.10, no, 0755, null, 1_000]\nenv: {A: on, B: }")
    assert read.args == ("3.10", "no", "0755", "null", "1_000")
    assert read.env == {"A": "on", "B": ""}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("cpus-per-tsk: 4", "cpus-per-tsk: unknown key. Did you mean 'cpus-per-task'?"),
        ("modlues: [gcc]", "Did you mean 'modules'?"),
        ("resources: {partion: x}", "Did you mean 'partition'?"),
        ("time: 2h30m", "Write --time=02:30:00."),
        ("mem: 1.5G", "Write --mem=1536M."),
        ("cpus: many", "a whole number"),
        ("Job_Name: b", "already set on line 2"),
        ("profiler: kernproof", "Did you mean 'kernprof'?"),
        ("interval: soon", "not a length of time"),
        ("hold: maybe", "true or false"),
        ("env: {A B: 1}", "cannot name a variable"),
        ("env: A=two words", "'words' has no value"),
        ("modules: [module purge, gcc]", "under setup"),
        ("modules: -gcc", "a space after each dash"),
        ("command: [a]", "a script or a command"),
        ("args: a > log", "no shell reads this line"),
        ("args: it's", "a quote is not closed"),
        ("setup: [echo a: b]", "put it in quotes"),
        ("constraint: [a|b]", "put it in quotes"),
        ("comment: !important", "comment"),
        ("comment: a: b", "cannot read `comment: a: b`"),
        ("args: [a, b", "cannot read `args: [a, b`"),
        ("results: $NOT_SET/runs", "$NOT_SET is not set"),
    ],
)
def test_a_mistake_names_the_file_the_line_and_the_fix(line, words):
    save(f"script: a.py\njob-name: a\n{line}\n", "job.yaml")
    message = refusal("--spec", "job.yaml")
    assert message.startswith("job.yaml, line 3: ")
    assert words in message


@pytest.mark.parametrize(
    "content",
    [b"\x89PNG\x01\x02", b"[" * 1000, b"- a\n- b", b"a: 1\n---\nb: 2", b"#" * 2**21],
    ids=len,
)
def test_a_file_that_is_no_spec_is_named(content):
    assert "job.yaml" in refusal("--spec", save(content, "job.yaml"))


def test_flags_beat_the_spec_which_beats_the_user_who_beats_the_site(monkeypatch):
    site = write("site.yaml", "account: site\nqos: site\npartition: site\ncomment: site\nmem: 1G")
    monkeypatch.setenv("HPCPROF_SITE_CONFIG", str(site))
    write(".config/hpcprof/config.yaml", "qos: user\npartition: user\ncomment: user")
    write("job.yaml", "partition: spec\ncomment: spec\ncommand: hostname")
    assert request(generate("--spec", "job.yaml", "--comment=flag", "--mem-per-cpu", "2G")) == {
        "job-name": "hostname",
        "account": "site",
        "qos": "user",
        "partition": "spec",
        "comment": "flag",
        "mem-per-cpu": "2G",
    }


def test_config_gives_recording_thresholds_and_policy(monkeypatch):
    monkeypatch.setenv("SCRATCH", "/scratch/me")
    text = "interval: 5s\nresults: $SCRATCH/p\nthresholds: {CPU-low: 65%}\naudit_policy: a.yaml"
    path = write(".config/hpcprof/config.yaml", text)
    config = load_config()
    assert (config.recording.interval, config.recording.results) == (5, "/scratch/me/p")
    assert config.thresholds == {"cpu_low": 0.65}
    assert config.audit_policy == path.with_name("a.yaml")


def test_a_named_config_must_exist(monkeypatch):
    monkeypatch.setenv("HPCPROF_CONFIG", "gone.yaml")
    with pytest.raises(HpcprofError, match=r"HPCPROF_CONFIG names gone\.yaml"):
        load_config()


def test_yaml_is_not_loaded_without_a_config_file(monkeypatch):
    monkeypatch.delenv("HPCPROF_SITE_CONFIG")
    code = "import sys, hpcprof.config as c; print(c.load_config().files, 'yaml' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "() False\n"


def test_a_script_is_found_beside_its_spec():
    program = Path(job("--spec", ROOT / "examples" / "job.yaml").program[0])
    assert program.parent == ROOT / "examples" and program.is_file()

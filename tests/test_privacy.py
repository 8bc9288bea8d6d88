"""Secrets are not stored, and a copy of a source is as private as the original."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcprof.agent.readers import read_bits
from hpcprof.analysis.without_source import without_source
from hpcprof.masking import masked_line, masked_text, masked_words
from tests.html_report import subjects
from tests.report.rendering import render
from tests.support import hpcprof, report_json, write

SECRETS = [
    "t.py --token=SECRET",
    "t.py --api-key SECRET --epochs 3",
    "t.py --db_password 'SECRET SECRET'",
    "t.py '--password=SECRET SECRET'",
    "t.py wandb.apiKey=SECRET",
    "env PGPASSWORD=SECRET AWS_SECRET_ACCESS_KEY=SECRET HF_TOKEN=SECRET psql",
    "git clone https://me:SECRET@example.org/repo",
    "git clone https://SECRETSECRETSECRET@example.org/repo",
    "t.py postgresql://me:SEC@RET@db/name",
    "wget 'https://example.org/f?X-Amz-Signature=SECRET&access_token=SECRET&page=2'",
    "curl -H 'Authorization: Bearer SECRET' -H 'X-Api-Key: SECRET' -u me:SECRET example.org",
    "mysql -h db -pSECRET",
    "t.py postgresql://me@example.org:SECRET@db https://me:SEC/RET@example.org/a",
    "curl 'https://example.org/?a=1&b=2' -sSu me:SECRET",
    "curl -H 'Authorization: ApiKey SECRET' -H 'Cookie: a=1; sid=SECRET'",
    "env HF_TOKEN_READ=SECRET OPENAI_API_KEY_2=SECRET DBPASS=SECRET t.py --secret_id SECRET",
    "t.py --api-keys SECRET --password -SECRET",
    "aws configure set aws_secret_access_key SECRET",
    "bash -c 'podman login -u me -p SECRET; redis-cli -a SECRET; 7z x -pSECRET a.7z'",
    "bash -c 'lftp -u me,SECRET h; smbclient -U me%SECRET //h/s; sqlplus me/SECRET@db'",
    "sshpass -p SECRET ssh there",
    "bash -c 'fit --token SECRET && login --password \"SECRET SECRET\"'",
    """t.py --config '{"user": "me", "password": "SECRET"}'""",
    "t.py ghp_SECRET0123456789abcdef hf_SECRET0123456789abcdefgh AKIASECRET0123456789",
]
HARMLESS = [
    "t.py --max-tokens 512 --tokenizer bert --token-file /secrets/a --passes 3 --monkey 2",
    "sort --key 2 -u a:b",
    "env TOKEN_FILE=/a TOKENIZERS_PARALLELISM=false t.py --secret-name db --bypass all",
    "gzip -P a && mysql db ; mkdir -pv out",
    "t.py --use-token --epochs 3 https://example.org:8080/a@b ssh://git@example.org/a",
    "mkdir -p out && scp a me@host:/path",
]


@pytest.mark.parametrize("command", SECRETS)
def test_a_secret_is_masked(command):
    words = shlex.split(command)
    masked = masked_words(words)
    assert (len(masked), masked[0]) == (len(words), words[0])
    assert "SEC" not in " ".join(masked).replace("AWS_SECRET", "")
    assert "RET@" not in " ".join(masked)


@pytest.mark.parametrize("command", HARMLESS)
def test_other_words_are_kept(command):
    assert masked_words(command.split()) == command.split()
    assert masked_text(command) == command


def test_what_follows_a_secret_is_kept_and_a_cut_leaves_no_part_of_one():
    assert masked_text("f?token=a&page=2 --key=abc -v") == "f?token=***&page=2 --key=*** -v"
    assert "SEC" not in masked_line(["x" * 180, "https://me:" + "SECRET" * 9 + "@h"], 200)


@given(st.lists(st.text(" -=:/@\"'&ptokenscurl").map(str) | st.sampled_from(SECRETS), min_size=1))
def test_masking_keeps_the_words_apart(words):
    assert len(masked_words(words)) == len(words)


def test_no_secret_of_a_command_line_is_stored_and_no_source_is_passed_on():
    code = "import time; time.sleep(0.5)  # INLINE"
    command = [sys.executable, "-Xdev", "-c", code]
    program = f"import subprocess\nsubprocess.run({command})  # SOURCE"
    write("job.py", program).chmod(0o600)
    hpcprof("run", "-q", "job.py", "--token=HUSH", "https://me:HUSH@example.org")
    stored = [path for path in Path("hpcprof-results").rglob("*") if path.is_file()]
    assert not [path for path in stored if b"HUSH" in path.read_bytes()]
    assert report_json()["job"]["command"][2:] == ["--token=***", "https://me:***@example.org"]
    assert [path.stat().st_mode & 0o077 for path in stored if path.name == "sources.zip"] == [0]

    hpcprof("report", "-o", "own.html")
    assert "SOURCE" in Path("own.html").read_text()
    assert Path("own.html").stat().st_mode & 0o077 == 0
    for name in ("page.html", "page.json", "page.md"):
        hpcprof("report", "--no-source", "--all", "-o", name)
        text = Path(name).read_text()
        assert "job.py" in text
        assert "SOURCE" not in text and "INLINE" not in text
    assert Path("page.html").stat().st_mode == write("usual", "").stat().st_mode


def test_code_on_the_command_line_is_not_the_jobs_name():
    hpcprof("run", "-q", "--", sys.executable, "-W", "ignore", "-c", "INLINE = 1")
    assert report_json()["job"]["name"].startswith("python")
    assert "INLINE" not in hpcprof("report", "--no-source", "--format", "html").stdout


@pytest.mark.parametrize("subject", [subjects.array, subjects.study, subjects.summary])
def test_every_kind_of_report_can_do_without_its_source(subject):
    whole = subject()
    quoted = {line["source"].strip() for line in json.loads(render(whole, "json"))["lines"]}
    shared = without_source(whole)
    assert quoted and shared.verdict == whole.verdict
    for format in ("json", "html", "markdown", "text"):
        assert not [text for text in quoted if text in render(shared, format)]


def test_a_record_with_secrets_shows_none():
    hpcprof("run", "-q", sys.executable, "-c", "pass")
    (path,) = Path("hpcprof-results").glob("*/manifest.json")
    manifest = json.loads(path.read_text())
    manifest["job"]["command"] += ["--password", "HUSH"]
    path.write_text(json.dumps(manifest))
    assert "HUSH" not in hpcprof("report", "--format", "html").stdout


@pytest.mark.parametrize(
    ("file", "folder", "copy"),
    [(0o644, 0o755, 0o666), (0o640, 0o755, 0o660), (0o644, 0o700, 0o600), (0o604, 0o755, 0o600)],
)
def test_a_copy_is_open_only_to_those_who_can_reach_the_original(file, folder, copy):
    source = write("home/code.py", "")
    source.chmod(file)
    source.parent.chmod(folder)
    os.mkdir("results")
    assert read_bits(str(source), "results") == copy


def test_a_copy_is_not_opened_to_another_group():
    if os.geteuid():
        pytest.skip("giving a file to any group needs root")
    source = write("code.py", "")
    source.chmod(0o640)
    os.chown(source, -1, 4321)
    assert read_bits(str(source), ".") == 0o600

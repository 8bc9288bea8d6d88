"""``--from``: a profiled script behaves as the original did."""

import os
import sys
from pathlib import Path

import pytest

from hpcprof.slurm.directives import parse_script
from hpcprof.slurm.prologue import remove_prologue
from hpcprof.slurm.render import render
from hpcprof.slurm.scriptfile import to_bytes
from tests.slurm.helpers import (
    execute,
    generate,
    job,
    recorded_runs,
    refusal,
    request,
    save,
    without_hpcprof,
)
from tests.support import hpcprof, need_program, write

SH = """
trap 'echo trapped' EXIT
echo "options $-, name ${0##*/}"
printf '<%s>' "$@"
read -r line; echo "$line"
cd /; pwd
sleep 0.05 &
wait
command -v from_startup >/dev/null && from_startup
echo to stderr >&2
exit 3
"""
CSH = """
echo "name $0:t"
/usr/bin/printf '<%s>' $argv:q
echo $<
if ($?from_startup) echo $from_startup
false
exit 3
"""
PYTHON = '''\
"""The docstring."""
from __future__ import (
    annotations,
)
import sys
print(__doc__, sys.argv[1:], input(), sys.flags.optimize, [n for n in dir() if "hpcprof" in n])
sys.exit(3)
'''
SHEBANGS = {
    "/bin/bash": SH,
    "/bin/bash -l": SH,
    "/bin/bash --login": SH,
    "/bin/bash -eux": "printf '<%s>' \"$@\"\nfalse\necho not reached\n",
    "/usr/bin/env -S bash -leu": SH,
    "/bin/sh -eu": SH,
    "/bin/zsh": SH,
    "/usr/bin/env zsh": SH,
    "/bin/tcsh": CSH,
    "/bin/tcsh -fe": CSH,
    f"{sys.executable} -O": PYTHON,
    "/usr/bin/env perl": 'print "@ARGV"; exit 3;\n',
}
ARGS = ("a b", "", "$x", "*")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Start-up files that speak, define what is not exported, and replace PYTHONPATH."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("ZDOTDIR", raising=False)
    startup = "echo starting; from_startup() { echo defined; }; export PYTHONPATH=/site\n"
    write(".bash_profile", startup)
    write(".bashrc", startup)
    write(".zshenv", startup)
    write(".tcshrc", "echo starting\nset from_startup = defined\nsetenv PYTHONPATH /site\n")


def original(shebang, body):
    need_program(next(word for word in reversed(shebang.split()) if not word.startswith("-")))
    Path("original").mkdir(exist_ok=True)
    return save(f"#!{shebang}\n#SBATCH -c 1\n{body}", "original/job")


def behaviour(done):
    errors = [line for line in done.stderr.splitlines() if not line.startswith("hpcprof: ")]
    return done.returncode, done.stdout, errors


@pytest.mark.parametrize("shebang", SHEBANGS, ids=lambda line: line.rpartition("/")[2])
def test_it_behaves_as_before_with_and_without_hpcprof(shebang, home):
    source = original(shebang, SHEBANGS[shebang])
    expected = behaviour(execute(source, *ARGS))
    assert expected[0] and "a b" in expected[1]
    text = generate("--from", source)

    assert behaviour(execute(save(text, "job"), *ARGS)) == expected
    assert len(recorded_runs()) == 1

    done = execute(save(without_hpcprof(text), "job"), *ARGS)
    assert behaviour(done) == expected
    assert done.stderr.count("hpcprof: ") == 1
    assert len(recorded_runs()) == 1


@pytest.mark.parametrize("shebang", ["/bin/bash -l", "/bin/bash -i", "/bin/zsh", "/bin/tcsh"])
def test_start_up_files_do_not_lose_the_probe(shebang, home):
    script = original(shebang, "printenv PYTHONPATH\n")
    assert execute(save(generate("--from", script))).stdout.splitlines()[-1] == "/site"
    done = execute(save(generate("--profiler", "kernprof", "--from", script)))
    assert done.stdout.count("starting") == 1
    probe, site = done.stdout.splitlines()[-1].split(":")
    assert (Path(probe, "sitecustomize.py").is_file(), site) == (True, "/site")


@pytest.mark.parametrize(
    "shebang", ["/bin/bash", "/bin/sh -eu", "/bin/tcsh", f"{sys.executable} -O"]
)
def test_arguments_given_to_generate_are_the_default(shebang, home):
    source = original(shebang, SHEBANGS[shebang])
    args = ("a b", "it's", "$(x)!", "--flag")
    script = save(without_hpcprof(generate("--from", source, *args)), "job")
    assert execute(script).stdout == execute(source, *args).stdout
    assert execute(script, "other").stdout == execute(source, "other").stdout


@pytest.mark.parametrize("shebang", [line for line in SHEBANGS if "perl" not in line])
def test_no_byte_changes_and_twice_does_not_nest(shebang):
    source = original(shebang, SHEBANGS[shebang] + "# caf\udce9\x0c, with no last newline")
    once = generate("--from", source)
    assert to_bytes(remove_prologue(once)) == source.read_bytes()
    assert generate("--from", save(once)) == once
    again = generate("--profiler=none", "--from", save(once))
    assert "--profiler=none" in again and "--profiler=auto" not in again


def test_bytes_that_are_not_utf8_reach_stdout():
    body = b"\n# Latin-1\necho caf\xe9\n"
    save(b"#!/bin/sh\n#SBATCH -c 1\n" + body, "job")
    assert hpcprof("generate", "--from", "job", text=False).stdout.endswith(body)


def test_a_python_encoding_line_stays_second():
    source = save(f"#!{sys.executable}\n# coding: latin-1\nprint(ord('\udce9'))\n", "job")
    assert execute(save(generate("-c", "1", "--from", source))).stdout == "233\n"


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (b"#!/bin/sh\r\n#SBATCH -c 2\r\ndate\r\n", "CRLF"),
        (b"\xef\xbb\xbf#!/bin/sh\n#SBATCH -c 2\ndate\n", "BOM"),
        ("#!/bin/sh\n#SBATCH -c 2\ndate\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_an_editors_marks_are_mended_with_a_note(content, word):
    rendered = render(job("--from", save(content, "job")))
    assert remove_prologue(rendered.text) == "#!/bin/sh\n#SBATCH -c 2\ndate\n"
    assert word in rendered.notes[0]
    assert Path("job").read_bytes() == content


@pytest.mark.parametrize(
    "content",
    ["#!/bin/sh\ndate\n".encode("utf-16-le"), "#!/bin/sh\ndate\n".encode("utf-16")[:-1]],
    ids=["no mark", "half a character"],
)
def test_utf16_that_cannot_be_mended_is_named(content):
    message = refusal("--from", save(content, "job"))
    assert "UTF-16" in message and "as UTF-8" in message and "\n" not in message


def test_what_sbatch_would_refuse_is_refused_with_its_line():
    save("#!/bin/sh\n#SBATCH -c 2\n#SBATCH -t 1h\n", "job")
    assert refusal("--from", "job").startswith("job, line 3: '1h' is not a valid --time.")


def test_flags_beat_the_script_and_the_config_leaves_it_alone():
    write(".config/hpcprof/config.yaml", "partition: other\ninterval: 3")
    save("#!/bin/sh\n#SBATCH -c 2 -t 5\ndate\n#SBATCH -N 9\n", "job")
    text = generate("-t", "7", "--from", "job")
    assert request(text) == {"cpus-per-task": "2", "time": "7"}
    assert "--interval=3" in text and "--time-limit=420" in text


@pytest.mark.parametrize("divider", ["#SBATCH hetjob\n#SBATCH", "#SBATCH hetjob"])
def test_flags_apply_to_each_part_of_a_heterogeneous_job(divider):
    save(f"#!/bin/sh\n#SBATCH -c 2\n{divider} -c 3\ndate\n", "job")
    rendered = render(job("-c", "4", "--from", "job"))
    assert "only the first part" in rendered.notes[0]
    parts = parse_script(rendered.text).components
    assert [part["cpus-per-task"].value for part in parts] == ["4", "4"]


def test_the_recorded_limit_is_the_one_that_sbatch_uses(monkeypatch):
    save("#!/bin/sh\n#SBATCH -t 5\n#PBS -l walltime=10:00\ndate\n", "job")
    assert "--time-limit=600 " in generate("--from", "job")
    monkeypatch.setenv("SBATCH_TIMELIMIT", "20")
    assert "--time-limit=1200 " in generate("--from", "job")


def test_by_hand_it_is_recorded_unless_it_is_sourced_or_piped_in():
    script = save(generate("--from", original("/bin/bash", "echo once\n")))
    script.chmod(0o644)
    outer = save(f"#!/bin/bash\necho outer\n. {script}\n", "outer")
    assert execute(outer).stdout == "outer\nonce\n"
    assert execute("sh", "-c", f"bash <{script}").stdout == "once\n"
    assert recorded_runs() == []
    assert execute("bash", script.name).stdout == "once\n"
    assert len(recorded_runs()) == 1


def test_a_job_submitted_by_a_profiled_job_is_recorded_itself():
    script = save(generate("--from", original("/bin/bash", "printenv HPCPROF_JOB\n")))
    assert execute(script, HPCPROF_JOB="7", SLURM_JOB_ID="8").stdout == "8\n"


@pytest.mark.parametrize("shebang", ["/bin/sh -eu", "/bin/bash -l", "/bin/tcsh -e"])
def test_marks_in_a_script_that_it_runs_survive_a_missing_hpcprof(shebang, home):
    write("a.py", "from tools import work\nwork.run()\n")
    write("tools/work.py", "@profile\ndef run():\n    print('ran')\n")
    python = os.path.realpath(sys.executable)
    text = generate("--from", original(shebang, f"{python} $HOME/a.py\n"))
    assert execute(save(without_hpcprof(text))).stdout.endswith("ran\n")

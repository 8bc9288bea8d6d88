"""The product as a newcomer meets it: the wheel, the README, the help and the manual."""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from hpcprof.cli.main import COMMANDS, load_command, main
from tests.support import ROOT, hpcprof, unavailable, wait_until, write

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The bin folder of a new venv with a built wheel, which borrows only its dependencies."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    venv.create(folder / "env", symlinks=True)
    install = ["install", "--no-deps", "--no-index", "--no-compile", *folder.glob("*.whl")]
    pip = [sys.executable, "-m", "pip", "--python", folder / "env/bin/python"]
    subprocess.run([*pip, *install], check=True, capture_output=True)
    (site_packages,) = folder.glob("env/lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "env/bin"


@pytest.fixture
def outside_the_checkout(isolated, installed, monkeypatch):
    monkeypatch.setenv("PATH", str(installed), prepend=os.pathsep)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    shutil.copytree(ROOT / "examples", "examples")
    where = shell("python -c 'import hpcprof; print(hpcprof.__file__)'")
    assert where.startswith(str(installed.parent))


def shell(command):
    done = subprocess.run(
        ["bash", "-ec", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0, f"{command}: {done.stdout}"
    return done.stdout


def test_the_wheel_generates_and_runs_a_job(outside_the_checkout):
    write("job.py", "@profile\ndef main():\n    for _ in range(7):\n        pass\nmain()")
    shell("hpcprof generate -c 1 job.py > job.sbatch; bash job.sbatch")
    assert re.search(r"^ +4 +7 .* pass$", shell("hpcprof report"), re.MULTILINE)
    assert "<html" in shell("hpcprof report --format html")


def test_the_readmes_commands_work_from_the_wheel(outside_the_checkout, slurm):
    blocks = re.findall(r"```sh\n(.*?)```", MANUAL[0].read_text(), re.DOTALL)
    # Those that start from a job id have a test of their own.
    blocks = [block for block in blocks if "hpcprof attach" not in block]
    commands = [line for line in "".join(blocks).splitlines() if line.startswith("hpcprof ")]
    printed = {}
    for command in commands:
        printed.setdefault(command.split()[1], shell(command))
    source = (ROOT / "examples/featurize.py").read_text().splitlines()
    serial_line = next(n for n, text in enumerate(source, 1) if "for molecule in" in text)
    assert "COMPLETED" in printed["submit"]
    assert f"featurize.py:{serial_line}" in printed["submit"]
    assert "By user" in printed["audit"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_loads_nothing_heavy(command):
    done = hpcprof(command, "--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert f"hpcprof {command}" in done.stdout.partition("examples:")[2]
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"jinja2", "numpy", "pandas", "rich", "yaml"}


def test_a_mistyped_command_names_the_nearest():
    assert "Did you mean 'report'?" in hpcprof("reprot", status=2).stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_names_every_option(command):
    manual = "".join(page.read_text() for page in MANUAL)
    actions = load_command(command).build_parser()._actions
    spellings = [action.option_strings for action in actions if action.option_strings]
    assert [names for names in spellings if not any(name in manual for name in names)] == []


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_the_manuals_links_lead_somewhere(page):
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


@pytest.mark.parametrize(
    ("start", "prepare"),
    [("bash --norc", "true"), ("zsh -f", "autoload compinit; compinit -uD")],
)
def test_tab_completes_commands_options_and_files(start, prepare):
    name = start.split()[0]
    if not (shutil.which(name) and shutil.which("tmux")):
        unavailable(f"{name} or tmux is not installed")
    Path("script").write_text(hpcprof("completion", name).stdout)
    write("train.py", "")
    tmux = "tmux -S socket -f /dev/null"
    shell(f"{tmux} new -d -x 200 {start}")
    try:
        keys = [f'{prepare}; eval "$(cat script)"; touch loaded', "Enter"]
        shell(f"{tmux} send-keys {shlex.join(keys)}")
        wait_until(Path("loaded").exists)
        keys = ["hpcprof sub", "Tab", "--profiler sam", "Tab", "--parti", "Tab", "x tra", "Tab"]
        shell(f"{tmux} send-keys {shlex.join(keys)}")
        typed = re.compile("hpcprof submit --profiler sample --partition[ =]x train.py")
        wait_until(lambda: typed.search(shell(f"{tmux} capture-pane -p")), timeout=10)
    finally:
        shell(f"{tmux} kill-server")


def test_a_command_can_print_to_a_stream_of_text_alone():
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(["generate", "-c", "3", "true"]) == 0
    assert "#SBATCH --cpus-per-task=3" in printed.getvalue()

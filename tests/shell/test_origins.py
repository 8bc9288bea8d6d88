"""Real shells, each of whose commands carries its true line in a variable that is no argument."""

import os
import re
import subprocess
import textwrap
import time
from collections import defaultdict
from pathlib import Path

import psutil
import pytest

from hpcprof.agent import clock
from hpcprof.agent.discovery import Discovery
from hpcprof.agent.ledger import Ledger
from hpcprof.agent.shell.library import Library
from hpcprof.agent.shell.origins import Origins
from hpcprof.record.settings import Recording
from tests.support import need_program, write

SHELLS = ["bash", "dash", "zsh"]


def script(name, text):
    """`@` becomes the line's place, and `hold` is a program that runs until it has been seen."""
    lines = textwrap.dedent(text).lstrip("\n").split("\n")
    numbered = [re.sub(r"@(?= )", f"AT={name}:{n}", line) for n, line in enumerate(lines, 1)]
    write(name, "\n".join(numbered)).chmod(0o755)


def places(shell, name="job.sh"):
    """What was said of each true place."""
    write("tools/.hidden/hold", '#!/bin/sh\nwhile [ ! -e "$SEEN/$$" ]; do sleep 0.02; done\n')
    tools = Path("tools/.hidden").absolute()
    (tools / "hold").chmod(0o755)
    (tools / "other").symlink_to("hold")
    (seen := Path("seen").absolute()).mkdir()
    command = (need_program(shell), name)
    environ = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}", "SEEN": str(seen)}
    root = subprocess.Popen(["sh", "-c", '"$@"; exit $?', "-", *command], env=environ)
    ledger = Ledger(Discovery(root.pid))
    origins, said = Origins(Library(Recording(command=command), {})), defaultdict(set)
    held = []
    while root.poll() is None:
        ledger.read(clock.now())
        origins.follow(ledger, clock.now())
        for process in held:
            place = psutil.Process(process.pid).environ()["AT"]
            file, line = process.script_line or ("", None)
            said[place].add(line and f"{os.path.relpath(file)}:{line}")
            (seen / str(process.pid)).touch()
        held = [
            process
            for process in ledger.living.values()
            if process.stat.name in ("hold", "other") and not process.stat.forked
            if not (seen / str(process.pid)).exists()
        ]
        time.sleep(0.02)
    assert root.returncode == 0
    return dict(said)


def assert_exact(said, count):
    assert said == {place: {place} for place in said}
    assert len(said) == count


@pytest.mark.parametrize("shell", SHELLS)
def test_lines_within_compound_commands(shell):
    script(
        "job.sh",
        r"""
        tool=other
        align() {
            @ hold align "$1" \
                --threads 2 |
                @ hold sort -o "$1.bam" |
                @ hold pack
        }
        for sample in a 'b c'; do
            align "$sample"
            cat > /dev/null <<END
        hold index a "it's
        END
            @ env X=1 nice -n 1 hold index "$sample" # hold count
            case $sample in
                a|z) @ $tool index *.sh ;;
                (*) n=$(@ hold count "$(( 1 + (2) ))") ;;
            esac
        done
        if true; then
            @ hold same > one.txt
            @ hold same > two.txt
            (cd /; @ hold inner; true) &
            @ timeout 60 hold 'quoted  word' &
            wait
        fi
        @ exec hold last
        """,
    )
    assert_exact(places(shell), 11)


@pytest.mark.parametrize("shell", SHELLS)
def test_the_innermost_script_and_sourced_files(shell):
    script("lib/steps.sh", "step() {\n  @ hold step\n}\n@ hold sourced\n")
    script("inner.sh", "#!/bin/sh\n@ hold one\n@ hold two\ntrue\n")
    script(".snakemake/made.sh", "hold made\ntrue\n")
    script(
        "job.sh",
        """
        . "$(dirname "$0")/lib/steps.sh"
        step
        ./inner.sh
        @ bash .snakemake/made.sh
        @ bash -c 'hold inline; true'
        true
        """,
    )
    assert_exact(places(shell), 6)


def test_bash_tells_like_commands_apart_by_its_place_in_the_file():
    script("job.sh", "@ hold x\n@ hold x\n@ hold y &\n@ hold z &\nwait\n@ hold x\n")
    assert_exact(places("bash"), 5)


@pytest.mark.parametrize("shell", SHELLS)
def test_commands_that_cannot_be_told_apart_get_no_line(shell):
    script("job.sh", "for i in 1 2; do\n  @ hold x\n  @ hold x\ndone\n")
    assert places(shell) == {"job.sh:2": {None}, "job.sh:3": {None}}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_trap_is_not_taken_for_the_last_line(shell):
    script("job.sh", "save() {\n  @ hold save\n}\ntrap save EXIT\n@ hold work\n")
    assert_exact(places(shell), 2)


def test_a_shell_that_becomes_another_is_followed():
    script("second.sh", "@ hold b\n@ hold c\ntrue\n")
    script("job.sh", "@ hold a\nexec bash second.sh\n")
    assert_exact(places("bash"), 3)


def test_a_variable_whose_value_is_not_known_leads_to_no_wrong_line():
    script(
        "job.sh",
        """
        if false; then option=-v; fi
        program=$(echo hold)
        n=0
        for i in 1; do
            @ other $option x
            @ other x
            @ $program y
            @ hold y
            ((++n))
            @ other $n
            @ other 1
            @ $program only here
        done
        """,
    )
    said = places("bash")
    assert said.pop("job.sh:12") == {"job.sh:12"}
    assert said == {f"job.sh:{line}": {None} for line in (5, 6, 7, 8, 10, 11)}


def test_syntax_that_is_not_understood_leads_to_no_wrong_line():
    script("job.sh", "@ hold a\nforeach x (1)\n  @ hold b\nend\nrepeat 1 { @ hold c }\n(( 1 ))\n")
    assert all(lines <= {place, None} for place, lines in places("zsh").items())

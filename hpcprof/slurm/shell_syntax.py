"""A script's syntax, as its own shell judges it with -n, which runs none of it."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterator

from hpcprof.slurm.directives import Script
from hpcprof.slurm.problem import Problem
from hpcprof.slurm.scriptfile import to_bytes
from hpcprof.slurm.shebang import Shebang

# Never the script's own path to it, which could name any program.
_SYSTEM_PATH = "/bin:/usr/bin"
_PATIENCE_SECONDS = 10
_COMPLAINT = re.compile(
    r"(?im)^\S*/dev/stdin(?:: ?(?:line )?|\[)(\d+)\]?: (?:warning: )?"
    r"(.*(?:syntax error|parse error|unmatched|unexpected|here-document).*)"
)
_ENDS_THE_SCRIPT = re.compile(r"exit\b|exec\s+[^\s\d<>&]")


def syntax_problems(script: Script, *, for_this_site: bool) -> Iterator[Problem]:
    shebang = Shebang.parse(script.lines[0])
    shell = os.path.basename(shebang.interpreter)
    if not script.lines[0].startswith("#!") or shebang.family not in ("bash", "sh", "zsh"):
        return
    if not (found := _complaint(shell, script.lines)):
        return
    line, said = found
    # A shell reads as it goes, so what follows the last command may be data.
    for at in (at for at, text in enumerate(script.lines[:line]) if _ENDS_THE_SCRIPT.match(text)):
        if not _complaint(shell, [*script.lines[: at + 1], ""]):
            return
    message = f"{shell} cannot read the script, so the job stops here: {said}."
    if "here-document" in said:
        start = re.search(r"at line (\d+)", said)
        message = "This here-document never ends, so it takes in the rest of the script."
        fix = "Put its last word alone on a line, with no space before or after."
        yield Problem("shell-syntax", "warning", int(start[1]) if start else line, message, fix)
    elif shell == "sh" and not _complaint("bash", script.lines):
        # At many sites sh is bash.
        fix = "It is written for bash: make the first line #!/bin/bash."
        yield Problem("shell-syntax", "error" if for_this_site else "warning", line, message, fix)
    else:
        fix = "Look here and above for a quote, a bracket, `fi` or `done` too many or too few."
        yield Problem("shell-syntax", "error", line, message, fix)


def _complaint(shell: str, lines: list[str]) -> tuple[int, str] | None:
    """The first, with its line. None also where that shell is not installed."""
    if not (program := shutil.which(shell, path=_SYSTEM_PATH)):
        return None
    text = "\n".join(lines)
    # -n does not run the script's `shopt`, nor the files that it sources.
    has_extglob = shell.startswith("bash") and re.search(r"extglob|(?m:^\s*(source|\.) )", text)
    options = ["-O", "extglob"] if has_extglob else ["-f"] if shell.startswith("zsh") else []
    try:
        done = subprocess.run(
            [program, *options, "-n", "/dev/stdin"],
            input=to_bytes(text),
            capture_output=True,
            env={},
            timeout=_PATIENCE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = _COMPLAINT.search(done.stderr.decode(errors="replace"))
    last = len(text.rstrip("\n").split("\n"))
    return (min(int(found[1]), last), found[2].rstrip(".")) if found else None

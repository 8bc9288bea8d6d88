"""What a shell script does with PYTHONPATH, where it matters that the variable was empty."""

from __future__ import annotations

import re

# The lines that slurm/prologue.py adds to a script.
PROLOGUE = re.compile(r"(?ms)^# >>> hpcprof\b.*?^# <<< hpcprof$\n?")
_COMMENT = re.compile(r"(?m)^[ \t]*#.*")
# These are not compiled here, because that would slow every job's start and few jobs need them.
_VALUE = r"""(\$PYTHONPATH\b|\$\{PYTHONPATH(:?-)?\})"""
_GUARDED = r"\$\{PYTHONPATH:?\+([^{}]|\{[^{}]*\})*\}"
_JOINED = rf"""{_VALUE}["']?:|:["']?{_VALUE}|\bPYTHONPATH\+="""
_TESTED = (
    r"""\$\{PYTHONPATH:?([=?]|-[^}])|\$\{?[?#+]PYTHONPATH|-v\s+PYTHONPATH\b"""
    r"""|(\[|\btest|\bcase|\bif\s*\()\s.*\$\{?PYTHONPATH\b"""
)


def own_lines(text: str) -> str:
    """Without comments and hpcprof's prologue, and with every line still at its number."""
    text = PROLOGUE.sub(lambda found: "\n" * found[0].count("\n"), text)
    return _COMMENT.sub("", text)


class PythonPathUse:
    def __init__(self) -> None:
        self.tested_in: str | None = None  # as in ${PYTHONPATH:-lib} or [ -z "$PYTHONPATH" ]
        self.joined_in: str | None = None  # $PYTHONPATH:lib, which leaves an empty entry
        self.guarded = False  # ${PYTHONPATH:+$PYTHONPATH:}lib, which is right either way
        self.adds_probe = False  # the script puts the probe's entry in place itself

    def read(self, text: str, name: str) -> None:
        for line in text.splitlines() if "PYTHONPATH" in text else ():
            if "HPCPROF_PYTHONPATH" in line:
                self.adds_probe |= bool(re.search(r"\bPYTHONPATH[= ]", line))
            elif re.search(_TESTED, line):
                self.tested_in = self.tested_in or name
            elif re.search(_JOINED, re.sub(_GUARDED, "", line)):
                self.joined_in = self.joined_in or name
            elif re.search(_GUARDED, line):
                self.guarded = True

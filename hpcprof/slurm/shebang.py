"""A script's first line: which interpreter runs it, and with what options."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import dataclass

_FAMILIES = {
    "bash": r"bash[\d.-]*",
    "zsh": r"zsh[\d.-]*",
    "sh": r"sh|dash|ash|m?ksh\d*",
    "csh": r"t?csh|bsd-csh",
    "python": r"(python|pypy)[\d.]*t?|uv",
}


@dataclass(frozen=True)
class Shebang:
    # As the kernel passes them: the program, then the rest of the line as one argument.
    argv: tuple[str, ...]
    interpreter: str
    options: tuple[str, ...]

    @classmethod
    def parse(cls, line: str) -> Shebang:
        # With a bare #!, the kernel refuses the file and a calling shell runs it itself.
        argv = tuple(line[2:].strip().split(maxsplit=1)) or ("/bin/sh",)
        words = " ".join(argv).split()
        if os.path.basename(words[0]) == "env":
            rest = re.sub(r"^(-\w*S|--split-string=)", "", " ".join(words[1:])).split()
            while rest and (rest[0].startswith("-") or "=" in rest[0]):
                rest.pop(0)
            words = rest or words
        return cls(argv, words[0], tuple(words[1:]))

    @property
    def family(self) -> str | None:
        name = os.path.basename(self.interpreter)
        return next((key for key, names in _FAMILIES.items() if re.fullmatch(names, name)), None)

    @property
    def python_options(self) -> tuple[str, ...]:
        return () if os.path.basename(self.interpreter) == "uv" else self.options

    def has(self, letter: str) -> bool:
        return any(re.fullmatch(f"-[a-zA-Z]*{letter}[a-zA-Z]*", word) for word in self.options)

    @property
    def reads_startup_files(self) -> bool:
        if self.family in ("zsh", "csh"):
            return not self.has("f")
        return self.family != "python" and (self.has("[il]") or "--login" in self.options)

    def without_startup_files(self) -> str | None:
        """A first line that starts this shell without start-up files, if one can be written."""
        if self.family not in ("zsh", "csh"):
            through_env = f"{self.argv[0]} " if self.argv[0] != self.interpreter else ""
            return f"#!{through_env}{self.interpreter}"
        # env cannot pass -f on older systems, and only a system path is the same on every node.
        path = shutil.which(self.interpreter, path="/bin:/usr/bin")
        if self.argv[0] == self.interpreter:
            path = self.interpreter
        return f"#!{path} -f" if path else None

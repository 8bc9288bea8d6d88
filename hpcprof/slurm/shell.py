"""Just enough of a script's syntax to tell its commands from the text that it holds."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

_TOKEN = re.compile(
    r"""
      (?<![^\s;])\#[^\n]*                                       # a comment
    | \\. | <<<                                                 # what starts no string
    | \"{3}.*?\"{3} | '{3}.*?'{3}                               # Python's strings
    | '[^']*' | "(?:\\.|[^"\\])*"
    | <<-?[ \t]*['"\\]?([^\s'";&|<>()]+).*?\n[ \t]*\1[ \t]*$    # a here-document
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_STRING = r"""'[^']*'|"(?:\\.|\$\([^()]*\)|(?!\$\([^()]*\))[^"\\])*\""""
_PRINTING = re.compile(
    rf"""
      (?<![^\s;])\#[^\n]*
    | (?P<start>(?:^|[;&|({{]|\b(?:then|do|else)\b)[ \t]*)
      (?P<command>
          cat[ \t]*<<-?[ \t]*['"\\]?(?P<end>\w+)['"]?[ \t]*\n.*?^[ \t]*(?P=end)$
        | (?:echo|printf|print|printenv|which|type|env(?=[ \t]*\|)|scontrol[ \t]+show)(?![\w=./-])
          (?:{_STRING}|\$?\((?:[^()]|\([^()]*\))*\)|`[^`]*`|\\.|>&|&>
             |\|[ \t]*(?=(?:tee|grep|sort|uniq|wc|tr)\b)|[^;&|()`'"\\\n])*
      )(?P<piped>\|(?!\|))?
    | \\. | {_STRING}
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_TO_A_FILE = re.compile(r""">[ \t]*["']?([^\s"'&>]+)["']?[ \t]*$""")
_SUBSTITUTION = re.compile(r"(?:\$\(|`)\s*(?:srun|mpirun|mpiexec)\b[^)`\n]*")
_COPY_OF_A_VARIABLE = re.compile(
    r"""(?m)^[ \t]*(\w+)=["']?\$(?:\{?\w+\}?|\(scontrol [^)\n]*\))["']?$"""
)


def without_printing(text: str) -> str:
    """With each command that only shows something made a `:`, and every line at its number."""

    words = re.findall(r"""(>[ \t]*["']?)?([^\s"'&<>;|()=]+)""", text)
    read = {word for is_written, word in words if not is_written}

    def blanked(found: re.Match[str]) -> str:
        if not (command := found["command"]) or found["piped"]:
            return found[0]
        # What goes to a file that something else reads may be a list of hosts, or of commands.
        file = _TO_A_FILE.search(command)
        if file and not file[1].startswith("/dev/") and file[1] in read:
            return found[0]
        launches = "".join(f" {launch}" for launch in _SUBSTITUTION.findall(command))
        return f"{found['start']}:{launches}" + "\n" * command.count("\n")

    def if_used(copy: re.Match[str]) -> str:
        is_own = not copy[1].endswith("THREADS")
        return ":" if is_own and uses[copy[1]] == 1 else copy[0]

    shown = _PRINTING.sub(blanked, text)
    uses = Counter(re.findall(r"\w+", shown))
    return _COPY_OF_A_VARIABLE.sub(if_used, shown)


def without_comments(text: str) -> str:
    return re.sub(r"(?m)(^|[ \t])#.*", "", text)


def quoted_lines(lines: Sequence[str]) -> set[int]:
    """The lines that start inside a string or a here-document, which may be another job's."""
    text = "\n".join(lines)
    inside: set[int] = set()
    number, counted = 1, 0
    for token in _TOKEN.finditer(text):
        if not token[0].startswith("\\"):
            first = number + text.count("\n", counted, token.start())
            number, counted = first + token[0].count("\n"), token.end()
            inside.update(range(first + 1, number + 1))
    return inside

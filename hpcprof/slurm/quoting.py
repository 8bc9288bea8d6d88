"""Users' text as one shell word, in forms that shellcheck accepts."""

from __future__ import annotations

import os
import re

from hpcprof.errors import HpcprofError

# The one way to ask for a variable's value in an argument: ${{SLURM_ARRAY_TASK_ID}}.
PLACEHOLDER = re.compile(r"\$\{\{ *([A-Za-z_][A-Za-z0-9_]*) *\}\}")
_PLAIN = re.compile(r"[\w@%+:,./-][\w@%+=:,./-]*", re.ASCII)
_KEYWORDS = ("do", "done", "elif", "else", "esac", "fi", "then")


def bash_word(text: str) -> str:
    """A line break is written as ``\\n``, so no text can start a line and pass for a directive."""
    if text.isprintable() and not re.search("^~|[\u2018\u2019\u201c\u201d\u2033\u2036]", text):
        return sh_word(text)
    return "$'" + "".join(map(_escape, text)) + "'"


def bash_word_with_variables(text: str) -> str:
    parts = PLACEHOLDER.split(text)
    if len(parts) == 1:
        return bash_word(text)
    if "".join(parts).isprintable():
        inner = (f"${{{part}}}" if i % 2 else _in_quotes(part) for i, part in enumerate(parts))
        return f'"{"".join(inner)}"'
    words = (f'"${{{part}}}"' if i % 2 else bash_word(part) for i, part in enumerate(parts))
    return "".join(words)


def sh_word(text: str) -> str:
    _require_one_line(text)
    return text if _PLAIN.fullmatch(text) and text not in _KEYWORDS else f'"{_in_quotes(text)}"'


def csh_word(text: str) -> str:
    _require_one_line(text)
    if _PLAIN.fullmatch(text):
        return text
    # csh expands ! even inside single quotes.
    return "'" + re.sub(r"['!\\]", r"'\\\g<0>'", text) + "'"


def _in_quotes(text: str) -> str:
    return re.sub(r'["$`\\]', r"\\\g<0>", text)


def _escape(char: str) -> str:
    named = {"\n": r"\n", "\t": r"\t", "\r": r"\r", "'": r"\'", "\\": r"\\"}
    if char in named or " " <= char <= "~":
        return named.get(char, char)
    return "".join(f"\\x{byte:02x}" for byte in os.fsencode(char))


def _require_one_line(text: str) -> None:
    if "\n" in text or "\r" in text:
        raise HpcprofError(
            f"{text!r} holds a line break, which this script's shell cannot quote. "
            "Leave it out here; an argument can follow the script's name on sbatch's command line."
        )

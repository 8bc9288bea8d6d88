"""Finds what sets a program's number of workers: an option, an argument or a variable."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hpcprof.analysis.code_model import Line
from hpcprof.analysis.remedies.model import Suspect
from hpcprof.analysis.remedies.statements import Code, Statement

_SHELL_VALUE = r"""\d+%?(?![\w.])|-1\b|auto\b|"?\$(?:\{[^}]*\}|\([^)]*\)+|\w+)"?|\{threads\}"""
_WHOLE_MACHINE = r"sched_getaffinity|cpu_count|\bnproc\b|(detect|available)Cores"
_ARITHMETIC = r"/|\bmin\(|[\w)]\s*-\s*\d"


class Count(NamedTuple):
    before: str
    value: str  # as the script has it, or else as the process got it
    after: str
    number: int | None  # what the value came to, if that is known
    line: Line | None
    language: str  # of that line: shell, python or other

    @property
    def text(self) -> str:
        return self.with_value(self.value)

    def with_value(self, value: str) -> str:
        return f"{self.before}{value}{self.after}"

    def limits(self, suspect: Suspect, every_core: Sequence[str] = ()) -> bool:
        value = self.value.strip("\"'")
        if value in ("", "None", "auto", "100%", *every_core) or str(self.number) in every_core:
            return False
        if self.number is not None:
            return 0 <= self.number < suspect.cpus
        # Slurm's variable is only set for a job that asks for CPUs per task.
        from_slurm = "SLURM_CPUS_PER_TASK" in value and "$" in suspect.cpus_in_script
        is_all = from_slurm or "SLURM_CPUS_ON_NODE" in value or re.search(_WHOLE_MACHINE, value)
        return not is_all or bool(re.search(_ARITHMETIC, value))


def in_command(
    options: Sequence[str], command: str, names: Sequence[str], code: Code
) -> Count | None:
    """``names`` are those by which a line may call the program."""
    options = [option for option in options if option.startswith("-")]
    given = _option(options, command)
    for statement in [*code.path, *(code.files if given else ())]:
        for start, text in commands_naming(names, statement):
            written = _option(options, text)
            if written and not (given and written[2].isdecimal() and written[2] != given[2]):
                line = statement.line_at(start + written.start())
                number = _number(given[2]) if given else _number(written[2])
                language = "shell" if statement.shell else "other"
                count = Count(written[1], written[2], "", number, line, language)
                return _followed(count, statement, code)
    if not given:
        return None
    is_from_python = bool(code.path) and not code.path[0].shell
    language = "other" if is_from_python else "shell"
    return Count(given[1], given[2], "", _number(given[2]), None, language)


def commands_naming(names: Sequence[str], statement: Statement) -> Iterator[tuple[int, str]]:
    """Each command from the program's name to the end of its arguments, with its offset."""
    name = "|".join(map(re.escape, names))
    pattern = rf"(?<![\w.-])(?:{name})(?![\w./-])(?:\\\n|[^|;&\n])*"
    for match in re.finditer(pattern, statement.text) if names else ():
        yield match.start(), match[0]


def in_code(
    spellings: Sequence[str], statements: Iterable[Statement], code: Code, language: str
) -> list[Count]:
    found = []
    for statement in statements:
        for spelling in (each for each in spellings if each[:-1] in statement.text):
            name, is_call = re.escape(spelling[:-1]), spelling.endswith("(")
            start = rf"\b{name}\(" if is_call else rf"""\b{name}\s*=(?!=) *|["']{name}["']: *"""
            for match in () if spelling[0] == "-" else re.finditer(start, statement.text):
                value, end = _argument(statement.text, match.end())
                if is_call and re.match(r"[\w.]+\s*=(?!=)|\*", value):
                    continue  # Its first argument is a keyword, which has a spelling of its own.
                after = ")" if is_call and end == ")" else ", ...)" if is_call else ""
                line = statement.line_at(match.start())
                count = Count(match[0], value, after, _number(value), line, language)
                found.append(_followed(count, statement, code))
    return found


def in_variables(names: Sequence[str], suspect: Suspect, code: Code) -> Count | None:
    """The first of the variables that is set, since a library's own overrides OpenMP's."""
    for name in names:
        # What a program sets for itself is not in the environment that it started with.
        # An indented assignment may never have run.
        inside = rf"""^os\.environ(\[|\.setdefault\()["']{name}["'][]=, ]+["'](\d+)["']"""
        for file in code.files if suspect.is_python else ():
            if match := name in file.text and re.search(inside, file.text, re.MULTILINE):
                line = file.line_at(match.start())
                return Count(f"{name}=", match[2], "", int(match[2]), line, "other")
        if (number := _number(suspect.variables.get(name, "").split(",")[0])) is None:
            continue
        count = Count(f"{name}=", str(number), "", number, None, "shell")
        for file in code.files:
            if match := re.search(rf"""\b{name}=["']?{number}\b""", file.text):
                return count._replace(line=file.line_at(match.start()))
        return count
    return None


def _option(options: Sequence[str], text: str) -> re.Match[str] | None:
    """Its groups are the option and the value. The last one wins, as it does for most programs."""
    if not options:
        return None
    spelt = "|".join(map(re.escape, sorted(options, key=len, reverse=True)))
    letters = re.escape("".join(option[1] for option in options if len(option) == 2))
    cluster = rf"|-\w{{1,3}}[{letters}](?=\d)" if letters else ""
    pattern = rf"(?<!\S)((?:{spelt}{cluster})(?:=| *))({_SHELL_VALUE}|(?<!\S)|(?!\S))"
    return next(reversed(list(re.finditer(pattern, text))), None)


def _followed(count: Count, statement: Statement, code: Code) -> Count:
    """Where the value is a name that was given a number, that assignment is the setting."""
    name = re.fullmatch(r'"?\$?\{?([A-Za-z_][\w.]*)\}?"?', count.value)
    source = name and count.line and code.assignment(name[1], statement, count.line.line)
    match = source and re.search(r"([\w.]+\s*(?::[^=]+)?(?:=|<-) *)(.+)", source.text)
    if not (source and match):
        return count
    number = _number(match[2])
    if number is None and not re.search(f"{_WHOLE_MACHINE}|SLURM_CPUS", match[2]):
        return count
    known = number if count.number is None else count.number
    return Count(match[1], match[2], "", known, source.line_at(0), count.language)


def _argument(text: str, start: int) -> tuple[str, str]:
    """The expression that starts here, and the character that ends it."""
    depth = 0
    for at, character in enumerate(text[start:], start):
        depth += (character in "([{") - (character in ")]}")
        if depth < 0 or (not depth and character in ",;\n" and text[start:at].strip()):
            return " ".join(text[start:at].split()), character
    return " ".join(text[start:].split()), ""


def _number(value: str) -> int | None:
    match = re.fullmatch(r"""["']?(-?\d{1,9})L?["']?""", value)
    return int(match[1]) if match else None

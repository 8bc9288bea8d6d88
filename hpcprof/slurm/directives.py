"""A script's #SBATCH lines, read as sbatch reads them."""

from __future__ import annotations

import re
import string
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from hpcprof.slurm.options import (
    TAKES_VALUE,
    OptionError,
    Options,
    UnfamiliarValue,
    UnknownOption,
    options_from_environment,
    overridden,
    take_options,
)
from hpcprof.slurm.pbs_lsf import pbs_lsf_options
from hpcprof.slurm.problem import Problem
from hpcprof.slurm.scriptfile import line_at
from hpcprof.slurm.validate import check_memory_options, check_value

VARIABLE = re.compile(r"\$(\{[^}]*\}|\([^)]*\)|[A-Za-z_]\w*|\d)|`[^`]*`")
VARIABLE_FIX = "Write the value itself, or give the option on sbatch's command line."
_DIRECTIVE = re.compile("#(?:SBATCH|SLURM)(.*)")
_TYPOGRAPHY = re.compile("[\xa0\u2010-\u2015\u2018\u2019\u201c\u201d\u2212]")


@dataclass(frozen=True)
class Directive:
    value: str | None
    line: int


@dataclass
class Script:
    lines: list[str]
    # How many lines come before the first command, where sbatch stops reading.
    header_length: int = 0
    last_directive_line: int = 0
    # One for each part of a heterogeneous job, and the lines that divide them.
    components: list[dict[str, Directive]] = field(default_factory=list)
    dividers: list[int] = field(default_factory=list)
    pbs_lsf: dict[str, Directive] = field(default_factory=dict)
    # The names of unknown options, by their problem: a site's plugin may supply them.
    unknown: dict[Problem, str] = field(default_factory=dict)
    # An option's name, and the lines where it is set and then set differently.
    repeats: list[tuple[str, int, int]] = field(default_factory=list)
    rejections: list[Problem] = field(default_factory=list)
    # The rejections of values that a newer Slurm may accept.
    unfamiliar: list[Problem] = field(default_factory=list)

    @property
    def directives(self) -> dict[str, Directive]:
        """The first component's. #PBS and #BSUB lines beat #SBATCH lines wherever they stand."""
        own = self.components[0]
        return own if "ignore-pbs" in own else own | self.pbs_lsf

    def request(self, environment: Mapping[str, str], flags: Options) -> Options:
        """What sbatch ends up with: its command line beats SBATCH_*, which beats the script."""
        variables = options_from_environment(environment)
        outside = variables | flags
        directives = self.components[0] if "ignore-pbs" in outside else self.directives
        own: Options = {name: directive.value for name, directive in directives.items()}
        # Of two kinds of memory option, though, the script's beats a variable's.
        kept = overridden(variables, own)
        return overridden({name: variables.get(name, kept[name]) for name in kept}, flags)

    def line_of(self, name: str) -> int | None:
        directive = self.directives.get(name)
        return directive.line if directive else None

    def reject(self, problem_id: str, line: int, message: str, fix: str) -> None:
        if line <= self.header_length and (odd := _TYPOGRAPHY.search(self.lines[line - 1])):
            problem_id = "typography"
            message = f"The line holds U+{ord(odd[0]):04X}, a typographic dash, quote or space."
            fix = "Retype it with plain hyphens, quotes and spaces."
        if all(earlier.line != line for earlier in self.rejections):
            self.rejections.append(Problem(problem_id, "error", line, message, fix))


def parse_script(text: str) -> Script:
    script = Script(text.split("\n"))
    _check_file(script, text)
    components: list[list[tuple[str, int]]] = [[]]
    for number, line in enumerate(script.lines, start=1):
        if line.lstrip(string.whitespace)[:1] not in ("", "#"):
            break
        script.header_length = number
        if match := _DIRECTIVE.match(line):
            script.last_directive_line = number
            try:
                for word in _split(match[1]):
                    if word.lower() in ("hetjob", "packjob"):
                        components.append([])
                        script.dividers.append(number)
                    else:
                        components[-1].append((word, number))
            except OptionError as error:
                script.reject("syntax", number, error.problem, error.fix)
    script.components = [_read_component(script, words) for words in components]
    script.pbs_lsf = {
        name: Directive(value, number) for name, value, number in pbs_lsf_options(script.lines)
    }
    return script


def directive_line(name: str, value: str | None) -> str:
    """The line that gives sbatch exactly this value, which must hold no line break."""
    if value and not re.fullmatch(r"""[^\s"'#\\]+""", value):
        value = '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'
    return f"#SBATCH --{name}" if value is None else f"#SBATCH --{name}={value}"


def _check_file(script: Script, text: str) -> None:
    if "\0" in text:
        message = "The line holds a NUL byte, which sbatch refuses."
        fix = "Remove it, or save the file as UTF-8 if it is UTF-16."
        script.reject("encoding", line_at(text, text.index("\0")), message, fix)
    if not text.strip():
        script.reject("shebang", 1, "The script is empty.", "Check the file's name.")
    elif not text.startswith("#!"):
        message = "The first line does not start with #!, so sbatch refuses the script."
        script.reject("shebang", 1, message, "Make #!/bin/bash the very first line.")


def _split(text: str) -> Iterator[str]:
    """Quotes group, a backslash escapes anything but a space, and an empty word ends the line."""
    while text := text.lstrip(string.whitespace):
        if text[0] == ":":
            raise OptionError("A word starts with a colon.", "Remove the colon.")
        word, quote, escaped = "", "", False
        for end, char in enumerate(text + "\n"):  # noqa: B007
            if char == "\n" or (char in string.whitespace and not quote):
                break
            if escaped:
                word, escaped = word + char, False
            elif char == "\\":
                escaped = True
            elif char == quote or (char in "\"'" and not quote):
                quote = "" if quote else char
            elif char == "#" and not quote:
                break
            else:
                word += char
        if quote:
            raise OptionError(f"A {quote} is never closed.", "Close it, or put # before a comment.")
        if not word:
            return
        yield word
        text = text[end:]


def _read_component(script: Script, numbered: list[tuple[str, int]]) -> dict[str, Directive]:
    """All the lines form one argument list, so a value may stand on the line after its option."""
    found: dict[str, Directive] = {}
    words = deque(word for word, _ in numbered)
    options_ended = False
    while words:
        word, line = numbered[-len(words)]
        if word == "--" and not options_ended:
            options_ended = bool(words.popleft())
        elif options_ended or word == "-" or not word.startswith("-"):
            words.popleft()
            script.reject("syntax", line, f"'{word}' is not an option.", _stray_fix(found, line))
        else:
            try:
                for name, value in take_options(words):
                    earlier = found.pop(name, None)
                    if earlier and earlier.value != value and name != "mail-type":
                        script.repeats.append((name, earlier.line, line))
                    found[name] = Directive(value, line)
                    _check_directive(script, name, found)
            except UnknownOption as error:
                problem = Problem("unknown-option", "error", line, error.problem, error.fix)
                script.unknown[problem] = error.name
                if words and "=" not in word and numbered[-len(words)][1] == line:
                    _skip_value(words)
            except OptionError as error:
                script.reject("syntax", line, error.problem, error.fix)
    return found


def _skip_value(words: deque[str]) -> None:
    if not words[0].startswith("-"):
        words.popleft()


def _check_directive(script: Script, name: str, found: dict[str, Directive]) -> None:
    value, line = found[name].value, found[name].line
    try:
        check_value(name, value)
    except OptionError as error:
        earlier = len(script.rejections)
        if TAKES_VALUE[name] is False:
            script.reject("syntax", line, error.problem, error.fix)
        elif variable := VARIABLE.search(value or ""):
            message = f"sbatch does not expand {variable[0]}, so it refuses this --{name}."
            script.reject("variable", line, message, VARIABLE_FIX)
        elif not value or value.startswith("="):
            script.reject("value", line, error.problem, f"Write --{name}=VALUE, with no spaces.")
        else:
            script.reject("value", line, error.problem, error.fix)
        if isinstance(error, UnfamiliarValue):
            script.unfamiliar += script.rejections[earlier:]
    try:
        check_memory_options(found if name.startswith("mem") else ())
    except OptionError as error:
        script.reject("conflict", line, error.problem, error.fix)


def _stray_fix(found: dict[str, Directive], line: int) -> str:
    last = next((name for name in reversed(found) if found[name].line == line), None)
    if last is None:
        return "Start an option with --, and a comment with '# '."
    if TAKES_VALUE[last] is None and found[last].value is None:
        return f"Join the value to its option: --{last}=VALUE."
    return "Remove the space, quote a value that holds spaces, or put # before a comment."

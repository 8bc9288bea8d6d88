"""Names the make target that started a command, where only one rule's recipe can have given it.

make tells its children nothing of their target, so the command is matched against the Makefile.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from weakref import WeakKeyDictionary

from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.workflows.running import Running, read_start

_LARGEST_BYTES = 128 << 10
_DEEPEST_VARIABLE = 6
_LONGEST_RECIPE = 4096
_ANY = "\0"  # stands for text that only make knows
_USUAL_NAMES = ("GNUmakefile", "makefile", "Makefile")
_FILE_OPTION = re.compile(r"(?:^|\0)(?:-[a-zA-Z]*?f\0?|--(?:make)?file[=\0])([^\0]+)")
# With any of these there are recipes that cannot be seen here.
_HIDES_RULES = re.compile(r"(?m)^ *(?:[-s]?include\s|\.ONESHELL|\.RECIPEPREFIX)|\$[({]eval\s")
_ASSIGNMENT = re.compile(r"(?:export |override )*\s*([\w.-]+)\s*([:?+!]*)=\s*(.*)")
_RULE = re.compile(r"([^:=#\t][^:=#]*?)\s*&?::?(?!:*=)([^;#]*)(?:;(.*))?")
_INNERMOST_REFERENCE = re.compile(r"\$(?:\(([^$()]*)\)|\{([^${}]*)\}|([^({]))")
_DOLLAR = "\1"

Recipe = tuple[str, list[str]]  # the target as written, and the known pieces of one command
_recipes: WeakKeyDictionary[TrackedProcess, list[Recipe]] = WeakKeyDictionary()


def target_of(launcher: Running, child: Running) -> str | None:
    if launcher.process not in _recipes:
        _recipes[launcher.process] = _read_recipes(launcher)
    argv = child.argv
    is_shell = len(argv) > 2 and argv[0].endswith("sh") and re.fullmatch(r"-\w*c", argv[-2])
    command = _plain(argv[-1] if is_shell else " ".join(argv))
    matching = [recipe for recipe in _recipes[launcher.process] if _matches(recipe[1], command)]
    targets = {target for target, _ in matching}
    # A recipe whose program is not known could also match one of make's built-in rules.
    is_sure = len(targets) == 1 and any(pieces[0] for _, pieces in matching)
    return targets.pop() if is_sure else None


def _read_recipes(make: Running) -> list[Recipe]:
    named = _FILE_OPTION.findall("\0".join(make.argv[1:]))
    path = next(filter(None, map(make.file, named or _USUAL_NAMES)), None)
    content = read_start(path, _LARGEST_BYTES) if path and len(named) < 2 else b""
    text = re.sub(r"\\\n\s*", " ", content.decode(errors="replace"))
    if len(content) == _LARGEST_BYTES or _HIDES_RULES.search(text):
        return []
    lines = text.split("\n")
    given = dict(word.split("=", 1) for word in make.argv[1:] if "=" in word)
    variables = _variables(lines, make.environment()) | given
    return [
        (target, [piece.strip() for piece in _plain(expanded.lstrip("@+- \t")).split(_ANY)])
        for target, command in _commands(lines)
        for expanded in [_expand(command, variables)]
    ]


def _variables(lines: Sequence[str], environ: Mapping[str, str]) -> dict[str, str]:
    """One that is set more than once, or by a command, may have any value."""
    found: dict[str, str] = {}
    for line in lines:
        if line.startswith("define "):
            found[line[len("define ") :].strip(" :?+=")] = _ANY
        elif assigned := _ASSIGNMENT.fullmatch(line.partition("#")[0]):
            name, kind, value = assigned.groups()
            value = environ.get(name, value) if kind == "?" else value
            found[name] = _ANY if name in found or kind in ("+", "!") else value
        elif (rule := _RULE.match(line)) and (for_target := _ASSIGNMENT.match(rule[2].strip())):
            found[for_target[1]] = _ANY
    return {**environ, **found}


def _commands(lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    target = ""
    for line in lines:
        if line.startswith("\t"):
            if target and line.strip():
                yield target, line
        elif line.startswith("define "):
            target = ""
        elif rule := _RULE.match(line):
            target = rule[1].strip()
            if rule[3]:
                yield target, rule[3]


def _expand(text: str, variables: Mapping[str, str]) -> str:
    def value(reference: re.Match[str]) -> str:
        name = reference[1] or reference[2] or reference[3] or ""
        return _DOLLAR if name == "$" else variables.get(name, _ANY)[:_LONGEST_RECIPE]

    for _ in range(_DEEPEST_VARIABLE):
        if len(text := _INNERMOST_REFERENCE.sub(value, text)) > _LONGEST_RECIPE:
            text = text[:_LONGEST_RECIPE] + "$"
            break
    known, unexpanded, _rest = text.partition("$")
    return known.replace(_DOLLAR, "$") + (_ANY if unexpanded else "")


def _plain(command: str) -> str:
    """Without quotes, since make or the shell may have taken them off."""
    return " ".join(re.sub(r"""["'\\]""", "", command).split())


def _matches(pieces: Sequence[str], command: str) -> bool:
    first, *others = pieces
    if not others or not command.startswith(first):
        return command == first
    at = len(first)
    for piece in others[:-1]:
        if (at := command.find(piece, at)) < 0:
            return False
        at += len(piece)
    return command[at:].endswith(others[-1])

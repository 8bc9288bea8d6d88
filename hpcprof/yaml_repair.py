"""Mends the slips in a YAML file that can mean only one thing. Each line keeps its number."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import accumulate, groupby

import yaml

_MOST_MENDED_LINES = 300  # the file is parsed again for each of them
# Where a web page puts no-break spaces: in the indentation, after a dash or a key, and at the end.
_LAYOUT = re.compile(r"^[ \xa0]*(?:-[ \xa0]+)?(?:[\w-]+[ \xa0]*:[ \xa0]+)?|[ \xa0]+$")


def compose(text: str) -> list[yaml.Node]:
    """The file's documents. Raises MarkedYAMLError for a slip that has no sure repair."""
    written = text.split("\n")
    spaced = list(map(_with_plain_spaces, written))
    lines = _repaired(spaced)
    # Inside a value, a no-break space is text, unless it stands in for the value's indentation.
    for span, _ in _continuation_lines(lines):
        margin = _margin(lines, span)
        for at in span:
            if spaced[at] != written[at] and written[at].startswith(margin):
                lines[at] = written[at]
    return _parse(lines)


def _repaired(written: list[str]) -> list[str]:
    """Mends every line that may need it, and then takes back what each line can do without."""
    lines = list(map(_mended, written))
    changed = [at for at, line in enumerate(lines) if line != written[at]]
    if _is_valid(written) or len(changed) > _MOST_MENDED_LINES:
        return list(written)
    _undo_harmful_repairs(lines, written)
    # Two lines of one value can each look like a key beside the other, so sections go first.
    sections = list(accumulate(bool(re.match(r"[^\s#]", line)) for line in written))
    indented = [at for at in changed if _indentation(written[at])]
    groups = [list(group) for _, group in groupby(indented, sections.__getitem__)]
    for group in (*groups, *([at] for at in changed)):
        for lesser in (str, _indented):  # as written, or with only its tabs mended
            trial = [lesser(written[at]) if at in group else line for at, line in enumerate(lines)]
            if _is_valid(trial):
                lines = trial
                break
    for span, style in _continuation_lines(lines):
        is_block = style in ("|", ">")
        for at in filter(lambda at: written[at].strip(), span):
            if is_block and lines[at] != written[at]:
                _refuse_tab_in_block(written, span, at)
            if style is None or (is_block and "\t" in _margin(written, span)):
                _refuse_mixed_indentation(written, at)
    return lines


def _undo_harmful_repairs(lines: list[str], written: list[str]) -> None:
    """What looks like a key may be the second line of a value, and then must stay as it is."""
    while True:
        try:
            _parse(lines)
            return
        except yaml.MarkedYAMLError as error:
            at = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
            if lines[at] == _indented(written[at]):
                _refuse_mixed_indentation(written, at)
                raise
            lines[at] = _indented(written[at])


def _parse(lines: list[str]) -> list[yaml.Node]:
    return list(yaml.compose_all("\n".join(lines), yaml.SafeLoader))


def _is_valid(lines: list[str]) -> bool:
    try:
        _parse(lines)
    except yaml.MarkedYAMLError:
        return False
    return True


def _continuation_lines(lines: list[str]) -> Iterator[tuple[range, str | None]]:
    """For each value of several lines: those after its first, and its quote, | or >, or None."""
    for token in yaml.scan("\n".join(lines), yaml.SafeLoader):
        span = range(token.start_mark.line + 1, token.end_mark.line + bool(token.end_mark.column))
        if isinstance(token, yaml.ScalarToken) and span:
            yield span, token.style


def _indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _margin(lines: list[str], span: range) -> str:
    return next((_indentation(lines[at]) for at in span if lines[at].strip()), "")


def _indented(line: str) -> str:
    return _indentation(line).expandtabs() + line.lstrip(" \t")


def _with_plain_spaces(line: str) -> str:
    return _LAYOUT.sub(lambda match: match[0].replace("\xa0", " "), line.lstrip("\ufeff\u200b"))


def _mended(line: str) -> str:
    if re.fullmatch(r"```\w* *", line):  # the fence of a Markdown code block
        return ""
    text = re.sub(r"^-\t+", "- ", line.strip(" \t"))
    text = re.sub(r"""\t+(#[^'"]*)$""", r" \1", text)
    text = re.sub(r"^([A-Za-z_][\w-]*)[ \t]*:[ \t]*(?=\S)", r"\1: ", text)
    # YAML reserves % and @, and takes * for an alias: `output: %x-%j.out`, `- *.csv`.
    unquoted = r"^([\w-]+: |- +)((?:[%@]|\*(?![\w-]+(?: |$)))[^']*?)( +#.*)?$"
    return _indentation(line).expandtabs() + re.sub(unquoted, r"\1'\2'", text)


def _refuse_mixed_indentation(written: list[str], at: int) -> None:
    """With a tab on one line and spaces on the next, the deeper one depends on the tab's width."""
    above = next((line for line in reversed(range(at)) if written[line].strip()), at)
    own, other = _indentation(written[at]), _indentation(written[above])
    if not (own.startswith(other) or other.startswith(own)):
        raise _unclear_tab(at if "\t" in own else above)


def _refuse_tab_in_block(written: list[str], block: range, at: int) -> None:
    """Past the margin of a | or > block, a tab could be more indentation, or text."""
    if "\t" in _indentation(written[at]).removeprefix(_margin(written, block)):
        raise _unclear_tab(at)


def _unclear_tab(at: int) -> yaml.MarkedYAMLError:
    mark = yaml.Mark("", 0, at, 0, None, 0)
    return yaml.MarkedYAMLError(problem="the indentation is unclear", problem_mark=mark)

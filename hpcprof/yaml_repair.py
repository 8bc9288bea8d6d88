"""Mends the slips in a YAML file that can mean only one thing. Each line keeps its number."""

from __future__ import annotations

import re

import yaml

_MOST_MENDED_LINES = 300


def compose(text: str) -> list[yaml.Node]:
    """A valid file is read as it stands. In any other, only lines that need it are mended."""
    try:
        return _parse(text.split("\n"))
    except yaml.MarkedYAMLError:
        written = text.split("\n")
        lines = list(map(_mended, written))
        changed = [at for at, line in enumerate(lines) if line != written[at]]
        if len(changed) > _MOST_MENDED_LINES:
            raise
    documents = _without_harmful_repairs(lines, written)
    blocks = [span for document in documents for span in _block_spans(document, set())]
    for at in changed:
        block = next((span for span in blocks if at in span), None)
        # In a block of text, only the indentation can be a slip.
        options = [written[at], _indented(written[at])] if block else [written[at]]
        for option in options:
            try:
                documents = _parse([*lines[:at], option, *lines[at + 1 :]])
            except yaml.MarkedYAMLError:
                continue
            lines[at] = option
            break
        if block and lines[at] != written[at] and written[at].strip():
            _refuse_nested_tab(written, block, at)
    return documents


def _without_harmful_repairs(lines: list[str], written: list[str]) -> list[yaml.Node]:
    """What looks like a key may be the second line of a value, and then must stay as it is."""
    while True:
        try:
            return _parse(lines)
        except yaml.MarkedYAMLError as error:
            at = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
            if lines[at] == _indented(written[at]):
                raise
            lines[at] = _indented(written[at])


def _parse(lines: list[str]) -> list[yaml.Node]:
    return list(yaml.compose_all("\n".join(lines), yaml.SafeLoader))


def _indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _indented(line: str) -> str:
    return _indentation(line).expandtabs() + line.lstrip(" \t")


def _mended(line: str) -> str:
    text = re.sub(r"^-\t+", "- ", line.strip(" \t"))
    text = re.sub(r"""\t+(#[^'"]*)$""", r" \1", text)
    text = re.sub(r"^([A-Za-z_][\w-]*)[ \t]*:[ \t]*(?=\S)", r"\1: ", text)
    # YAML reserves % and @, and takes * for an alias: `output: %x-%j.out`, `- *.csv`.
    unquoted = r"^([\w-]+: |- +)((?:[%@]|\*(?![\w-]+(?: |$)))[^']*?)( +#.*)?$"
    return _indentation(line).expandtabs() + re.sub(unquoted, r"\1'\2'", text)


def _block_spans(node: yaml.Node, seen: set[int]) -> list[range]:
    """The lines below each | or >."""
    if id(node) in seen:  # by an alias
        return []
    seen.add(id(node))
    if isinstance(node, yaml.ScalarNode):
        lines = range(node.start_mark.line + 1, node.end_mark.line + bool(node.end_mark.column))
        return [lines] if node.style in ("|", ">") else []
    children = (
        [pair[1] for pair in node.value] if isinstance(node, yaml.MappingNode) else node.value
    )
    return [span for child in children for span in _block_spans(child, seen)]


def _refuse_nested_tab(written: list[str], block: range, at: int) -> None:
    margin = _indentation(next(written[line] for line in block if written[line].strip()))
    if "\t" in _indentation(written[at]).removeprefix(margin):
        mark = yaml.Mark("", 0, at, 0, None, 0)
        raise yaml.MarkedYAMLError(problem="it could be indentation or text", problem_mark=mark)

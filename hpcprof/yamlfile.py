"""YAML as people type it, with line numbers for messages.

Every scalar stays text until its reader asks for a number or a flag. So ``10:00`` is never 600,
``no`` is never false by accident, and ``3.10`` keeps its zero.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from hpcprof import yaml_repair
from hpcprof.errors import HpcprofError
from hpcprof.text import did_you_mean
from hpcprof.textfile import read_text

_FLAGS = dict.fromkeys(("true", "yes", "on", "y", "1"), True)
_FLAGS |= dict.fromkeys(("false", "no", "off", "n", "0"), False)
_QUOTE_IT = "If it is text with ': ' or brackets in it, put it in quotes."


@dataclass(frozen=True)
class YamlValue:
    """One value in a file. Each reader raises HpcprofError with the file, line and key."""

    file: Path
    line: int
    key: str
    node: yaml.Node

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_empty(self) -> bool:
        return self.node.tag == "tag:yaml.org,2002:null"

    @property
    def is_folded(self) -> bool:
        """Several lines with no dashes, quotes or |, which YAML joins into one."""
        is_plain = isinstance(self.node, yaml.ScalarNode) and not self.node.style
        return is_plain and self.node.end_mark.line > self.node.start_mark.line

    def error(self, problem: str) -> HpcprofError:
        key = f"{self.key}: " if self.key else ""
        return HpcprofError(f"{self.file}, line {self.line}: {key}{problem}")

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error(f"expected one value. {_QUOTE_IT}")
        if not self.node.tag.startswith("tag:yaml.org"):
            raise self.error("a value that starts with ! needs quotes.")
        text: str = self.node.value
        if "\0" in text:
            raise self.error("a value cannot hold a NUL character.")
        # A word processor turns the quotes around a value into curly ones.
        curled = re.fullmatch("\u201c([^\u201c\u201d]*)\u201d|\u2018([^\u2018\u2019]*)\u2019", text)
        return text[1:-1] if curled and not self.node.style else text

    def number(self) -> float:
        """A finite number; ``65%`` is 0.65."""
        text = self.text().strip()
        try:
            number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.error(f"expected a number such as 2 or 0.5, not '{text}'.")
        return number

    def flag(self) -> bool:
        flag = _FLAGS.get(self.text().strip().lower())
        if flag is None:
            raise self.error(f"expected true or false, not '{self.text()}'.")
        return flag

    def path(self) -> Path:
        """A path, with ``~`` expanded, relative to the file that names it."""
        return self.file.absolute().parent / os.path.expanduser(self.text())

    def items(self) -> list[YamlValue]:
        """A list's items. One value alone counts as a list of one."""
        if self.is_list:
            return [YamlValue(self.file, _line(node), self.key, node) for node in self.node.value]
        return [] if self.is_empty else [self]

    def pairs(self) -> dict[str, YamlValue]:
        """A mapping whose keys are the user's own, such as names of variables."""
        if self.is_empty:
            return {}
        if not self.is_mapping:
            raise self.error("expected `key: value` lines, with a space after each colon.")
        merged: dict[str, YamlValue] = {}
        own: dict[str, YamlValue] = {}
        for key_node, node in self.node.value:
            key = YamlValue(self.file, _line(key_node), self.key, key_node).text()
            entry = YamlValue(self.file, _line(key_node), key, node)
            if key != "<<":
                _add_once(own, key, entry)
            elif node is not self.node:
                for base in entry.items():
                    merged = base.pairs() | merged
        return merged | own

    def mapping(
        self, keys: Collection[str], aliases: Mapping[str, str] | None = None
    ) -> dict[str, YamlValue]:
        """A mapping with only these keys, in any case and with ``-``, ``_`` or a space.

        A key with no value is left out, as if it had not been written.
        """
        aliases = aliases or {}
        known = {_plain(key): key for key in keys}
        found: dict[str, YamlValue] = {}
        for written, entry in self.pairs().items():
            plain = _plain(written)
            key = known.get(plain) or aliases.get(written.lstrip("-")) or aliases.get(plain)
            if key is None:
                listed = f"The keys here are {', '.join(keys)}." if len(keys) < 30 else ""
                fix = did_you_mean(plain, known) or listed or "Remove it, or mend its spelling."
                raise entry.error(f"unknown key. {fix}")
            _add_once(found, key, entry)
        return {key: entry for key, entry in found.items() if not entry.is_empty}


def load(path: Path) -> YamlValue:
    """The file's one document. An empty file is an empty mapping."""
    text = re.sub("\r+\n|\r", "\n", read_text(path))
    try:
        documents = yaml_repair.compose(text)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, text, error) from None
    except (yaml.YAMLError, RecursionError):
        raise HpcprofError(f"{path} is not a YAML text file. Save it as plain text.") from None
    entries = [YamlValue(path, _line(node), "", node) for node in documents]
    entries = [entry for entry in entries if not entry.is_empty]
    if len(entries) > 1:
        raise entries[1].error("a second document starts here. Remove the `---` line above it.")
    return entries[0] if entries else YamlValue(path, 1, "", yaml.MappingNode("", []))


def _syntax_error(path: Path, text: str, error: yaml.MarkedYAMLError) -> HpcprofError:
    unfinished = re.search("simple key|quoted scalar|flow", error.context or "")
    mark = error.context_mark if unfinished else error.problem_mark
    lines = text.split("\n")
    index = min(mark.line if mark else 0, len(lines) - 1)
    line, shown = lines[index].rstrip(), lines[index].strip()[:80]
    if "\t" in line and re.search("indentation|'.t'", error.problem or ""):
        problem = f"YAML cannot take the tab in `{shown}`. Use spaces, or put the value in quotes."
    else:
        problem = (
            f"cannot read `{shown}` ({error.problem}). "
            "Write `key: value`, indent it like its neighbours, and quote a value that holds ': '."
        )
    return HpcprofError(f"{path}, line {index + 1}: {problem}")


def _add_once(entries: dict[str, YamlValue], key: str, entry: YamlValue) -> None:
    if key in entries:
        raise entry.error(f"already set on line {entries[key].line}. Keep one of the two.")
    entries[key] = entry


def _plain(key: str) -> str:
    return re.sub(r"[-_\s]+", "", key).lower()


def _line(node: yaml.Node) -> int:
    line: int = node.start_mark.line
    return line + 1

"""Works out how a dump is laid out, from its header or from the names given for its columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hpcprof.audit.dump import columns
from hpcprof.audit.dump.delimited import SEPARATOR
from hpcprof.audit.dump.fixed import FixedWidth, default_widths

_LONGEST_HEADER = 1 << 14
_KNOWN_NAME = re.compile("|".join(sorted(columns.READ, key=len, reverse=True)).encode(), re.I)
# Lines of dashes, code fences, comments, the line that names Excel's separator, and shell prompts.
_DECORATION = re.compile(
    rb"[\s\-=+:|,;\"\x1a\0]*$|```|#|sep=|(\(\S+\) )?(\[[^]]+\]|\S+@\S+|\S*sh[-\d.]*)? ?[$#%>]( |$)"
)


@dataclass(frozen=True)
class Delimited:
    names: tuple[str, ...]
    delimiter: bytes
    # A spreadsheet that splits a |-delimited dump at commas pads each line with this character.
    padding: bytes = b""

    def separated(self, content: bytes) -> bytes:
        if self.padding:
            content = re.sub(b"%s+\n" % self.padding, b"\n", content)
        if len(self.delimiter) == 1:
            return content.translate(bytes.maketrans(self.delimiter, SEPARATOR))
        return content.replace(self.delimiter, SEPARATOR)

    def is_row(self, line: bytes) -> bool:
        """Whether this line is surely one whole row."""
        cells = [cell.strip(b' "') for cell in self.separated(line + b"\n")[:-1].split(SEPARATOR)]
        return len(cells) == len(self.names) and all(map(columns.fits, self.names, cells))

    def may_be_data(self, line: bytes) -> bool:
        has_cells = re.search(re.escape(self.delimiter) + rb' ?"?\w', line)
        return bool(has_cells) and not is_decoration(line)


Layout = Delimited | FixedWidth


def is_decoration(line: bytes) -> bool:
    return bool(_DECORATION.match(line))


def from_header(line: bytes, following: Sequence[bytes]) -> Layout | None:
    """None unless the line is a header. A command line that lists the columns is not one."""
    if len(line) > _LONGEST_HEADER or re.search(rb"sacct |--?\w+[= ]", line):
        return None
    bare = line.replace(b'"', b"").lstrip(b"#")
    between = Counter(re.findall(rb"(?<=\w) *([^\w ]+) *(?=\w)", bare))
    layout: Layout
    if between:
        delimiter = between.most_common(1)[0][0]
        if len(set(delimiter)) == 1 and re.search(rb"\w%s *\w" % re.escape(delimiter[:1]), bare):
            delimiter = delimiter[:1]
        padding = bare[-1:] if bare[-1:] in b",;" and bare[-1:] not in delimiter else b""
        layout = Delimited(_names(bare.rstrip(padding).split(delimiter)), delimiter, padding)
    else:
        layout = _space_separated(line, following)
    if not columns.id_column(layout.names) or sum(n in columns.READ for n in layout.names) < 2:
        return _with_word_delimiter(bare)
    return None if any(name[:1].isdigit() for name in layout.names) else layout


def from_fields(fields: Sequence[str], line: bytes) -> Layout | None:
    """The layout in which this line is a row with these columns, if there is one."""
    names = tuple(map(columns.plain_name, fields))
    runs = set(re.findall(rb"[^\w]+", line[:_LONGEST_HEADER]))
    delimiters = {run[:size] for run in runs for size in range(1, 6)} - {b":", b"-", b"."}
    candidates: list[Layout] = [
        Delimited(names + trailing, delimiter)
        for delimiter in sorted(delimiters, key=lambda found: (-len(found), found))
        for trailing in (("",) * line.endswith(delimiter), ())
    ]
    candidates.append(FixedWidth.of(names, default_widths(fields)))
    return next((layout for layout in candidates if layout.is_row(line)), None)


def _with_word_delimiter(header: bytes) -> Layout | None:
    """A delimiter such as ``_SEP_`` shows only as what stands between the names."""
    gaps = Counter(filter(None, _KNOWN_NAME.split(header)))
    if not gaps or b" " in (delimiter := gaps.most_common(1)[0][0]):
        return None
    names = _names(header.split(delimiter))
    return None if columns.lacking(names) else Delimited(names, delimiter)


def _space_separated(header: bytes, following: Sequence[bytes]) -> Layout:
    words = list(re.finditer(rb"\S+", header))
    names = _names([word[0] for word in words])
    dashes = following[0].split() if following and not following[0].strip(b"- ") else []
    if dashes and len(dashes) == len(names):
        return FixedWidth.of(names, [len(dash) for dash in dashes])
    if b"  " not in header:
        return Delimited(_names(header.split(b" ")), b" ")
    # With no dashes, cells start where their names do (as from `column -t`) or end there.
    by_start = FixedWidth(names, (*(word.start() - 1 for word in words[1:]), len(header) + 256))
    ends = [
        max(word.end(), word.start() + 12) if name.startswith("jobid") else word.end()
        for name, word in zip(names, words, strict=True)
    ]
    # The name JobID may stand on the left of its column or, like the others, on the right.
    by_end = FixedWidth(names, tuple(word.end() for word in words))
    layouts = by_start, FixedWidth(names, tuple(ends)), by_end
    return max(layouts, key=lambda layout: sum(map(layout.is_aligned, following)))


def _names(written: Sequence[bytes]) -> tuple[str, ...]:
    return tuple(columns.plain_name(name.decode("latin-1")) for name in written)

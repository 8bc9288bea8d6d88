"""The options that say what form a report takes, and where it goes."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

from hpcprof.cli.destination import check_destination, save
from hpcprof.cli.messages import tell
from hpcprof.errors import HpcprofError
from hpcprof.text import printable

if TYPE_CHECKING:
    from hpcprof.report.document import Document

FORMATS = ("text", "json", "csv", "markdown", "html")
_SUFFIXES = {
    ".speedscope.json": "speedscope",
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".parquet": "parquet",
    ".prom": "prometheus",
    ".txt": "text",
    ".out": "text",
    ".log": "text",
}
# Formats that would only fill a terminal with noise, each with a name to suggest.
_FILE_ONLY = {"html": "report.html", "speedscope": "run.speedscope.json", "parquet": "jobs.parquet"}


def add_format_options(parser: argparse.ArgumentParser, formats: Sequence[str] = FORMATS) -> None:
    parser.add_argument(
        "--format", choices=formats, help="default: what the name after -o implies, or text"
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="write to FILE, not to stdout")
    parser.set_defaults(formats=formats)


def add_output_options(parser: argparse.ArgumentParser, formats: Sequence[str] = FORMATS) -> None:
    add_format_options(parser, formats)
    parser.add_argument("--table", metavar="NAME", help="one table alone; a wrong NAME lists them")
    parser.add_argument("--top", type=count, metavar="N", help="show N rows of each ranked table")
    parser.add_argument("--all", action="store_true", help="show every table and every row")


def write_report(document: Document, namespace: argparse.Namespace, mode: int = 0o666) -> None:
    from hpcprof.report.document import ReportOptions
    from hpcprof.report.formats import render

    options = ReportOptions(namespace.table, namespace.top, namespace.all)
    deliver(render(document, chosen_format(namespace), options, screen(namespace)), namespace, mode)


def screen(namespace: argparse.Namespace) -> IO[str] | None:
    """The stream that text should be laid out for, or None when it goes to a file."""
    return sys.stdout if namespace.output in (None, "-") else None


def chosen_format(namespace: argparse.Namespace, inputs: Iterable[str | Path | None] = ()) -> str:
    """Call it before slow work too, so that a mistake in these options costs nothing."""
    path = None if screen(namespace) else Path(namespace.output)
    if path:
        check_destination(path, inputs)
    name: str = namespace.format or (_format_of(path, namespace.formats) if path else "text")
    if name in _FILE_ONLY and not path and sys.stdout.isatty():
        raise HpcprofError(f"{name} is not for a terminal. Add a file: -o {_FILE_ONLY[name]}")
    return name


def write_stdout(chunks: Iterable[bytes]) -> None:
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.writelines(chunks)
    else:  # in a notebook
        sys.stdout.writelines(chunk.decode(errors="replace") for chunk in chunks)


def deliver(
    report: str | Iterable[str | bytes], namespace: argparse.Namespace, mode: int = 0o666
) -> None:
    """To stdout, or to the file of -o, which is either replaced whole or left as it was."""
    # UTF-8 is safe in any locale, since text for a screen that cannot show it is ASCII already.
    chunks = (
        part.encode("utf-8", "backslashreplace") if isinstance(part, str) else part
        for part in ([report] if isinstance(report, str) else report)
    )
    if screen(namespace):
        write_stdout(chunks)
        return
    try:
        save(Path(namespace.output), chunks, mode)
    except OSError as error:
        raise HpcprofError(f"cannot write {namespace.output}: {error.strerror}.") from error
    if sys.stderr.isatty():
        private = ", as private as its source; --no-source makes one to pass on" * (
            not mode & 0o004
        )
        tell(f"wrote {namespace.output}{private}")


def write_checks(
    data: Mapping[str, object], lines: Iterable[str], namespace: argparse.Namespace
) -> None:
    """For a command that has no tables: ``data`` as JSON, or ``lines`` as they are."""
    from hpcprof.report.render.data import FORMAT_VERSION, to_json

    if chosen_format(namespace) == "json":
        deliver(to_json({"format_version": FORMAT_VERSION, **data}), namespace)
    else:
        deliver("".join(f"{printable(line)}\n" for line in lines), namespace)


def count(word: str) -> int:
    if not word.isdecimal() or int(word) == 0:
        raise argparse.ArgumentTypeError(f"'{word}' is not a whole number above 0")
    return int(word)


def _format_of(path: Path, formats: Sequence[str]) -> str:
    for suffix, name in _SUFFIXES.items():
        if path.name.lower().endswith(suffix) and name in formats:
            return name
    if path.suffix[1:].isalpha():
        raise HpcprofError(
            f"no format goes by the ending {path.suffix} of {path}. "
            f"Add --format with one of: {', '.join(formats)}."
        )
    return "text"

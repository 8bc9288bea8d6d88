"""The options that say what form a report takes, and where it goes."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

from hpcprof import rundir
from hpcprof.errors import HpcprofError
from hpcprof.text import printable

if TYPE_CHECKING:
    from hpcprof.report.options import Options
    from hpcprof.report.tables import Subject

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


def write_report(subject: Subject, namespace: argparse.Namespace) -> None:
    from hpcprof.report.formats import render

    report = render(subject, chosen_format(namespace), options_from(namespace), screen(namespace))
    deliver(report, namespace)


def options_from(namespace: argparse.Namespace) -> Options:
    from hpcprof.report.options import Options

    return Options(namespace.table, namespace.top, namespace.all, getattr(namespace, "sort", None))


def screen(namespace: argparse.Namespace) -> IO[str] | None:
    """The stream that text should be laid out for, or None when it goes to a file."""
    return sys.stdout if namespace.output in (None, "-") else None


def chosen_format(namespace: argparse.Namespace) -> str:
    """Call it before slow work too, so that a mistake in these options costs nothing."""
    path = None if screen(namespace) else Path(namespace.output)
    if path:
        _check_destination(path)
    name: str = namespace.format or (_format_of(path, namespace.formats) if path else "text")
    if name in _FILE_ONLY and not path and sys.stdout.isatty():
        raise HpcprofError(f"{name} is not for a terminal. Add a file: -o {_FILE_ONLY[name]}")
    return name


def deliver(report: str | Iterable[bytes], namespace: argparse.Namespace) -> None:
    """To stdout, or to the file of -o, which is either replaced whole or left as it was."""
    # UTF-8 whatever the locale: text for a screen that cannot show it is ASCII already.
    chunks = [report.encode("utf-8", "backslashreplace")] if isinstance(report, str) else report
    if screen(namespace):
        sys.stdout.flush()
        sys.stdout.buffer.writelines(chunks)
        return
    try:
        _save(Path(namespace.output), chunks)
    except OSError as error:
        raise HpcprofError(f"cannot write {namespace.output}: {error.strerror}.") from error
    if sys.stderr.isatty():
        print(f"hpcprof: wrote {printable(namespace.output)}", file=sys.stderr)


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


def _check_destination(path: Path) -> None:
    if path.is_dir():
        raise HpcprofError(f"{path} is a folder. Give -o a file's name, as in {path}/report.html.")
    if not path.parent.is_dir():
        raise HpcprofError(f"cannot write {path}: there is no folder {path.parent}.")
    if path.is_file() and _is_recording(path.resolve()):
        raise HpcprofError(f"{path} is part of a job's record. Give -o another name.")


def _is_recording(path: Path) -> bool:
    if path.name in (rundir.MANIFEST, rundir.END, rundir.SOURCES):
        return path.with_name(rundir.MANIFEST).exists()
    nodes = path.parent.parent
    in_node = nodes.name == rundir.NODES and nodes.with_name(rundir.MANIFEST).exists()
    return in_node or path.suffix in (".lprof", ".prof")


def _save(path: Path, chunks: Iterable[bytes]) -> None:
    if path.is_relative_to("/dev/fd") or path.parent == Path("/dev") or path.is_fifo():
        # Such as /dev/null or /dev/stdout, which must be written to and not replaced.
        with path.open("ab") as device:
            device.writelines(chunks)
        return
    path = path.resolve()
    partial = path.with_name(f".hpcprof-{os.urandom(4).hex()}.tmp")
    try:
        with partial.open("xb") as file:
            if path.exists():
                path.open("ab").close()  # a file made read-only is not ours to replace
                os.fchmod(file.fileno(), path.stat().st_mode & 0o777)
            file.writelines(chunks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

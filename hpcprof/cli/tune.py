"""``hpcprof tune``."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from hpcprof.cli.messages import tell
from hpcprof.cli.parser import Parser
from hpcprof.errors import HpcprofError
from hpcprof.text import printable_lines


def build_parser() -> Parser:
    parser = Parser(
        "tune",
        "Print the request that a script's runs call for, as a unified diff of its #SBATCH lines.",
        usage="hpcprof tune SCRIPT [RUN...] [--write] [--results FOLDER]",
        examples=[
            "hpcprof tune job.sbatch              sized over all of its completed runs",
            "hpcprof tune job.sbatch 4812 4815    over these jobs, recorded or not",
            "hpcprof tune job.sbatch --write",
        ],
    )
    parser.add_argument("script", type=Path, metavar="SCRIPT", help="the batch script")
    parser.add_argument("runs", nargs="*", metavar="RUN", help="job ids or run folders")
    parser.add_argument(
        "--write", action="store_true", help="change the script, and keep the old one as SCRIPT.bak"
    )
    parser.add_argument("--results", type=Path, metavar="FOLDER", help="where to look for runs")
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_intermixed_args(argv)
    path: Path = options.script

    from hpcprof.cli.destination import save
    from hpcprof.cli.tune_advice import advise
    from hpcprof.slurm.directives import parse_script
    from hpcprof.slurm.rewriting import as_patch, back_up, with_lines
    from hpcprof.slurm.scriptfile import read_script

    if not path.is_file():
        raise HpcprofError(f"{path} is not a file. Name the batch script first, then any runs.")
    content, (text, marks) = path.read_bytes(), read_script(path)
    script = parse_script(text)
    refused = [mark for mark in marks if mark.id == "encoding"]
    refused += [problem for problem in script.rejections if problem not in script.unfamiliar]
    if refused:
        raise HpcprofError(refused[0].located(str(path)))
    if content.count(b"\n") != text.count("\n"):
        raise HpcprofError(f"{path} has old Mac line ends (CR). Save it with Unix ones.")
    edited, notes = advise(path, script, options.runs, options.results)
    new = with_lines(content, script.lines, edited.lines)
    if options.write and new != content:
        if not os.access(path, os.W_OK):
            raise HpcprofError(f"you cannot write to {path}. Tune a copy, and name its runs.")
        backup = back_up(path)
        save(path, [new])
        notes.append(f"{path} is changed, and the old one is {backup}.")
    elif new != content:
        notes.append(f"To apply this: hpcprof tune {shlex.join(argv)} --write")
    else:
        notes.append(f"There is nothing to change in {path}.")
    _print_patch(as_patch(str(path), content, new))
    for note in notes:
        tell(note)
    return 0


def _print_patch(patch: bytes) -> None:
    """`patch` needs every byte as it is, and a terminal none that it would act on."""
    if sys.stdout.isatty():
        text = patch.decode(errors="replace").replace("\r\n", "\n").expandtabs()
        patch = printable_lines(text).encode()
    sys.stdout.buffer.write(patch)
    sys.stdout.flush()

"""What a cause knows of the code that it blames, and the advice that it gets back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hpcprof.analysis.code_model import Line


@dataclass(frozen=True)
class Suspect:
    program: str | None  # the name of the process that did the work
    command: str | None
    is_python: bool
    path: Sequence[Line] = ()  # the user's lines, the outermost caller first and the culprit last
    library_files: Sequence[str] = ()  # in which the time was spent, most first
    loaded_libraries: Sequence[str] | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)
    workers: int = 1  # how many it ran
    cpus: int = 1  # how many it could use
    cpus_in_script: str = "1"  # how a shell line of this job says that


class Remedy(NamedTuple):
    text: str  # one imperative sentence, without its full stop
    line: Line | None = None  # the line to edit, where that is not the culprit
    setting: str | None = None  # what limits the program, as it is written
    reason: str | None = None  # a full sentence of evidence, where the setting does not say it

"""A recorded run's tables, as DataFrames."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from hpcprof.accounting.lookup import find_one, load_found
from hpcprof.analysis.loading import Subject
from hpcprof.api.frames import to_frame
from hpcprof.config import load_config
from hpcprof.report.formats import render
from hpcprof.report.subjects.jobs import document


class Tables(Mapping[str, pd.DataFrame]):
    """The tables of ``hpcprof report``, as ``tables.lines`` or ``tables["lines"]``.

    ``list(tables)`` names them, and printing it gives the report itself.
    """

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._frames = {name: to_frame(table) for name, table in document(subject).tables.items()}

    @property
    def verdict(self) -> str:
        """The report's answer, in a sentence."""
        return self._subject.verdict

    @property
    def notes(self) -> tuple[str, ...]:
        """Why any figure is unknown."""
        return self._subject.notes

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._frames:
            raise KeyError(self._no_table(name))
        return self._frames[name]

    def __getattr__(self, name: str) -> pd.DataFrame:
        # Copying and unpickling ask for private names before __init__ has run.
        if name.startswith("_") or name not in self._frames:
            raise AttributeError(name if name.startswith("_") else self._no_table(name))
        return self._frames[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._frames)

    def __len__(self) -> int:
        return len(self._frames)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._frames]

    def __repr__(self) -> str:
        text = "".join(render(document(self._subject), "text"))
        return f"{text}\nTables: {', '.join(self)}"

    def _no_table(self, name: str) -> str:
        return f"there is no table '{name}'. There are: {', '.join(self)}"


def load(
    run: str | int | os.PathLike[str] | None = None,
    *,
    results: str | os.PathLike[str] | None = None,
) -> Tables:
    """Read a run, a job array or a scaling study.

    ``run`` is whatever ``hpcprof report`` takes: a run folder, a results folder, a job id, or a
    .lprof or .prof file; by default, the newest run. Job ids are looked for in ``results`` first.
    """
    words = [] if run is None else [os.path.expanduser(str(run))]
    folder = Path(results or load_config().recording.results).expanduser()
    return Tables(load_found(find_one(words, folder)))

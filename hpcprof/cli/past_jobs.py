"""The runs that `list` and `compare` choose from."""

from __future__ import annotations

from pathlib import Path

from hpcprof.analysis.history import PastJob, past_jobs
from hpcprof.cli.recording import default_results
from hpcprof.errors import HpcprofError


def chosen_past_jobs(results: Path | None) -> list[PastJob]:
    """Those in the folder of --results, or without it all of the user's."""
    if results is None:
        return past_jobs(default_results())
    if not results.is_dir():
        raise HpcprofError(f"{results} is not a folder. Leave --results out to look everywhere.")
    return past_jobs(results, only_there=True)

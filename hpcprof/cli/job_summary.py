"""``hpcprof supervise --summary RUN``: the analysis that a batch job's logger starts at its end."""

from __future__ import annotations

import gc
import os
from pathlib import Path
from typing import NoReturn


def print_job_summary(folder: str) -> NoReturn:
    """All of the lines or none. The job waits meanwhile, so nothing is collected or tidied."""
    gc.disable()

    from hpcprof.analysis.remedies import Remedies
    from hpcprof.analysis.summary import summarize
    from hpcprof.collect.run import read_run
    from hpcprof.config import load_config
    from hpcprof.report.job_summary import summary_lines
    from hpcprof.text import printable

    config = load_config()
    summary = summarize(read_run(Path(folder)), config.thresholds, Remedies(config.remedies))
    os.write(1, "\n".join(map(printable, summary_lines(summary))).encode())
    os._exit(0)

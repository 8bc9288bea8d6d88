"""What a command says on stderr, beside its output: remarks and progress."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from hpcprof.text import printable, printable_lines

if TYPE_CHECKING:
    from hpcprof.slurm.client import Submitted
    from hpcprof.slurm.watch import Outcome


def tell(message: str) -> None:
    print("hpcprof:", printable(message), file=sys.stderr)


def tell_lines(message: str) -> None:
    """Like tell, but keeps line breaks, such as the one before a command to copy."""
    print("hpcprof:", printable_lines(message), file=sys.stderr)


def with_progress(items: Sequence[Any], label: str) -> Iterable[Any]:
    if len(items) < 2 or not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, label, console=Console(stderr=True), transient=True)


def wait_with_progress(job: Submitted) -> Outcome:
    """A spinner with a clock on a terminal, and otherwise a line for each change of state."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    from hpcprof.slurm.watch import wait

    name = f"job {job.job_id}"
    console = Console(stderr=True)
    if console.is_interactive:
        label = TextColumn("{task.description}", markup=False)
        columns = (SpinnerColumn("line"), label, TimeElapsedColumn())
        with Progress(*columns, console=console, transient=True, refresh_per_second=2) as progress:
            task = progress.add_task(name)
            outcome = wait(job, lambda now: progress.update(task, description=f"{name} is {now}"))
    else:
        outcome = wait(job, lambda now: tell(f"{name} is {now}"))
    state = outcome.state or "Slurm no longer says how"
    code = f", exit status {outcome.exit_code}" if outcome.exit_code else ""
    tell(f"{name} ended{'' if outcome.started else ' before it started'}: {state}{code}")
    return outcome

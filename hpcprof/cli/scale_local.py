"""One run of ``hpcprof scale --local``, which is ``hpcprof run`` at one size."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from hpcprof.agent.cpus import usable_cpus
from hpcprof.cli.messages import tell
from hpcprof.collect.study import Size
from hpcprof.errors import HpcprofError
from hpcprof.slurm.job import JobSpec
from hpcprof.slurm.render import render
from hpcprof.slurm.scriptfile import to_bytes
from hpcprof.text import plural


def warn_local(job: JobSpec) -> None:
    if job.flags:
        tell(f"--local has no use for --{', --'.join(job.flags)}.")
    if "SLURM_JOB_ID" in os.environ:
        tell(
            "inside a job, $SLURM_CPUS_PER_TASK stays as Slurm set it. The program must take its "
            "size from {cpus} in an argument or from os.sched_getaffinity(0)."
        )


def run_local(job: JobSpec, size: Size) -> None:
    cpus, available = size.cpus, len(usable_cpus())
    if cpus > available:
        raise HpcprofError(f"this machine gives you only {plural(available, 'CPU')}.")
    tell(f"running on {plural(cpus, 'CPU')}")
    options = [*job.recording._replace(time_limit=None).to_args(), f"--cpus-per-task={cpus}"]
    options += [f"--python={job.python}"] if job.python else []
    run = [sys.executable, "-m", "hpcprof", "run", "--quiet", *options, "--"]
    with (
        _command(job) as words,
        subprocess.Popen([*run, *words], stdin=subprocess.DEVNULL) as child,
    ):
        status = child.wait()
    if status == -signal.SIGINT:
        raise KeyboardInterrupt
    if not os.path.isdir(job.recording.results):
        raise SystemExit(2)  # `hpcprof run` has said why, and would say so at every size


@contextmanager
def _command(job: JobSpec) -> Iterator[list[str]]:
    """A job that needs modules, a venv or other setup runs as the script that Slurm would get."""
    if not (job.source or job.modules or job.conda or job.venv or job.env or job.setup):
        yield [*job.program, *job.args]
        return
    text = render(replace(job, launcher=())).text
    script = Path(job.recording.results).with_suffix(".sh")
    script.write_bytes(to_bytes(text))
    try:
        # The script's #! line is run explicitly, since its folder may be mounted noexec.
        yield [*text.partition("\n")[0].removeprefix("#!").strip().split(None, 1), str(script)]
    finally:
        script.unlink()

"""One run of ``hpcprof scale --local``, which is ``hpcprof run`` at one size."""

from __future__ import annotations

import os
import signal
import subprocess
import sys

from hpcprof.agent.cpus import usable_cpus
from hpcprof.cli.job_options import tell
from hpcprof.errors import HpcprofError
from hpcprof.slurm.job import JobSpec
from hpcprof.slurm.scriptfile import read_script
from hpcprof.text import plural


def check_local(job: JobSpec) -> None:
    if job.modules or job.conda or job.venv or job.setup:
        raise HpcprofError(
            "--local runs in this shell's environment, without the modules, conda, venv or setup "
            "of a spec or config. Activate them here, and name the script without them."
        )
    if job.flags:
        tell(f"--local has no use for --{', --'.join(job.flags)}.")
    if "SLURM_JOB_ID" in os.environ:
        tell(
            "inside a job, $SLURM_CPUS_PER_TASK stays as Slurm set it. The program must take its "
            "size from {cpus} in an argument or from os.sched_getaffinity(0)."
        )


def run_local(job: JobSpec, cpus: int) -> None:
    available = len(usable_cpus())
    if cpus > available:
        raise HpcprofError(f"this machine gives you only {plural(available, 'CPU')}.")
    tell(f"running on {plural(cpus, 'CPU')}")
    options = [*job.recording._replace(time_limit=None).to_args(), f"--cpus-per-task={cpus}"]
    options += [f"--python={job.python}"] if job.python else []
    command = [sys.executable, "-m", "hpcprof", "run", "--quiet", *options, "--", *_words(job)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, env=os.environ | job.env) as run:
        status = run.wait()
    if status == -signal.SIGINT:
        raise KeyboardInterrupt
    if not os.path.isdir(job.recording.results):
        raise HpcprofError(f"`hpcprof run` ended with status {status} and left no record.")


def _words(job: JobSpec) -> list[str]:
    if job.source is None:
        return [*job.program, *job.args]
    first_line = read_script(job.source)[0].partition("\n")[0]
    interpreter = first_line[2:].strip().split(None, 1) if first_line.startswith("#!") else ["sh"]
    return [*interpreter, str(job.source), *job.args]

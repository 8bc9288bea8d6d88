"""Slurm's own commands, called from the login node."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcprof.agent.launch import slurm_release
from hpcprof.errors import HpcprofError

# A site's wrapper may print lines of its own, or not pass --parsable on.
_JOB_ID = re.compile(r"(?m)^(?:Submitted batch job )?(\d+)(?:;(\S+))?$")
_UNREACHABLE = re.compile(
    "Unable to contact|Could not establish a configuration|Unable to process configuration"
    "|Socket timed out|Unable to establish control|Munge|Zero Bytes"
)


class Unreachable(HpcprofError):
    """Slurm is not installed here, or does not answer."""


class Refused(HpcprofError):
    """Slurm answered, with an error."""


@dataclass(frozen=True)
class Submitted:
    job_id: str
    cluster: str | None = None
    # What sbatch said beside the id, such as a site's warnings.
    remarks: str = ""

    @property
    def cluster_option(self) -> list[str]:
        return [f"--clusters={self.cluster}"] if self.cluster else []


def call(
    *command: str, stdin: bytes = b"", timeout: float | None = 60, unix_times: bool = False
) -> subprocess.CompletedProcess[str]:
    if not shutil.which(command[0]):
        raise Unreachable(
            f"{command[0]} is not on PATH. Use a cluster's login node, "
            "or `hpcprof run` to profile on this machine."
        )
    # Defaults that would change what is printed, hide jobs, or keep sbatch from returning.
    hidden = ("SQUEUE_", "SACCT_", "SINFO_", "SBATCH_WAIT=", "SLURM_TIME_FORMAT=")
    environ = {k: v for k, v in os.environ.items() if not f"{k}=".startswith(hidden)}
    if unix_times:
        # What is read for its figures also needs an array's waiting tasks listed in full.
        environ |= {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
    try:
        done = subprocess.run(
            command, input=stdin, capture_output=True, timeout=timeout, env=environ
        )
    except subprocess.TimeoutExpired:
        raise Unreachable(f"{command[0]} got no answer from Slurm in {timeout:g} s.") from None
    out, err = (stream.decode(errors="replace").strip() for stream in (done.stdout, done.stderr))
    # With `#SBATCH --wait`, sbatch prints the id and then exits with the job's own status.
    if done.returncode and not (command[0] == "sbatch" and _JOB_ID.search(out)):
        kind = Unreachable if _UNREACHABLE.search(err) else Refused
        raise kind(err or out or f"{command[0]} exited with status {done.returncode}")
    return subprocess.CompletedProcess(command, 0, out, err)


def sbatch(script: Path, options: Sequence[str], args: Sequence[str]) -> Submitted:
    try:
        done = call("sbatch", "--parsable", *options, str(script), *args, timeout=None)
    except Refused as error:
        raise Refused(f"sbatch refused the job:\n{error}") from None
    except Unreachable as error:
        raise Unreachable(f"cannot reach Slurm (`hpcprof doctor` says more): {error}") from None
    ids = _JOB_ID.findall(done.stdout)
    if not ids:
        said = done.stdout + done.stderr or "nothing"
        raise HpcprofError(f"sbatch gave no job id, so look in `squeue --me`. It said: {said}")
    return Submitted(ids[-1][0], ids[-1][1] or None, done.stderr)


def release() -> tuple[int, ...]:
    return slurm_release("sbatch")


def real_signal(number: int) -> int | None:
    """Slurm reports running out of memory as signal 125, but Linux's signals end at 64."""
    return number if 0 < number <= 64 else None


@functools.cache
def site_options() -> Mapping[str, bool]:
    """The long options that the sbatch here lists, which include those of the site's plugins, each
    with whether it needs a value."""
    try:
        listing = call("sbatch", "--help", timeout=5).stdout
    except HpcprofError:
        return {}
    listed = re.findall(r"(?m)^ +(?:-\w, +)?--([\w-]+)(=?)", listing)
    return {name: bool(equals) for name, equals in listed}

"""A job to submit, wherever its parts came from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from hpcprof.record.settings import Recording
from hpcprof.slurm.options import Options, overridden


@dataclass(frozen=True)
class JobSpec:
    """A command with its surroundings, or (``source``) an existing script with its arguments."""

    # Options come from the config and spec, and flags from the command line, which beats SBATCH_*.
    options: Options = field(default_factory=dict)
    flags: Options = field(default_factory=dict)
    modules: tuple[str, ...] = ()
    conda: str | None = None
    venv: str | None = None
    python: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    setup: tuple[str, ...] = ()
    # With None, srun is used if the job has several tasks or nodes.
    launcher: tuple[str, ...] | None = None
    program: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    source: Path | None = None
    recording: Recording = field(default_factory=Recording)
    templates: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()  # warnings about the spec and the config

    @property
    def request(self) -> Options:
        return overridden(self.options, self.flags)

    def with_flags(self, flags: Options) -> JobSpec:
        return replace(self, flags=overridden(self.flags, flags))

    def with_results(self, folder: Path) -> JobSpec:
        return replace(self, recording=self.recording._replace(results=str(folder)))

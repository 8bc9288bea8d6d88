"""The site's and the user's defaults. docs/jobs.md lists the keys."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.errors import HpcprofError
from hpcprof.record.settings import Recording
from hpcprof.slurm.job import JobSpec

if TYPE_CHECKING:
    from hpcprof.yamlfile import YamlValue


@dataclass(frozen=True)
class Config:
    job: JobSpec = field(default_factory=JobSpec)
    thresholds: Mapping[str, float] = field(default_factory=dict)
    audit_policy: Path | None = None
    files: tuple[Path, ...] = ()
    remedies: tuple[YamlValue, ...] = ()  # each file's entries, which analysis.remedies checks
    record: bool = True  # whether `hpcprof sbatch` records jobs

    @property
    def recording(self) -> Recording:
        return self.job.recording


def load_config() -> Config:
    """The site's file, with the user's laid over it. Neither has to exist."""
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    config = Config()
    for path in (
        *_files("HPCPROF_SITE_CONFIG", "/etc", f"{sys.prefix}/etc"),
        *_files("HPCPROF_CONFIG", home),
    ):
        config = _apply(path, config)
    return config


def _files(variable: str, *folders: str) -> list[Path]:
    if named := os.environ.get(variable):
        if not os.path.exists(named):
            raise HpcprofError(f"{variable} names {named}, which does not exist. Mend or unset it.")
        return [Path(named)]
    paths = [Path(f, "hpcprof", name) for f in folders for name in ("config.yaml", "config.yml")]
    return [path for path in paths if os.path.exists(path)]


def _apply(path: Path, config: Config) -> Config:
    # Imported here, so that a command with no config file does not wait for yaml.
    from hpcprof import yamlfile
    from hpcprof.slurm import spec

    keys = (*spec.DEFAULT_KEYS, "templates", "thresholds", "remedies", "audit-policy", "record")
    entries = yamlfile.load(path).mapping(keys, spec.ALIASES)
    job = spec.apply_defaults(entries, config.job)
    if entry := entries.get("templates"):
        job = replace(job, templates=(entry.path(), *job.templates))
    thresholds = dict(config.thresholds)
    if entry := entries.get("thresholds"):
        for name, value in entry.pairs().items():
            thresholds[name.lower().replace("-", "_").replace(" ", "_")] = value.number()
    policy = entries["audit-policy"].path() if "audit-policy" in entries else config.audit_policy
    remedies = (*config.remedies, entries["remedies"]) if "remedies" in entries else config.remedies
    record = entries["record"].flag() if "record" in entries else config.record
    return Config(job, thresholds, policy, (*config.files, path), remedies, record)

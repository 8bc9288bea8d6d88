"""sbatch's own command line: its options, the script that it names, and that script's arguments."""

from __future__ import annotations

import os
import shutil
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hpcprof.slurm import client
from hpcprof.slurm.options import Options, UnknownOption, take_options

_NEXT_COMPONENT = ":"


@dataclass
class CommandLine:
    # One for each part of a heterogeneous job.
    components: list[Options] = field(default_factory=lambda: [{}])
    # The words before the script, as they were typed, less those of --wrap.
    words: list[str] = field(default_factory=list)
    wrap: str | None = None
    script: str | None = None
    args: list[str] = field(default_factory=list)

    def gives(self, *names: str) -> bool:
        return any(name in options for options in self.components for name in names)

    def script_file(self) -> Path | None:
        """The file that sbatch would read. None if there is none, or releases may differ on it."""
        name, folder = self.script or "", self.components[0].get("chdir")
        on_path = shutil.which(name, mode=os.R_OK)
        if name.startswith((".", "/")):
            places = [name]
        elif folder:
            places = [os.path.join(folder, name), name, on_path or name]
        else:
            places = [name if os.path.exists(name) else on_path or name]
        files = [Path(place).absolute() for place in places if os.path.isfile(place)]
        return files[0] if files and all(map(files[0].samefile, files)) else None


def parse_command_line(argv: Sequence[str]) -> CommandLine:
    """Raises OptionError where it cannot be told which word is the script."""
    line, rest = CommandLine(), deque(argv)
    while rest and (rest[0] == _NEXT_COMPONENT or (rest[0].startswith("-") and rest[0] != "-")):
        start = len(argv) - len(rest)
        if rest[0] == "--":
            line.words.append(rest.popleft())
            break
        if rest[0] == _NEXT_COMPONENT:
            line.words.append(rest.popleft())
            line.components.append({})
            continue
        options = _take(rest)
        if "wrap" in options:
            line.wrap = options["wrap"]
        else:
            line.components[-1] |= options
            line.words += argv[start : len(argv) - len(rest)]
    if rest:
        line.script, *line.args = rest
    return line


def _take(rest: deque[str]) -> Options:
    has_value = "=" in rest[0]
    try:
        return dict(take_options(rest))
    except UnknownOption as unknown:
        if has_value:
            return {}
        if unknown.name not in client.site_options():
            raise
        if client.site_options()[unknown.name] and rest:
            rest.popleft()
        return {}

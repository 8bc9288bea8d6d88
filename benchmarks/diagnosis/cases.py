"""Folders of cases, and the right answer for each. docs/benchmarks.md describes cases.yaml."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from hpcprof import yamlfile
from hpcprof.errors import HpcprofError

ROOT = Path(__file__).parent.parent.parent
SHARED = ROOT.parent / "shared/cases"
MANIFEST = "cases.yaml"


@dataclass(frozen=True)
class Case:
    name: str
    run: str
    ids: tuple[str, ...]  # none for a healthy job
    setup: str | None = None
    fixed: str | None = None
    stop_after: float | None = None
    needs: tuple[str, ...] = ()
    place: re.Pattern[str] | None = None
    fix: re.Pattern[str] | None = None
    never: re.Pattern[str] | None = None
    apart: str | None = None  # why it is shown, but left out of the score
    perf_event_paranoid: int | None = None  # on the emulated node only


@dataclass(frozen=True)
class Suite:
    name: str
    manifest: Path
    folders: tuple[Path, ...] = ()  # whose files each case starts with

    def cases(self, only: list[str] | None = None) -> list[Case]:
        cases = [_case(entry) for entry in yamlfile.load(self.manifest).items()]
        names = [case.name for case in cases]
        if twice := [name for name in names if names.count(name) > 1]:
            raise HpcprofError(f"{self.manifest} has two cases named {twice[0]}. Rename one.")
        return [case for case in cases if not only or case.name in only]


CAUSES = Suite("causes", Path(__file__).with_name("causes.yaml"), (SHARED / "causes",))
NODE = Suite("node", Path(__file__).with_name("node.yaml"), (SHARED / "causes", SHARED / "node"))


def suite_in(folder: Path) -> Suite:
    folder = folder.resolve()
    if (folder / MANIFEST).is_file():
        return Suite(folder.name, folder / MANIFEST, (folder,))
    for suite in (CAUSES, NODE):
        if folder == suite.folders[-1].resolve():
            return suite
    raise HpcprofError(f"{folder} has no {MANIFEST}. docs/benchmarks.md says how to write one.")


def _pattern(value: yamlfile.YamlValue) -> re.Pattern[str]:
    try:
        return re.compile(value.text(), re.IGNORECASE | re.DOTALL)
    except re.error as error:
        raise value.error(f"this is not a regular expression: {error}.") from None


def _name(value: yamlfile.YamlValue) -> str:
    if not re.fullmatch(r"\w[\w.+-]*", value.text()):
        raise value.error("it names a folder, so use only letters, digits and _ . + -")
    return value.text()


_READERS = {
    "name": _name,
    **dict.fromkeys(("run", "setup", "fixed", "apart"), yamlfile.YamlValue.text),
    **dict.fromkeys(("ids", "needs"), lambda value: tuple(it.text() for it in value.items())),
    **dict.fromkeys(("place", "fix", "never"), _pattern),
    "stop_after": yamlfile.YamlValue.number,
    "perf_event_paranoid": lambda value: int(value.number()),
}


def _case(entry: yamlfile.YamlValue) -> Case:
    given = entry.mapping(_READERS)
    if missing := [key for key in ("name", "run", "ids") if key not in given]:
        raise entry.error(f"this case has no `{missing[0]}`. Each needs name, run and ids.")
    return Case(**{key: _READERS[key](value) for key, value in given.items()})

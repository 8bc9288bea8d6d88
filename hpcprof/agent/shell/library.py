"""The scripts that a node's shells run, each read once."""

from __future__ import annotations

import os
from collections.abc import MutableMapping

from hpcprof.agent.shell import files
from hpcprof.agent.shell.script import Script, Source
from hpcprof.record.settings import Recording

_MOST_SCRIPTS = 200
_MOST_CHARACTERS = 1 << 20


class Library:
    def __init__(self, recording: Recording, texts: MutableMapping[str, bytes]) -> None:
        """``texts`` is given each script's text, for the run folder."""
        self.job_script: Script | None = None
        self._texts, self._room = texts, _MOST_CHARACTERS
        self._homes = [os.getcwd()]
        # By real path. None is for what is not the user's.
        self._sources: dict[str, Source | None] = {}
        self._scripts: dict[str, Script | None] = {}
        self._job_path = ""
        if found := _job_script(recording):
            self._open_job_script(*found, recording)

    def script(self, path: str, folder: str) -> Script | None:
        """What a shell in ``folder`` runs, unless that is not the user's."""
        if path == self._job_path:
            return self.job_script
        source = self._source(path)
        if source and path not in self._scripts:
            self._scripts[path] = Script(source, folder, self._source)
        return self._scripts[path] if source else None

    def _open_job_script(self, path: str, text: str, recording: Recording) -> None:
        self._job_path = os.path.realpath(path)
        if name := files.job_script_name(path, text, recording):
            self._homes += [os.path.dirname(os.path.realpath(name))] * os.path.isabs(name)
            source = self._keep(name, text, files.added_lines(text, recording.flag_lines))
            self.job_script = Script(source, self._homes[0], self._source)

    def _source(self, path: str) -> Source | None:
        if path in self._sources:
            # The record holds one text for a path, so a script that was rewritten has no lines.
            source = self._sources[path]
            return source if source and files.read_script(path) == source.syntax.text else None
        if len(self._scripts) >= _MOST_SCRIPTS or not files.is_users(path, self._homes):
            return None
        text = files.read_script(path)
        if text is None or len(text) > self._room or path in self._texts:
            return None
        self._sources[path] = self._keep(path, text, files.added_lines(text))
        return self._sources[path]

    def _keep(self, name: str, text: str, added: set[int]) -> Source:
        self._room -= len(text)
        self._texts[name] = files.without_lines(text, added).encode("latin-1")
        return Source(name, text, added)


def _job_script(recording: Recording) -> tuple[str, str] | None:
    """The path and the text of the job's command, if that is a shell script."""
    command = recording.command
    if (at := files.script_argument(command)) is not None:
        text = files.read_script(command[at])
        return None if text is None else (command[at], text)
    path = os.path.realpath(command[0]) if command and "/" in command[0] else None
    if not (path and (files.temporary_folders(path) or files.is_users(path, [os.getcwd()]))):
        return None
    text = files.read_script(path) or ""
    words = text.partition("\n")[0].removeprefix("#!").split() if text.startswith("#!") else []
    return (path, text) if any(files.is_shell([word]) for word in words) else None

"""The keys of a YAML job spec. A config file takes the same ones as defaults."""

from __future__ import annotations

import os
import re
import shlex
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from hpcprof import yamlfile
from hpcprof.record.profilers import PROFILERS
from hpcprof.record.settings import SHORTEST_INTERVAL, Recording
from hpcprof.slurm import options as sbatch
from hpcprof.slurm.job import JobSpec
from hpcprof.slurm.options import OptionError, Options
from hpcprof.slurm.validate import check_for_any_release, check_memory_options
from hpcprof.text import did_you_mean
from hpcprof.units import parse_duration
from hpcprof.yamlfile import YamlValue

_RECORDING = ("profiler", "interval", "results", "include", "trace-for", "native", "summary")
_ENVIRONMENT = ("modules", "conda", "venv", "python", "env", "setup", "launcher")
# These tell sbatch how to behave, and say nothing about the job.
_NOT_FOR_FILES = ("help", "usage", "version", "wait", "parsable", "quiet", "test-only", "wrap")
# `resources` is the name of a section, so that option goes under `sbatch`.
_OPTIONS = tuple(
    name
    for name in sbatch.TAKES_VALUE
    if name not in (*_NOT_FOR_FILES, *sbatch.SYNONYMS, "resources")
)
_OPTION_ALIASES = {
    **{letter: name for letter, name in sbatch.SHORT.items() if name in _OPTIONS},
    "taskspernode": "ntasks-per-node",
    "cluster": "clusters",
    "cpus": "cpus-per-task",
    "memory": "mem",
    "name": "job-name",
    "tasks": "ntasks",
    "timelimit": "time",
    "walltime": "time",
    "workdir": "chdir",
}
_PATH_OPTIONS = ("chdir", "error", "input", "output")
_SHELL_SYNTAX = re.compile(r"((?<!\S)(\|\|?|&&?|<|[12&]?>\S*)|;)(?!\S)")

DEFAULT_KEYS = (*_OPTIONS, "resources", "sbatch", *_ENVIRONMENT, *_RECORDING)
ALIASES = {
    **_OPTION_ALIASES,
    **dict.fromkeys(("directives", "options", "sbatchoptions", "slurm"), "sbatch"),
    "environment": "env",
    "module": "modules",
}


def read_spec(path: Path, defaults: JobSpec) -> JobSpec:
    keys = (*DEFAULT_KEYS, "script", "command", "args")
    entries = yamlfile.load(path).mapping(keys, ALIASES | {"arguments": "args"})
    job = apply_defaults(entries, defaults)
    if "script" in entries and "command" in entries:
        raise entries["command"].error("a job has a script or a command. Remove one of the two.")
    if "script" in entries:
        job = replace(job, program=_script(entries["script"], job))
    if "command" in entries:
        job = replace(job, program=_command(entries["command"]))
    return replace(job, args=_words(entries["args"])) if "args" in entries else job


def apply_defaults(entries: Mapping[str, YamlValue], job: JobSpec) -> JobSpec:
    """``job`` with the DEFAULT_KEYS among ``entries`` laid over it."""
    job = replace(job, options=_options(entries, job.options))
    job = replace(job, recording=_recording(entries, job.recording))
    if "conda" in entries and "venv" in entries:
        raise entries["venv"].error("a job has a venv or a conda environment. Remove one.")
    if "conda" in entries:
        job = replace(job, conda=os.path.expanduser(entries["conda"].text()), venv=None)
    if "venv" in entries:
        job = replace(job, venv=_find(entries["venv"], job), conda=None)
    if "python" in entries:
        job = replace(job, python=os.path.expanduser(entries["python"].text()))
    if "modules" in entries:
        job = replace(job, modules=_modules(entries["modules"]))
    if "launcher" in entries:
        words = _words(entries["launcher"])
        job = replace(job, launcher=() if words == ("none",) else words)
    if "env" in entries:
        job = replace(job, env=job.env | _variables(entries["env"]))
    if "setup" in entries:
        lines = [item.text().rstrip("\n") for item in entries["setup"].items()]
        job = replace(job, setup=(*job.setup, *lines))
        if (setup := entries["setup"]).is_folded:
            note = "YAML joins these lines into one command. For several, write `setup: |`."
            job = replace(job, notes=(*job.notes, str(setup.error(note))))
    return job


def _options(entries: Mapping[str, YamlValue], base: Options) -> Options:
    found = {name: entry for name, entry in entries.items() if name in _OPTIONS}
    typed: Options = {}
    for section in (entries[key] for key in ("resources", "sbatch") if key in entries):
        if not section.is_mapping:
            typed |= _typed_options(section)
            continue
        for name, entry in section.mapping(_OPTIONS, _OPTION_ALIASES).items():
            if name in found:
                raise entry.error(f"also set on line {found[name].line}. Keep one of the two.")
            found[name] = entry
    base = dict(base)
    for name, entry in found.items():
        value = _option_value(name, entry)
        if value is False:
            base.pop(name, None)
            continue
        typed[name] = None if value is True else value
        try:
            check_for_any_release(name, typed[name])
            check_memory_options(typed)
        except OptionError as error:
            raise entry.error(str(error)) from None
    if "requeue" in found and "requeue" not in typed:
        typed["no-requeue"] = None
    return sbatch.overridden(base, typed)


def _option_value(name: str, entry: YamlValue) -> str | bool:
    takes_value = sbatch.TAKES_VALUE[name]
    if name == "requeue" and entry.text().strip() == "expedite":
        return "expedite"
    if takes_value is False:
        return entry.flag()
    # Brackets are part of a constraint's own syntax, and YAML would swallow them.
    items = entry.items() if name != "constraint" else [entry]
    text = ",".join(item.text().strip() for item in items)
    if takes_value is None and text.lower() in ("true", "false", "yes", "no", "on", "off"):
        return entry.flag()
    if name in sbatch.MEMORY_OPTIONS:
        return re.sub(r"(?i)^(\d+) ?([KMGT])i?B?$", r"\1\2", text)
    return os.path.expanduser(text) if name in _PATH_OPTIONS else text


def _typed_options(section: YamlValue) -> Options:
    """Options as they are typed for sbatch. A site's own ones pass unchecked."""
    options: Options = {}
    for item in section.items():
        words = deque(word for word in _words(item) if word != "#SBATCH")
        while words:
            word = words[0]
            if not word.startswith("-"):
                raise item.error(f"'{word}' is not an option. Write each as --name=value.")
            try:
                for name, value in sbatch.take_options(words):
                    check_for_any_release(name, value)
                    options[name] = value
            except sbatch.UnknownOption as unknown:
                options[unknown.name] = word.partition("=")[2] or None
            except OptionError as error:
                raise item.error(str(error)) from None
    return options


def _recording(entries: Mapping[str, YamlValue], recording: Recording) -> Recording:
    if entry := entries.get("profiler"):
        profiler = entry.text().strip().lower()
        if profiler not in PROFILERS:
            fix = did_you_mean(profiler, list(PROFILERS))
            raise entry.error(f"'{profiler}' is not one of {', '.join(PROFILERS)}. {fix}".strip())
        recording = recording._replace(profiler=profiler)
    if entry := entries.get("interval"):
        recording = recording._replace(interval=_seconds(entry))
    if entry := entries.get("trace-for"):
        recording = recording._replace(trace_for=_seconds(entry))
    if entry := entries.get("results"):
        folder = os.path.expanduser(os.path.expandvars(entry.text()))
        if unset := re.search(r"\$\{?\w+\}?", folder):
            raise entry.error(f"{unset[0]} is not set here. Set it, or write the folder in full.")
        recording = recording._replace(results=folder)
    if entry := entries.get("include"):
        recording = recording._replace(include=_names(entry))
    if entry := entries.get("native"):
        recording = recording._replace(native=entry.flag())
    if entry := entries.get("summary"):
        recording = recording._replace(summary=entry.flag())
    return recording


def _seconds(entry: YamlValue) -> float:
    try:
        seconds = parse_duration(entry.text())
    except ValueError as error:
        raise entry.error(f"{error}.") from None
    if seconds < SHORTEST_INTERVAL:
        raise entry.error(f"the least is {SHORTEST_INTERVAL} seconds.")
    return seconds


def _variables(section: YamlValue) -> dict[str, str]:
    variables = {}
    for item in section.items():
        if item.is_mapping or "=" not in item.text():
            pairs = [(name, entry.text(), entry) for name, entry in item.pairs().items()]
        else:
            # A list's item is one variable, and other text is read as `export` reads it.
            words = [item.text()] if section.is_list else _words(item)
            assignments = (word.removeprefix("export ") for word in words if word != "export")
            pairs = [(*_assignment(text, item), item) for text in assignments]
        for name, value, entry in pairs:
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise entry.error(f"'{name}' cannot name a variable. Use letters, digits and _.")
            variables[name] = value
    return variables


def _assignment(text: str, entry: YamlValue) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise entry.error(f"'{text}' has no value. Write each variable as `NAME: value`.")
    return name, value


def _modules(entry: YamlValue) -> tuple[str, ...]:
    names = re.sub(r"(?<!\S)(module (load|add)|ml load) ", "", " ".join(_names(entry))).split()
    for name in names:
        if name == "module":
            raise entry.error("these are names to load. Put other module commands under setup.")
        if name.startswith("-"):
            raise entry.error(f"'{name}' is not a name. In a list, put a space after each dash.")
    return tuple(names)


def _script(entry: YamlValue, job: JobSpec) -> tuple[str, ...]:
    found = _find(entry, job)
    if re.search(r"\.py\s", found) and not found.endswith(".py"):
        raise entry.error("this is a file's name alone. Use args for the rest, or command for all.")
    if re.match(r"python[\d.]*\s", found):
        raise entry.error("this is a file's name alone. Use command for a whole line.")
    # A shell would look for a bare name on PATH only.
    here = Path(job.request.get("chdir") or ".", found)
    is_bare = "/" not in found and not found.endswith(".py") and os.path.isfile(here)
    return (f"./{found}" if is_bare else found,)


def _command(entry: YamlValue) -> tuple[str, ...]:
    lines = "" if entry.is_list else entry.text()
    if re.search(r"\S\s*\n\s*[^\s-]", _without_quotes(lines.replace("\\\n", " "))):
        raise entry.error("a job has one command, on one line. Put any others under setup.")
    return _words(entry)


def _names(entry: YamlValue) -> tuple[str, ...]:
    return tuple(name for item in entry.items() for name in item.text().replace(",", " ").split())


def _words(entry: YamlValue) -> tuple[str, ...]:
    """A list's items as they stand, or one line split at spaces outside quotes."""
    if entry.is_list:
        return tuple(item.text() for item in entry.items())
    text = entry.text().replace("\\\n", " ")
    try:
        words = tuple(shlex.split(text))
    except ValueError:
        raise entry.error("a quote is not closed. Close it, or list the words in [ ].") from None
    if shell := _SHELL_SYNTAX.search(_without_quotes(text)):
        raise entry.error(
            f"no shell reads this line, so {shell[0]} would be a plain argument. "
            "Write `command: [bash, -c, 'THE LINE']`."
        )
    return words


def _without_quotes(text: str) -> str:
    return re.sub(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", "_", text)


def _find(entry: YamlValue, job: JobSpec) -> str:
    """A path as the job's working folder has it, or else beside the file that names it."""
    path = os.path.expanduser(entry.text())
    here = Path(job.request.get("chdir") or ".", path)
    return str(entry.path()) if entry.path().exists() and not here.exists() else path

"""sbatch's options, read as its own getopt reads them."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Mapping

from hpcprof.text import did_you_mean

# Long names, to their values. None stands for an option that is given with no value.
Options = dict[str, str | None]

_NEEDS_VALUE = """
    account acctg-freq array batch bb bbf begin chdir cluster cluster-constraint clusters comment
    constraint container context core-spec cores-per-socket cpu-freq cpus-per-gpu cpus-per-task
    deadline delay-boot dependency distribution error exclude export export-file extra-node-info
    gid gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint
    input job-name kill-on-invalid-dep licenses mail-type mail-user mcs-label mem mem-bind
    mem-per-cpu mem-per-gpu mincpus network nodefile nodelist nodes ntasks ntasks-per-core
    ntasks-per-gpu ntasks-per-node ntasks-per-socket ntasks-per-tres open-mode output partition
    power prefer priority profile qos reservation signal sockets-per-node switches tasks-per-node
    thread-spec threads-per-core time time-min tmp uid wait-all-nodes wckey wrap
"""
_MAY_HAVE_VALUE = "exclusive get-user-env nice no-kill propagate"
_HAS_NO_VALUE = """
    contiguous help hold ignore-pbs no-requeue overcommit oversubscribe parsable quiet reboot
    requeue spread-job test-only usage use-min-nodes verbose version wait
"""
# Added after 22.05. They count only when spelled in full, so no older abbreviation breaks.
_NEWER_WITH_VALUE = """
    container-id container-type extra mem-update resources segment tres-bind tres-per-task
"""
_NEWER = {
    **dict.fromkeys(_NEWER_WITH_VALUE.split(), True),
    **dict.fromkeys(("consolidate-segments", "external", "spread-segments", "stepmgr"), False),
    **dict.fromkeys(("oom-kill-step", "resv-ports"), None),
}

# Whether each option takes a value: always, never, or (None) only after an equals sign.
TAKES_VALUE: Mapping[str, bool | None] = {
    **dict.fromkeys(_NEEDS_VALUE.split(), True),
    **dict.fromkeys(_HAS_NO_VALUE.split(), False),
    **dict.fromkeys(_MAY_HAVE_VALUE.split(), None),
    **_NEWER,
}

_LETTERS = """
    a=array A=account b=begin B=extra-node-info c=cpus-per-task C=constraint d=dependency D=chdir
    e=error F=nodefile G=gpus h=help H=hold i=input J=job-name k=no-kill L=licenses m=distribution
    M=clusters n=ntasks N=nodes o=output O=overcommit p=partition q=qos Q=quiet s=oversubscribe
    S=core-spec t=time v=verbose V=version w=nodelist W=wait x=exclude
"""
SHORT = {pair[0]: pair[2:] for pair in _LETTERS.split()}
SYNONYMS = {"tasks-per-node": "ntasks-per-node", "cluster": "clusters"}
MISSPELLING_CUTOFF = 0.87  # a word this similar to a known option is a misspelling of it
MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")

# The variables that beat a script's directives. Most are named after their option.
_HAS_A_VARIABLE = """
    account acctg-freq batch cluster-constraint clusters constraint container container-id
    container-type core-spec cpus-per-gpu delay-boot distribution error exclusive export
    get-user-env gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags
    hint ignore-pbs input job-name mem-bind mem-per-cpu mem-per-gpu network no-kill no-requeue
    open-mode output overcommit partition power profile qos requeue reservation signal spread-job
    thread-spec threads-per-core tres-bind tres-per-task use-min-nodes wait wait-all-nodes wckey
"""
_VARIABLES = {
    "SLURM_CLUSTERS": "clusters",
    "SLURM_HINT": "hint",
    **{f"SBATCH_{name.upper().replace('-', '_')}": name for name in _HAS_A_VARIABLE.split()},
    "SBATCH_ARRAY_INX": "array",
    "SBATCH_BURST_BUFFER": "bb",
    "SBATCH_CPU_FREQ_REQ": "cpu-freq",
    "SBATCH_MEM_PER_NODE": "mem",
    "SBATCH_REQ_SWITCH": "switches",
    "SBATCH_SEGMENT_SIZE": "segment",
    "SBATCH_TIMELIMIT": "time",
}


class OptionError(ValueError):
    """A word that sbatch would refuse."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(f"{problem} {fix}")
        self.problem, self.fix = problem, fix


class UnfamiliarValue(OptionError):
    """A value that a newer Slurm may take. `check` reports it, and a job leaves it to sbatch."""


class UnknownOption(OptionError):
    """Not one of Slurm's own options, though a site's plugin may add it."""

    def __init__(self, name: str) -> None:
        spellings = {known: f"--{known}" for known in TAKES_VALUE}
        fix = did_you_mean(name.lower(), spellings) or "`sbatch --help` lists the options."
        super().__init__(f"sbatch has no option --{name}.", fix)
        self.name = name


def take_options(words: deque[str]) -> list[tuple[str, str | None]]:
    """Consume the first word, which starts with a dash, and its value. ``-Oc2`` is two options."""
    word = words.popleft()
    if word.startswith("--"):
        typed, equals, value = word[2:].partition("=")
        name = _long_name(typed)
        return [(name, value if equals else _next_value(name, words))]
    _refuse_single_dash(word)
    found: list[tuple[str, str | None]] = []
    for index, letter in enumerate(word[1:], start=2):
        if letter not in SHORT:
            raise OptionError(f"sbatch has no option -{letter}.", "`sbatch --help` lists them.")
        name = SHORT[letter]
        if TAKES_VALUE[name] is not False:
            return [*found, (name, word[index:] or _next_value(name, words))]
        found.append((name, None))
    return found


def options_from_environment(environment: Mapping[str, str]) -> Options:
    options: Options = {}
    for key in (key for key in _VARIABLES if key in environment):
        name, value = _VARIABLES[key], environment[key]
        if TAKES_VALUE[name] is not False:
            options[name] = value if TAKES_VALUE[name] else value or None
        elif re.fullmatch(r"(?i)|yes|0*[1-9]\d*", value):
            options[name] = None
    return options


def variable_of(name: str, environment: Mapping[str, str]) -> str:
    """The one that sets this option."""
    return [key for key in _VARIABLES if _VARIABLES[key] == name and key in environment][-1]


def overridden(base: Options, winners: Options) -> Options:
    """``winners`` laid over ``base``. The memory options exclude each other, so count as one."""
    if any(name in winners for name in MEMORY_OPTIONS):
        base = {name: value for name, value in base.items() if name not in MEMORY_OPTIONS}
    return base | winners


def count(request: Options, name: str) -> int | None:
    """The option's number, or the least of its range."""
    match = re.match(r"\s*\+?(\d{1,9})", request.get(name) or "")
    return int(match[1]) if match else None


def as_words(options: Options) -> list[str]:
    return [
        f"--{name}" if value is None else f"--{name}={value}" for name, value in options.items()
    ]


def _long_name(typed: str) -> str:
    if typed in TAKES_VALUE:
        return SYNONYMS.get(typed, typed)
    matches = [name for name in TAKES_VALUE if name.startswith(typed) and name not in _NEWER]
    if not matches or not typed:
        raise UnknownOption(typed)
    if len(matches) > 1:
        choices = " or ".join(f"--{name}" for name in matches)
        raise OptionError(f"--{typed} is short for several options.", f"Write {choices}.")
    return SYNONYMS.get(matches[0], matches[0])


def _next_value(name: str, words: deque[str]) -> str | None:
    if not TAKES_VALUE[name]:
        return None
    if not words:
        raise OptionError(f"--{name} has no value.", f"Write --{name}=VALUE, or remove it.")
    return words.popleft()


def _refuse_single_dash(word: str) -> None:
    """``-mem=4G`` is ``-m em=4G`` to sbatch, whose complaint about --distribution helps nobody."""
    name, equals, _ = word[1:].partition("=")
    if equals and name in TAKES_VALUE:
        raise OptionError(f"{word} has one dash, so it is not --{name}.", f"Write -{word}.")

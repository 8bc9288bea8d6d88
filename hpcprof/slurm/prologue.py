"""The lines that make any batch script run itself again under the supervisor."""

from __future__ import annotations

import contextlib
import io
import os
import re
import tokenize
from collections.abc import Callable, Sequence

from hpcprof.agent.launch import hpcprof_command
from hpcprof.agent.profile.pythonpath import PROLOGUE
from hpcprof.agent.shell.files import BARE_START
from hpcprof.record.profilers import profiler_named
from hpcprof.record.settings import Recording
from hpcprof.slurm import quoting
from hpcprof.slurm.directives import Script, parse_script
from hpcprof.slurm.shebang import Shebang
from hpcprof.slurm.templates import fill

_WARNING = "hpcprof: cannot start on this node, so the job runs without profiling"
_QUOTERS: dict[str | None, Callable[[str], str]] = {
    "bash": quoting.bash_word,
    "zsh": quoting.bash_word,
    "sh": quoting.sh_word,
    "csh": quoting.csh_word,
    "python": ascii,
}


def add_prologue(
    text: str, recording: Recording, *, args: Sequence[str] = (), marked: bool = False
) -> str:
    """``text`` with the prologue after its directives, and no byte of its own changed.

    ``args`` are used when sbatch passes none. ``marked`` code needs ``profile`` to exist.
    """
    script = parse_script(text)
    shebang = Shebang.parse(script.lines[0])
    family = {"bash": "sh", "zsh": "sh"}.get(shebang.family or "", shebang.family)
    quote = _QUOTERS[shebang.family]
    join = ", ".join if family == "python" else " ".join
    interpreter = shebang.python_options if family == "python" else shebang.argv
    prologue = fill(
        f"prologue.{family}.j2",
        folders=(),
        shebang=shebang,
        summary=_summary(recording),
        supervise=join(map(quote, [*hpcprof_command(), "supervise"])),
        settings=join(map(quote, recording.to_args())),
        interpreter=join(map(quote, interpreter)),
        args=join(map(quote, args)),
        warning=_WARNING,
        marks_folder=quote(os.path.join(recording.results, ".unprofiled")) if marked else None,
    )
    bare = shebang.without_startup_files() if _starts_twice(shebang) else None
    position = _position(script, family)
    before = "".join(f"{line}\n" for line in script.lines[:position])
    after = "\n".join(script.lines[position:])
    return (f"{bare}\n{BARE_START}" if bare else "") + before + prologue + after


def remove_prologue(text: str) -> str:
    """The script as it was, so that adding the prologue again does not nest."""
    rest = text.partition("\n")[2]
    if rest.startswith(BARE_START):
        text = rest.removeprefix(BARE_START)
    return PROLOGUE.sub("", text, count=1)


def blank_prologue(text: str) -> str:
    """The script's own lines, each still at its number."""
    return PROLOGUE.sub(lambda match: ":" + "\n" * match[0].count("\n"), text, count=1)


def _starts_twice(shebang: Shebang) -> bool:
    # csh -e would also take a failed test in the prologue for the job's failure.
    return shebang.reads_startup_files or (shebang.family == "csh" and shebang.options != ("-f",))


def _position(script: Script, family: str | None) -> int:
    """How many lines go before the prologue."""
    header = script.lines[: script.header_length]
    pinned = re.compile(r"#(PBS|BSUB|DW|BB)|\s*#.*coding[:=]")
    last = max((n for n, line in enumerate(header, start=1) if pinned.match(line)), default=1)
    preamble = _python_preamble("\n".join(script.lines)) if family == "python" else 0
    return max(last, script.last_directive_line, preamble)


def _python_preamble(text: str) -> int:
    """The last line of the docstring and ``from __future__``, which nothing may precede."""
    end = 0
    statement: list[tokenize.TokenInfo] = []
    # Tokens, not a syntax tree: the script may be for a newer Python than this one.
    with contextlib.suppress(tokenize.TokenError, SyntaxError, UnicodeError):
        for token in tokenize.generate_tokens(io.StringIO(_valid(text)).readline):
            if token.type == tokenize.NEWLINE:
                is_future = [word.string for word in statement[:2]] == ["from", "__future__"]
                if not is_future and any(word.type != tokenize.STRING for word in statement):
                    break
                end, statement = token.start[0], []
            elif token.type not in (tokenize.COMMENT, tokenize.NL):
                statement.append(token)
    return end


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()


def _summary(recording: Recording) -> str:
    profiler, logger = profiler_named(recording.profiler), "a psutil CPU logger"
    return f"{profiler.description or profiler.name} and {logger}" if profiler.samples else logger

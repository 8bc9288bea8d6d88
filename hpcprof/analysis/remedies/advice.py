"""Chooses the remedy for a suspect, and words it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import product
from typing import TYPE_CHECKING

from hpcprof.analysis.code_model import Line
from hpcprof.analysis.remedies import counts
from hpcprof.analysis.remedies.counts import Count
from hpcprof.analysis.remedies.matching import Match, Matcher
from hpcprof.analysis.remedies.model import Remedy, Suspect
from hpcprof.analysis.remedies.table import Entry, built_in, laid_over
from hpcprof.analysis.wording import where

if TYPE_CHECKING:
    from hpcprof.yamlfile import YamlValue

_CPUS_IN_PYTHON = "len(os.sched_getaffinity(0))"
_OPENMP_RUNTIMES = {"libgomp", "libomp", "libiomp5", "libnvomp", "libcraymp"}
_OPENMP_VARIABLES = ("OMP_THREAD_LIMIT", "OMP_NUM_THREADS")
_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")
_PLAIN_OPTIONS = [
    f"{dashes}{start}{word}"
    for word in ("threads", "cores", "cpus", "jobs", "workers", "procs", "processes")
    for start in ("", "n", "n-", "n_", "num-", "num_")
    for dashes in ("--", "-")
]
# These mean other things too, so they count only if they match the number of workers.
_SHORT_OPTIONS = ("-t", "-T", "-j", "-p", "-nt", "-@")
_SPLIT = "split its input among several runs at once"


class Remedies:
    """The built-in table, with the `remedies` of each config file laid over it."""

    def __init__(self, layers: Sequence[YamlValue] = ()) -> None:
        self._changed = laid_over(built_in(), layers) if layers else None

    @property
    def _table(self) -> Mapping[str, Entry]:
        return self._changed or built_in()

    def more_cores(self, suspect: Suspect) -> Remedy:
        """For code that runs on one core, and has no pool."""
        return _Adviser(self._table.values(), suspect).advise(has_workers=False)

    def more_workers(self, suspect: Suspect) -> Remedy:
        """For code that has a pool or threads, but too few."""
        return _Adviser(self._table.values(), suspect).advise(has_workers=True)

    def past_the_gil(self, suspect: Suspect) -> Remedy:
        """For Python threads that take turns."""
        if not suspect.is_python:
            return self.more_cores(suspect)
        return _Adviser(self._table.values(), suspect).past_the_gil()

    def start_up_seconds(self, program: str | None) -> float | None:
        """The usual CPU time to start an interpreter or a virtual machine."""
        name = (program or "").rpartition("/")[2]
        for entry in self._table.values():
            if entry.start_up_seconds and any(fnmatchcase(name, each) for each in entry.programs):
                return entry.start_up_seconds
        return None


class _Adviser:
    def __init__(self, entries: Iterable[Entry], suspect: Suspect) -> None:
        self._suspect = suspect
        self._matcher = Matcher(entries, suspect)
        self._code = self._matcher.code
        self._culprit = suspect.path[-1] if suspect.path else None
        self._in_python = bool(self._culprit and not self._culprit.shell)
        self._program = suspect.program or "the program"
        self._passed: str | None = None  # how a workflow gives a command its number of threads

    def advise(self, has_workers: bool) -> Remedy:
        launched = self._matcher.launcher()
        if launched is None:
            return self._for_the_program(has_workers)
        match, count = launched
        entry = match.entry
        if count and self._limit([count], entry) and (has_workers or self._is_used_up(count)):
            return self._raise(count)
        if entry.passes:
            self._passed = entry.passes
            remedy = self._for_the_program(has_workers)
            return remedy._replace(text=f"{remedy.text}{self._fill(f', {entry.fix}')}")
        if has_workers and (own := self._limit_of_the_program()):
            return self._raise(own)
        sentence = entry.then if count or self._matcher.is_done(match) else entry.fix
        return self._say(sentence, match.line) if sentence else self._for_the_program(has_workers)

    def past_the_gil(self) -> Remedy:
        code = self._code
        near = [each for one in code.path for each in (one, *code.makers(one))]
        for statements in (near, code.files):
            for entry, each in product(self._matcher.possible, statements):
                found = entry.threads and not each.shell and entry.threads.search(each.text)
                if found and entry.past_the_gil:
                    remedy = self._say(entry.past_the_gil, each.line_at(found.start()))
                    return remedy._replace(setting=found.groupdict().get("setting"))
        return Remedy(
            "Use processes instead of threads (ProcessPoolExecutor or multiprocessing.Pool)"
        )

    def _for_the_program(self, has_workers: bool) -> Remedy:
        match = self._matcher.best()
        if has_workers:
            return self._more_workers(match)
        if match is None:
            return self._for_python() if self._suspect.is_python else self._for_a_stranger()
        found = self._counts(match)
        limit = self._limit(found, match.entry)
        if limit and self._is_used_up(limit):
            return self._raise(limit)
        is_vague = not (found or match.entry.count or match.entry.is_about_code)
        if is_vague and (option := self._plain_option(has_workers=False)):
            return self._raise(option)
        return self._from_the_entry(match, found)

    def _more_workers(self, match: Match | None) -> Remedy:
        suspect = self._suspect
        if limit := self._limit_of_the_program():
            return self._raise(limit)
        found = self._counts(match) if match else []
        spelt = match.entry.count[0] if match and match.entry.count else ""
        if match and (found or spelt.startswith("-")):
            return self._from_the_entry(match, found)
        if found := [count for _, count in self._counts_anywhere()]:
            return self._say(
                f"Split the work into at least {{number}} tasks that can run at once, since "
                f"{_escaped(found[0].text)} already allows that many workers",
                found[0].line,
            )
        if on := self._ample_option():
            return on
        if not suspect.is_python:
            example = f" ({spelt.rstrip('=(')} or the like)" if spelt else ""
            return self._say(
                f"Raise {{program}}'s count of threads or workers{example} to {{number}}"
            )
        in_script = f", {suspect.cpus_in_script} in the script" * ("$" in suspect.cpus_in_script)
        return Remedy(
            f"Size the pool or thread count from the allocation ({_CPUS_IN_PYTHON} in Python"
            f"{in_script})"
        )

    def _limit_of_the_program(self) -> Count | None:
        """The workers' own lines seldom show what started them, so every file is searched."""
        suspect, match = self._suspect, self._matcher.best()
        own = self._counts(match) if match else []
        near = self._limit(own, match.entry) if match else None
        if own and not near:
            return None
        others = [
            count
            for entry, count in self._counts_anywhere()
            if count.limits(suspect, entry.every_core)
        ]
        plain = None if own else self._plain_option(has_workers=True)
        variable = self._variable(("OMP_NUM_THREADS", *_BLAS_VARIABLES))
        sure = [near, plain, *others]
        if suspect.workers > 1 or not suspect.is_python:
            sure.append(variable)
        exact = (count for count in sure if count and count.number == suspect.workers)
        # A count that differs from the number of workers is that of some other pool.
        possible = (count for count in others if count.number is None and not own)
        return next(exact, None) or near or plain or next(possible, None)

    def _is_used_up(self, count: Count) -> bool:
        """A program that leaves some of its workers idle gains nothing from more."""
        return (count.number or 0) <= self._suspect.workers

    def _counts(self, match: Match) -> list[Count]:
        """A count that the code gives overrides the environment's."""
        if found := self._matcher.counts_of(match):
            return found
        variable = counts.in_variables(match.entry.variables, self._suspect, self._code)
        return [variable] if variable else []

    def _counts_anywhere(self) -> list[tuple[Entry, Count]]:
        return [
            (entry, count)
            for entry in self._matcher.possible
            if entry.programs and entry.count
            for count in self._matcher.counts_anywhere(entry.count)
        ]

    def _limit(self, found: Sequence[Count], entry: Entry) -> Count | None:
        """Of nested counts, one that takes every core is enough."""
        if not all(count.limits(self._suspect, entry.every_core) for count in found):
            return None
        return min(found, key=lambda count: count.number != self._suspect.workers, default=None)

    def _from_the_entry(self, match: Match, found: Sequence[Count]) -> Remedy:
        entry = match.entry
        if not (found or self._matcher.is_done(match)):
            sentence = (self._code.loop and entry.in_a_loop) or entry.fix or entry.then
            if not sentence:
                option = entry.count[0]
                ending = " {cpus}" if option[0] == "-" else "{cpus}" + ")" * option.endswith("(")
                sentence = f"Add {_escaped(option)}{ending} to the options of {{program}}"
            return self._say(sentence, match.line)
        if entry.then:
            return self._say(entry.then, match.line)
        who = "the call at {where}" if self._suspect.is_python and self._in_python else "{program}"
        despite = f"despite {_escaped(found[0].text.strip())}" if found else "as it is"
        return self._say(
            f"Split the input among several runs at once, since {who} leaves cores idle {despite}"
        )

    def _for_python(self) -> Remedy:
        if option := self._plain_option(has_workers=False):
            return self._raise(option)
        library = next(iter(self._matcher.libraries), None)
        package = re.search(r"-packages/(\w+)", library or "")
        if not self._in_python:
            sentence = f"Turn on the program's threads or workers if it has any, or {_SPLIT}"
        elif library and not package and _is_compiled(library):
            sentence = (
                f"Give the compiled code that {{where}} calls threads of its own, or {_SPLIT}"
            )
        elif not library or (self._code.loop and not package):
            sentence = "Spread {loop} over the cores with a process pool"
        elif self._code.loop:
            sentence = "Run several rounds of {loop} at once, if they are independent"
        else:
            name = package[1] if package else "the library"
            sentence = f"Turn on the threads of {name} at {{where}} if it has any, or {_SPLIT}"
        remedy = self._say(sentence)
        held = self._variable((*_BLAS_VARIABLES, "OMP_NUM_THREADS"))
        if held and self._may_be_numerical(package is not None):
            raised = self._raise(held)
            text = f"{remedy.text}; if it is linear algebra, r{raised.text[1:]}"
            return raised._replace(text=text)
        return remedy

    def _may_be_numerical(self, in_a_package: bool) -> bool:
        suspect = self._suspect
        if suspect.library_files:
            return in_a_package
        return suspect.loaded_libraries is None or bool(suspect.loaded_libraries)

    def _for_a_stranger(self) -> Remedy:
        """A program that is not in the table, and is taken to be compiled."""
        if option := self._plain_option(has_workers=False):
            return self._raise(option)
        suspect, loaded = self._suspect, self._suspect.loaded_libraries
        has_openmp = None if loaded is None else bool(_OPENMP_RUNTIMES.intersection(loaded))
        asked = counts.in_variables(["OMP_NUM_THREADS"], suspect, self._code)
        if has_openmp is False and asked and (asked.number or 0) > 1:
            reason = (
                f"It loads no OpenMP runtime, so {asked.text} does nothing, unless the runtime is "
                "linked statically or the code has no threads."
            )
            return self._say("Rebuild {program} with -fopenmp")._replace(reason=reason)
        has_blas = any(re.match("lib(openblas|mkl|blis)", name) for name in loaded or ())
        names = [*_OPENMP_VARIABLES * (has_openmp is not False), *_BLAS_VARIABLES * has_blas]
        if held := self._variable(names):
            return self._raise(held)
        if has_openmp:
            return self._say(
                "Put {program}'s serial part in an OpenMP parallel loop if the code is yours, "
                f"or {_SPLIT}"
            )
        if on := self._ample_option():
            return on
        if self._code.loop:
            return self._say(
                "Turn on the threads of {program} if it has any, or run several rounds of {loop} "
                "at once"
            )
        return self._say(f"Turn on the threads of {{program}} if it has any, or {_SPLIT}")

    def _plain_option(self, has_workers: bool) -> Count | None:
        suspect, matcher = self._suspect, self._matcher
        count = counts.in_command(_PLAIN_OPTIONS, matcher.command, matcher.names, self._code)
        if count is None and has_workers and suspect.workers > 1:
            short = (
                counts.in_command([option], matcher.command, matcher.names, self._code)
                for option in _SHORT_OPTIONS
            )
            count = next((c for c in short if c and c.number == suspect.workers), None)
        if count and count.number and count.limits(suspect):
            return count if has_workers or self._is_used_up(count) else None
        return None

    def _ample_option(self) -> Remedy | None:
        count = counts.in_command(_PLAIN_OPTIONS, self._matcher.command, [], self._code)
        return count and self._from_the_entry(Match(Entry(self._program)), [count])

    def _variable(self, names: Sequence[str]) -> Count | None:
        each = (counts.in_variables([name], self._suspect, self._code) for name in names)
        return next((count for count in each if count and count.limits(self._suspect, ["0"])), None)

    def _raise(self, count: Count) -> Remedy:
        text, match = f"Raise {self._raised(count)}", self._matcher.best()
        bound = self._variable(match.entry.bound_to) if match else None
        if bound and bound.before != count.before:
            text += f", and {self._raised(bound)}"
        return Remedy(text, self._unless_culprit(count.line), count.text)

    def _raised(self, count: Count) -> str:
        suspect = self._suspect
        value = self._passed or suspect.cpus_in_script
        if count.language != "shell":
            value = _CPUS_IN_PYTHON if count.language == "python" else str(suspect.cpus)
        if value.strip('"') in count.value.replace("{", "").replace("}", ""):
            # The line has the right words, so what it is given must be wrong.
            value = str(suspect.cpus)
        place = f" at {where(count.line)}" if count.line else ""
        return f"{count.text}{place} to {count.with_value(value)}"

    def _say(self, sentence: str, line: Line | None = None) -> Remedy:
        shown = line if "{where}" in sentence else None
        return Remedy(self._fill(sentence, line), self._unless_culprit(shown))

    def _fill(self, sentence: str, line: Line | None = None) -> str:
        suspect, loop = self._suspect, self._code.loop
        line = line or self._culprit
        if line is None:
            sentence = sentence.replace(" at {where}", "")
        place = where(line) if line else "the slow line"
        cpus = self._passed or suspect.cpus_in_script
        if self._in_python:
            # A command that Python starts may not pass through a shell.
            cpus = _CPUS_IN_PYTHON if suspect.is_python else str(suspect.cpus)
        is_elsewhere = loop and self._unless_culprit(loop)
        return sentence.format(
            cpus=cpus,
            number=suspect.cpus,
            program=self._program,
            where=place,
            loop=f"the loop at {where(loop)}" if loop and is_elsewhere else place,
        )

    def _unless_culprit(self, line: Line | None) -> Line | None:
        known = {(each.file, each.line): each for each in self._suspect.path}
        line = line and known.get((line.file, line.line), line)
        return None if line == self._culprit else line


def _is_compiled(library: str) -> bool:
    """Python's own compiled modules are called for one small item at a time, so they are not."""
    module = os.path.basename(library).split(".")[0]
    is_native = ".so" in library or library.startswith("[")
    return is_native and module not in sys.stdlib_module_names


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")

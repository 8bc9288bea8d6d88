"""Whether the first warning is right, vague, wrong or a false alarm, on jobs of known cause."""

from __future__ import annotations

import argparse
import shutil
import signal
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.diagnosis import machines, results
from benchmarks.diagnosis.cases import CAUSES, MANIFEST, NODE, Suite, suite_in
from benchmarks.diagnosis.scoring import BROKEN
from hpcprof.errors import HpcprofError


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.diagnosis", description=__doc__)
    add = parser.add_argument
    add("folders", nargs="*", type=Path, help=f"each with a {MANIFEST} (default: ../shared's)")
    store = parser.add_mutually_exclusive_group().add_argument
    store("--keep", type=Path, metavar="DIR", help="store the records, over those of the same name")
    store("--score", type=Path, metavar="DIR", help="record nothing, and score stored records")
    add("--node", type=Path, metavar="DIR", help="record on the emulated node that is built there")
    add("--repeat", type=int, default=1, metavar="N", help="runs of each case")
    add("--only", nargs="+", metavar="NAME", help="these cases alone")
    add("--neighbour", action="store_true", help="keep one busy process beside each job")
    add("--fixed", action="store_true", help="also the fixed forms, to show that the advice helps")
    add("--verbose", action="store_true", help="show the finding of each miss")
    return parser


def suites_to_record(options: argparse.Namespace) -> list[Suite]:
    suites = [*map(suite_in, options.folders)] or [NODE if options.node else CAUSES]
    if len({suite.name for suite in suites}) < len(suites):
        raise HpcprofError("two of the folders have the same name. Run them one at a time.")
    if NODE in suites and not options.node:
        raise HpcprofError("the node cases need the emulated node. Give --node DIR.")
    present = []
    for suite in suites:
        if absent := [folder for folder in suite.folders if not folder.is_dir()]:
            print(f"The suite `{suite.name}` is skipped: there is no {absent[0]}.\n")
        else:
            present.append(suite)
    return present


def stored_suites(store: Path, folders: list[Path]) -> list[Suite]:
    """Today's answers where their folder is known, and otherwise those stored with the records."""
    stored = {path.parent.name: path for path in sorted(store.glob(f"*/{MANIFEST}"))}
    if not stored:
        raise HpcprofError(f"{store} holds no records. Make them with --keep {store}.")
    own = {suite.name: suite for suite in (CAUSES, NODE)}
    return [*map(suite_in, folders)] or [own.get(it) or Suite(it, stored[it]) for it in stored]


def record(suites: list[Suite], store: Path, options: argparse.Namespace) -> None:
    if options.node:
        machine = machines.emulated_node(options.node.resolve(), options.neighbour)
    else:
        machine = machines.this_machine(options.neighbour)
    with machine as record_case:
        for suite in suites:
            folder = store / suite.name
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(suite.manifest, folder / MANIFEST)
            for case in suite.cases(options.only):
                shutil.rmtree(folder / case.name, ignore_errors=True)
                wanted = case if options.fixed else replace(case, fixed=None)
                for number in range(1, options.repeat + 1):
                    print(f"Recording {case.name}, run {number}", file=sys.stderr, flush=True)
                    record_case(suite, wanted, folder / case.name / f"{number:02}")


def report(suites: list[Suite], store: Path, options: argparse.Namespace) -> int:
    """The status is 1 only if a case did not run: a low score is a result like any other."""
    every = {}
    for suite in suites:
        scored = results.score_stored(suite.cases(options.only), store / suite.name)
        every[suite.name] = scored
        results.print_scores(scored)
        if options.fixed:
            results.print_fixed(scored)
        if options.verbose:
            results.print_misses(scored)
    results.print_totals(every)
    runs = (run for scored in every.values() for each in scored for run in each.runs + each.fixed)
    return int(any(run.grade == BROKEN for run in runs))


def benchmark(options: argparse.Namespace) -> int:
    if options.repeat < 1:
        raise HpcprofError("--repeat takes 1 or more.")
    if options.score:
        suites = stored_suites(options.score, options.folders)
    elif not (suites := suites_to_record(options)):
        return 0
    names = [case.name for suite in suites for case in suite.cases()]
    if unknown := [name for name in options.only or () if name not in names]:
        raise HpcprofError(f"there is no case {unknown[0]}. The cases are {', '.join(names)}.")
    if options.score:
        return report(suites, options.score, options)
    with tempfile.TemporaryDirectory() as scratch:
        store = (options.keep or Path(scratch)).resolve()
        record(suites, store, options)
        return report(suites, store, options)


def main() -> int:
    parser = build_parser()
    # An exit, unlike death by the signal, stops the Slurm or the node that was started.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return benchmark(parser.parse_args())
    except HpcprofError as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    sys.exit(main())

"""``hpcprof audit``: who wastes what, across many jobs."""

from __future__ import annotations

import argparse
import fcntl
import importlib.util
import math
import os
import re
import termios
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hpcprof.cli import output
from hpcprof.cli.messages import tell_lines, with_progress
from hpcprof.cli.parser import Parser
from hpcprof.errors import HpcprofError
from hpcprof.slurm import states
from hpcprof.text import did_you_mean

if TYPE_CHECKING:
    from hpcprof.audit.build import AuditOptions
    from hpcprof.audit.model import Audit
    from hpcprof.audit.policy import Policy
    from hpcprof.audit.selection import Selection
    from hpcprof.report.user_notes import Notes

_FORMATS = (*output.FORMATS, "parquet", "prometheus")
_RANKS = ("cpu", "memory", "gpu", "billing", "lost")
_STATE_CODES = {
    "BF": "BOOT_FAIL",
    "CA": "CANCELLED",
    "CD": "COMPLETED",
    "DL": "DEADLINE",
    "F": "FAILED",
    "NF": "NODE_FAIL",
    "OOM": "OUT_OF_MEMORY",
    "PD": "PENDING",
    "PR": "PREEMPTED",
    "R": "RUNNING",
    "RQ": "REQUEUED",
    "RS": "RESIZING",
    "RV": "REVOKED",
    "S": "SUSPENDED",
    "TO": "TIMEOUT",
}


def build_parser() -> Parser:
    parser = Parser(
        "audit",
        "Rank the waste across many jobs, from Slurm's accounting and from run folders.\n"
        "With no source, it asks sacct for the last 7 days.",
        examples=[
            "hpcprof audit --since 2026-01-01 --by account",
            "hpcprof audit jobs.txt.gz /scratch/runs -o audit.html",
            "hpcprof audit --policy policy.yaml --notes notes/ --history history.json",
            "hpcprof audit --state running --rank gpu",
        ],
        usage="hpcprof audit [FOLDER|DUMP|-]... [OPTIONS]",
    )
    add = parser.add_argument
    add("sources", nargs="*", metavar="SOURCE", help="a sacct dump, a tree of run folders, or -")
    add(
        "--by",
        choices=("job", "user", "account", "partition", "qos", "cluster"),
        help="default: user",
    )
    add("--rank", choices=_RANKS, help="default: text leads with the largest waste; exports, cpu")
    add(
        "--top",
        type=output.count,
        default=20,
        metavar="N",
        help="rows in a text table; default: 20",
    )
    output.add_format_options(parser, _FORMATS)
    add("--anonymize", action="store_true", help="replace names and job ids by numbers")
    add("--notes", metavar="FOLDER", help="write a note for each user there; none is sent")
    add("--history", metavar="FILE", help="write only to offenders, once, and show who improved")
    add("--fail-under", type=_share, metavar="PERCENT", help="exit 1 below this CPU efficiency")
    add = parser.add_argument_group("which jobs").add_argument
    add("-S", "--since", metavar="WHEN", help="2026-01-31, 2026-01-31T09:00, yesterday or 30d")
    add("-E", "--until", metavar="WHEN", help="as --since; a date means the start of that day")
    add("--clip", action="store_true", help="count only the part of each job inside the period")
    several = partial(add, action="extend", default=[])
    for names in ("-u --user", "-A --account", "-r --partition", "-q --qos"):
        several(*names.split(), type=_words, metavar="A,B", help="only these; * and ? match any")
    several("-M", "--clusters", "--cluster", type=_words, metavar="A,B", help="only these, or all")
    several("-s", "--state", type=_states, metavar="A,B", help="such as failed,timeout or F,TO")
    several("-j", "--jobs", type=_job_ids, metavar="ID,ID", help="only these, whenever they ran")
    add("--fields", type=_words, default=[], metavar="A,B", help="for a dump with no header")
    add(
        "--sacct",
        action=argparse.BooleanOptionalAction,
        help="ask sacct for the period's jobs beside the sources, or not at all",
    )
    add = parser.add_argument_group("the site's rules").add_argument
    add("--policy", metavar="FILE", help="thresholds, exemptions and prices, in YAML")
    add("--cost", type=_price, metavar="PRICE", help="of a core-hour")
    add("--note-template", metavar="FILE", help="for --notes, in Jinja")
    add("--print-note-template", action="store_true", help="print the usual one, to edit")
    return parser


def main(argv: Sequence[str]) -> int:
    args = build_parser().parse_intermixed_args(argv)
    if args.print_note_template:
        from hpcprof.report.user_notes import USUAL_TEMPLATE

        output.deliver(USUAL_TEMPLATE.read_text(), args)
        return 0
    format = _checked_format(args)
    options = _options(args)
    notes = None
    if args.notes:
        from hpcprof.report.user_notes import Notes

        notes = Notes(options.policy)
    if args.history:
        from hpcprof.audit.history import read_history

        read_history(Path(args.history))  # so that a bad one shows before the slow work

    from hpcprof.audit.anonymize import anonymize
    from hpcprof.audit.build import audit

    try:
        result = audit([Path(source) for source in args.sources], options)
    finally:
        # This is checked last, so that a slow program at the pipe's other end has begun to write.
        if not args.sources and _stdin_has_data():
            tell_lines("standard input was not read. To audit it, run: hpcprof audit -")
    result, said = _follow_up(result, notes, options.policy, args)
    try:
        _write(anonymize(result) if args.anonymize else result, format, args)
    finally:
        if said:
            tell_lines(said)
    return _status(result, args.fail_under)


def _follow_up(
    audit: Audit, notes: Notes | None, policy: Policy, args: argparse.Namespace
) -> tuple[Audit, str | None]:
    """Writes any notes. Returns the audit with what came of earlier ones, and what to tell."""
    if not args.history:
        return audit, notes.write(audit, Path(args.notes)) if notes else None
    from hpcprof.cli.audit_follow_up import with_follow_ups, write_due_notes

    if notes:
        return write_due_notes(audit, Path(args.history), policy, notes, Path(args.notes))
    return with_follow_ups(audit, Path(args.history), policy), None


def _stdin_has_data() -> bool:
    """It is not enough that stdin is a pipe, since cron and ssh give every command one."""
    try:
        return not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    except OSError:
        return False


def _checked_format(args: argparse.Namespace) -> str:
    format = output.chosen_format(args, inputs=[*args.sources, args.policy])
    if args.history and args.output and Path(args.history).resolve() == Path(args.output).resolve():
        raise HpcprofError(f"{args.output} is the history. Give -o another name.")
    if (
        args.clip
        and not (args.since or args.until)
        and (args.jobs or (args.sources and not args.sacct))
    ):
        raise HpcprofError("--clip needs a period. Add --since, --until or both.")
    if format == "prometheus" and args.by == "job":
        raise HpcprofError("a series for each job would swamp Prometheus. Use another --by.")
    if args.notes and args.anonymize:
        raise HpcprofError("a note names its user. Run --notes and --anonymize separately.")
    if args.sacct is False and not args.sources:
        raise HpcprofError("with --no-sacct there is nothing to read. Name a dump or a folder.")
    if args.notes and Path(args.notes).exists() and not Path(args.notes).is_dir():
        raise HpcprofError(f"{args.notes} is a file. Give --notes a folder.")
    if format == "parquet" and importlib.util.find_spec("pyarrow") is None:
        raise HpcprofError("Parquet needs pyarrow: pip install 'hpcprof[parquet]'. Or use CSV.")
    return format


def _options(args: argparse.Namespace) -> AuditOptions:
    from hpcprof.audit.build import AuditOptions
    from hpcprof.audit.policy import Policy
    from hpcprof.config import load_config

    config, policy = load_config(), Policy()
    if path := args.policy or config.audit_policy:
        from hpcprof.audit.policy_file import load_policy

        policy = load_policy(Path(path))
    if args.cost is not None:
        policy = policy.with_core_price(args.cost)
    if args.note_template:
        policy = replace(policy, note_template=Path(args.note_template))
    remedies = None
    if any(map(os.path.isdir, args.sources)):
        from hpcprof.analysis.remedies import Remedies  # slow to load, and only run folders need it

        remedies = Remedies(config.remedies)
    return AuditOptions(
        by=args.by,
        top=max(args.top, AuditOptions.top),
        fields=args.fields,
        selection=_selection(args),
        policy=policy,
        ask_sacct=args.sacct,
        thresholds=config.thresholds,
        remedies=remedies,
        progress=with_progress,
        rank=args.rank,
    )


def _selection(args: argparse.Namespace) -> Selection:
    from hpcprof.audit.selection import Selection, parse_moment

    def moment(option: str, text: str | None) -> datetime | None:
        try:
            return None if text is None else parse_moment(text, datetime.now())
        except (ValueError, OverflowError):
            raise HpcprofError(
                f"{option} cannot be '{text}'. Write 2026-01-31, 2026-01-31T09:00 or 30d."
            ) from None

    since, until = moment("--since", args.since), moment("--until", args.until)
    if since and until and since > until:
        raise HpcprofError(f"--since {args.since} is after --until {args.until}.")
    names = args.user, args.account, args.partition, args.qos, args.clusters, args.state, args.jobs
    users, accounts, partitions, qos, clusters, endings, jobs = map(tuple, names)
    return Selection(
        since, until, users, accounts, partitions, qos, clusters, endings, jobs, args.clip
    )


def _write(audit: Audit, format: str, args: argparse.Namespace) -> None:
    output.deliver(_rendered(audit, format, args), args)
    if format in ("csv", "parquet", "prometheus"):  # these formats have no place for notes
        from hpcprof.report.subjects.audit import caveats

        for sentence in caveats(audit):
            tell_lines(sentence)
    elif format == "json" and audit.skipped:  # a script may never look at `skipped`
        tell_lines("some of the input could not be read; `skipped` in the JSON says what.")


def _rendered(audit: Audit, format: str, args: argparse.Namespace) -> Iterable[str | bytes]:
    from hpcprof.report.formats import render
    from hpcprof.report.render.data import as_parquet
    from hpcprof.report.subjects import audit_data

    if format == "prometheus":
        from hpcprof.report.subjects.audit_metrics import metrics

        return metrics(audit, args.top)
    if format == "csv" and audit.by == "job" and audit.every_column:
        from hpcprof.report.render.job_csv import as_csv

        columns = map(audit_data.job_columns, audit.every_column())
        return as_csv(list(audit_data.row_types(audit)), columns)
    if format == "parquet":
        rows = audit_data.document(audit).tables["rows"].records()
        return [as_parquet(rows, audit_data.row_types(audit))]
    if format in ("json", "csv"):
        return render(audit_data.document(audit), format)
    from hpcprof.report.subjects.audit import document

    return render(document(audit, args.top), format, stream=output.screen(args))


def _status(audit: Audit, least: float | None) -> int:
    efficiency = audit.total.cpu_efficiency
    if least is None or not (audit.total.jobs or audit.skipped):
        return 0
    if efficiency is None:
        tell_lines("CPU efficiency is unknown, so --fail-under has nothing to judge.")
    elif efficiency < least - 1e-9:
        tell_lines(f"CPU efficiency is {efficiency:.1%}, under {least:.1%}.")
        return 1
    return 0


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text)


def _states(text: str) -> list[str]:
    names = [_STATE_CODES.get(word, word) for word in _words(text.upper().replace("-", "_"))]
    for name in names:
        if not any(fnmatchcase(state, name) for state in states.ALL):
            known = did_you_mean(name, states.ALL) or f"They are: {', '.join(sorted(states.ALL))}."
            raise argparse.ArgumentTypeError(f"'{name}' is not one of Slurm's states. {known}")
    return names


def _job_ids(text: str) -> list[str]:
    for word in _words(text) or [text]:
        if not re.fullmatch(r"\d{1,10}([_+]\d{1,7})?", word, re.ASCII):
            raise argparse.ArgumentTypeError(f"'{word}' is not a job's id, such as 4812 or 4812_3")
    return _words(text)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _share(text: str) -> float:
    """60, 60% and 0.6 are all the same."""
    number = _number(text.removesuffix("%"))
    if not 0 <= number <= 100:
        raise argparse.ArgumentTypeError(f"'{text}' is not a percentage such as 60")
    return number if number < 1 and not text.endswith("%") else number / 100


def _price(text: str) -> float:
    if not 0 <= _number(text) < 1e9:
        raise argparse.ArgumentTypeError(f"'{text}' is not a price such as 0.02")
    return _number(text)

"""An audit that can be shown outside the centre."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from hpcprof.audit.model import Audit, JobRow, Skipped


def anonymize(audit: Audit) -> Audit:
    """Without users, accounts, job names, paths or source lines.

    Job ids and start times go too, since sacct would tell whose they are; and QOS and partition
    names, since sites name them after the groups that own them.
    """
    numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def alias(kind: str, name: str | None) -> str | None:
        """Numbered in order of first use, since a hash could be undone by trying each name."""
        if kind == "cluster":  # it is the centre's own, and no user's
            return name
        return name and f"{kind}-{numbers[kind].setdefault(name, len(numbers[kind]) + 1)}"

    def job(row: JobRow) -> JobRow:
        number = row.job_id.rstrip("_*").partition("_")[0].partition("+")[0]
        profiled = row.profiled
        return row._replace(
            job_id=f"{alias('job', number)}{row.job_id[len(number) :]}",
            user=alias("user", row.user),
            account=alias("account", row.account),
            partition=alias("partition", row.partition),
            name=None,
            qos=None,
            start=None,
            profiled=profiled and replace(profiled, path=None, cause=profiled.finding, fix=None),
        )

    def skipped(entry: Skipped) -> Skipped:
        reason = entry.reason if entry.rows else "cannot be read."  # it may quote a path
        return replace(entry, source=alias("source", entry.source) or "", reason=reason)

    real = {
        kind: {alias(kind, row.name): row.name for row in rows}
        for kind, rows in audit.rankings.items()
    }
    return replace(
        audit,
        rankings={
            kind: tuple(replace(row, name=alias(kind, row.name)) for row in rows)
            for kind, rows in audit.rankings.items()
        },
        worst_jobs=lambda *which: tuple(map(job, audit.worst_jobs(*which))),
        profiled_jobs=tuple(map(job, audit.profiled_jobs)),
        patterns=tuple(
            replace(pattern, users=tuple(alias("user", user) or "" for user in pattern.users))
            for pattern in audit.patterns
        ),
        skipped=tuple(map(skipped, audit.skipped)),
        every_job=lambda: map(job, audit.every_job()),
        every_column=None,
        advice_for=lambda user: (),
        together=lambda kind, names: audit.together(kind, [real[kind].get(n) for n in names]),
        usage_since=lambda marks: {},
        scope={},
        running_jobs=tuple(map(job, audit.running_jobs)),
        follow_ups=tuple(replace(it, user=alias("user", it.user) or "") for it in audit.follow_ups),
    )

"""Each user's sums over the jobs that came after a marked one."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from hpcprof.audit import job_id
from hpcprof.audit.measures import Rules
from hpcprof.audit.model import LaterJobs, Mark
from hpcprof.audit.resources import JUDGED
from hpcprof.audit.sums import Sums, terms_of
from hpcprof.audit.table import JobTable, Mask
from hpcprof.audit.totals import blamed_slices
from hpcprof.slurm import states


def usage_since(
    table: JobTable, rules: Rules, included: Mask, marks: Mapping[str, Mark]
) -> dict[str, LaterJobs]:
    """For each user who has such jobs: their sums, and the last of them.

    Jobs go by their start and then by their id, which is all there is in a dump with no dates.
    """
    names, ids = table.labels["user"].texts, table.labels["job_id"]
    starts, keys = np.full(len(names), -1), np.zeros(len(names), np.int64)
    for code, name in enumerate(names):
        if mark := marks.get(name or ""):
            starts[code], keys[code] = mark.start, job_id.key_of(mark.job_id, ids)
    sums, last = Sums(len(names)), dict[int, tuple[int, int]]()
    for blame in blamed_slices(table, rules, included):
        jobs, users = blame.jobs, blame.jobs.jobs["user"]
        start, key = jobs.began.astype(np.int64), jobs.jobs["key"]
        later = (start > starts[users]) | ((start == starts[users]) & (key > keys[users]))
        later &= (jobs.exempt == 0) & (jobs.elapsed > 0)
        # A job that still runs has not shown that it will end well.
        terms, ended = dict(terms_of(blame)), ~jobs.in_state(*states.UNFINISHED)
        for name in terms.keys() & {"lost held", "lost allowed"}:
            terms[name] = terms[name] * ended
        for name in JUDGED:
            if f"{name} held" in terms:
                terms[f"{name} run_hours"] = np.where(terms[f"{name} held"] > 0, jobs.hours, 0)
        sums.add(users, terms, later)
        rows = np.flatnonzero(later)
        rows = rows[np.lexsort((key[rows], start[rows]))][::-1]
        for row in rows[np.unique(users[rows], return_index=True)[1]].tolist():
            user, place = int(users[row]), (int(start[row]), int(key[row]))
            last[user] = max(last.get(user, place), place)
    return {
        name: LaterJobs(
            sums.usage(code),
            Mark(start_time, job_id.id_of(job_key, ids)),
            {resource: sums[f"{resource} run_hours"].item(code) for resource in JUDGED},
        )
        for code, (start_time, job_key) in last.items()
        if (name := names[code])
    }

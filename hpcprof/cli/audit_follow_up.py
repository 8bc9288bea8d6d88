"""``audit --history``: reads the history, writes the notes that are due, and records them."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from pathlib import Path

from hpcprof.audit import history as stored
from hpcprof.audit.follow_up import review
from hpcprof.audit.model import Audit
from hpcprof.audit.policy import Policy
from hpcprof.report.user_notes import Notes
from hpcprof.text import plural


def with_follow_ups(audit: Audit, path: Path, policy: Policy) -> Audit:
    """Only reads the history."""
    found = review(audit, stored.read_history(path), policy, _now())
    return replace(audit, follow_ups=found.follow_ups)


def write_due_notes(
    audit: Audit, path: Path, policy: Policy, notes: Notes, folder: Path
) -> tuple[Audit, str]:
    """Returns the audit with its follow-ups, and what to tell whoever will send the notes."""
    with stored.locked(path):
        history = dict(stored.read_history(path))
        found = review(audit, history, policy, _now())
        users = notes.users_of(audit, only=found.due)
        said = notes.write(audit, folder, users)
        for user in users:
            history[user] = [*history.get(user, ()), found.due[user]]
        stored.save_history(path, history)
    if found.cooling_off:
        said += f" None for {plural(found.cooling_off, 'user')} still in the cooling-off period."
    return replace(audit, follow_ups=found.follow_ups), said


def _now() -> datetime:
    return datetime.now().astimezone().replace(microsecond=0)

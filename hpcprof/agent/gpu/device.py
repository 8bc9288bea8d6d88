"""What is asked of a GPU, whoever made it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol, TypeVar

_Item = TypeVar("_Item")
SHARED = "other jobs share it, and its driver does not tell their use from this job's"


class Reading(NamedTuple):
    busy: float | None = None
    used_bytes: int | None = None
    total_bytes: int | None = None
    problem: str | None = None  # why there is no figure for busy, as the end of a sentence


class Device(Protocol):
    index: int
    name: str

    def users(self) -> set[int]: ...

    def read(self, only: Collection[int] | None) -> Reading:
        """``only`` holds the job's processes, where others use the device too."""


class GpusUnreadable(Exception):
    """Why none of a maker's GPUs can be read, as the end of a sentence."""


def given_to_job(visible: Sequence[_Item], given: Sequence[str] | None) -> list[_Item]:
    """Where the site hides other jobs' GPUs, all that can be seen are ours."""
    if given is None or len(visible) <= len(given):
        return list(visible)
    return [item for index, item in enumerate(visible) if str(index) in given]

"""What the logger asks of each further thing that it reads: commands, waits, samples and memory."""

from __future__ import annotations

import math
import select
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from hpcprof.agent.node import NodeRecord
from hpcprof.record.row import Row

if TYPE_CHECKING:
    from hpcprof.agent.profile.sampler import Sweep


class Observer(ABC):
    """One that raises is dropped with a note, and the rest of the record goes on."""

    subject: ClassVar[str]  # what it records, for that note
    file: ClassVar[str]  # its file in the node's folder

    def __init__(self, record: NodeRecord, poll: select.poll) -> None:
        """A descriptor that is registered with ``poll`` wakes the logger, which calls ``wake``."""
        self.record, self.poll = record, poll
        self.next_look = math.inf

    @property
    def is_urgent(self) -> bool:
        """Whether its file must be written at once."""
        return False

    @abstractmethod
    def tick(self, now: float) -> None:
        """Called once an interval, after the ledger's reading and before the log's row is made."""

    @abstractmethod
    def to_file(self, *, final: bool) -> Row | None:
        """Called every few seconds. None leaves the file as it is."""

    def follow(self, now: float) -> None:  # noqa: B027
        """Called after each reading between ticks, which may have found new processes."""

    def see(self, sweeps: Sequence[Sweep]) -> None:  # noqa: B027
        """Called with each burst of samples of the Pythons' stacks."""

    def look(self, now: float) -> None:  # noqa: B027
        """Called at ``next_look`` and on any other waking. It may be often, so it must be cheap."""

    def wake(self, now: float, ready: set[int]) -> None:  # noqa: B027
        """``ready`` holds the descriptors that ended the logger's wait, which may be others'."""

    def close(self) -> None:  # noqa: B027
        """Called when it is dropped, to unregister and close whatever it has open."""

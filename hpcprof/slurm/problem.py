"""Something wrong with a job, found before it queues. docs/check.md explains each id."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Problem:
    id: str
    # An error means that sbatch will refuse the job, or that it cannot do what it says.
    severity: Literal["error", "warning"]
    line: int | None
    message: str
    fix: str

    @property
    def sentence(self) -> str:
        return f"{self.message} {self.fix}"

    def located(self, file: str) -> str:
        return f"{file}, line {self.line}: {self.sentence}" if self.line else self.sentence

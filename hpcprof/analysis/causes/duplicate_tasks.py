"""srun started N copies of a program that each do all the work, instead of N ranks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE, USEFUL
from hpcprof.analysis.case import Case
from hpcprof.analysis.copies import Copies, copies
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.wording import program_and_script, wasted
from hpcprof.analysis.workers import Task
from hpcprof.groups import grouped
from hpcprof.units import format_duration


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    steps = grouped(case.ranks, lambda task: task.step)
    tasks = max(steps.values(), key=lambda step: sum(t.cpu_seconds for t in step), default=[])
    seconds = [task.cpu_seconds for task in tasks]
    if len(tasks) < 2 or case.share_of_work(sum(seconds)) < 0.25:
        return
    # The same work takes unequal times on unequal nodes, and a short task is seen only in part.
    commands = {task.processes[0].command for task in tasks}
    whole = [task.cpu_seconds for task in tasks if task.processes[0].node in case.whole_nodes]
    if min(whole or seconds) < 0.5 * max(seconds) or len(commands) > 1:
        return
    if proof := copies(case.run, tasks):
        share = case.account.during(task.processes[0] for task in tasks) * (1 - 1 / len(tasks))
        cost = left.take_share((*USEFUL, "spinning", "queued", *IDLE), share)
        yield DuplicateTasks("duplicate-tasks", cost, tasks, proof)


@dataclass(frozen=True, eq=False)
class DuplicateTasks(Explanation):
    kind = "waste"
    tasks: list[Task]
    proof: Copies

    def words(self, case: Case) -> Words:
        command = " ".join(program_and_script(self.tasks[0].processes[0].command.split()))
        seconds = format_duration(max(task.cpu_seconds for task in self.tasks))
        return Words(
            f"The {len(self.tasks)} tasks appear to be copies that each do the same work: "
            f"{wasted(self.core_seconds)}.",
            f"Each ran `{command}` for about {seconds} of CPU time. {self.proof.evidence}",
            self.proof.fix.removesuffix("."),
            blame.origin_of(case, "srun"),
        )

"""The logger on one node of a job that was already running, for `hpcprof attach`."""

from __future__ import annotations

import json
import os
import select
import signal
import threading
import time
from typing import NamedTuple, NoReturn

from hpcprof.agent import clock, messages, processes, procfs
from hpcprof.agent.assembly import build_logger, load_observers
from hpcprof.agent.cgroup import JobCgroup
from hpcprof.agent.logger import Role
from hpcprof.agent.membership import Membership
from hpcprof.agent.notices import SignalNotices
from hpcprof.agent.plan import Plan, srun_step
from hpcprof.agent.steps import exit_notice
from hpcprof.record import layout
from hpcprof.units import MIB, format_bytes

# A few times what the logger needs, which counts against the job's limit.
_SPARE_BYTES = 64 * MIB


class _BatchScript(NamedTuple):
    pid: int
    daemon: int  # its parent, which stands in for a supervisor as the root of the job's tree
    command: tuple[str, ...]


def log_window(plan: Plan, role: Role, seconds: float) -> NoReturn:
    """Until the time is up, standard input closes, or the job ends."""
    try:
        if obstacle := _obstacle(plan):
            messages.say(f"on {plan.node}, {obstacle}")
        else:
            _log(plan, role, seconds)
    except Exception as error:
        messages.say(f"on {plan.node}, {messages.cause(error)}")
    # Slurm would give any other status to the job, as its derived exit code. Python's usual exit
    # would first drop the handlers, just as Slurm sends its TERM.
    os._exit(0)


def _log(plan: Plan, role: Role, seconds: float) -> None:
    script = _batch_script(plan)
    plan.recording = plan.recording._replace(command=script.command if script else ())
    over, end = os.pipe()

    def notice(number: int) -> None:
        if number == signal.SIGTERM:
            os.write(end, b".")

    notices = SignalNotices(None, notice)
    notices.listen(for_stops=True)
    load_observers()
    plan.origin, plan.window_seconds = time.monotonic(), seconds
    logger = build_logger(plan, role, notices, script.daemon if script else None)
    endings = [0, *filter(None, [exit_notice(script.pid) if script else None])]
    threading.Thread(
        target=_end_at, args=(plan.origin + seconds, endings, end), daemon=True
    ).start()
    logger.run_until_readable(over)
    logger.finish(clock.now(), complete=True)


def _end_at(deadline: float, endings: list[int], end: int) -> None:
    """The node keeps the time, so that it stops even if the login node is never heard of again."""
    select.select(endings, [], [], max(deadline - time.monotonic(), 0.0))
    os.write(end, b".")


def _obstacle(plan: Plan) -> str | None:
    if not os.path.exists(os.path.join(plan.folder, layout.MANIFEST)):
        return f"{plan.folder} is missing. Give --results a folder that the compute nodes share."
    cgroup = JobCgroup(plan.environ["SLURM_JOB_ID"])
    limit, held = cgroup.memory_limit_bytes(), sum(cgroup.held_bytes() or ())
    holds = "the job holds"
    if not (limit and held):
        # The site may poll instead, and kill a job whose processes add up to more than it asked.
        limit, held = limit or _requested_bytes(plan), _resident_bytes(plan)
        holds = "the job's processes add up to"
    if limit and limit - held < _SPARE_BYTES:
        return (
            f"{holds} {format_bytes(held)} of its {format_bytes(limit)} of memory, and "
            "a logger could push it over."
        )
    return None


def _requested_bytes(plan: Plan) -> int | None:
    nodes = json.loads(procfs.read_all(os.path.join(plan.folder, layout.MANIFEST)))["nodes"]
    return next((node.get("memory_bytes") for node in nodes if node["name"] == plan.node), None)


def _resident_bytes(plan: Plan) -> int:
    """With shared pages counted in each process, as Slurm's polling does."""
    members = Membership(plan.environ, None)
    stats = ((pid, processes.stat(pid)) for pid in processes.pids())
    return sum(stat.rss_bytes for pid, stat in stats if stat and members.claims(pid, stat))


def _batch_script(plan: Plan) -> _BatchScript | None:
    """Slurm gives each task its own pid in a variable, and only the script is in no step."""
    members = Membership(plan.environ, None)
    for pid in processes.pids():
        environ = processes.environment(pid) if procfs.user_id(pid) == os.getuid() else None
        if not environ or environ.get("SLURM_TASK_PID") != str(pid) or srun_step(environ):
            continue
        if (stat := processes.stat(pid)) and members.claims(pid, stat):
            return _BatchScript(pid, stat.parent_pid, tuple(processes.command_line(pid) or ()))
    return None

"""The logger on one of a job's other nodes."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping

from hpcprof.agent import clock, messages, signals, spool, title
from hpcprof.agent.notices import SignalNotices
from hpcprof.agent.plan import Plan, Scope
from hpcprof.agent.sources import SourceBundle
from hpcprof.record import layout
from hpcprof.record.node_files import NodeState
from hpcprof.record.settings import Recording

_NO_GPUS = "GPU use was not recorded on every node, because Slurm gave the loggers' step no GPUs."


class _OtherNode:
    def __init__(self, folder: str) -> None:
        # The first node can read the files that are named to it, but not these texts.
        self._texts = SourceBundle(os.path.join(folder, layout.SOURCES))
        self._named: set[str] = set()

    def about_job(self, now: float) -> NodeState:
        return NodeState()

    def keep_sources(self, paths: set[str], texts: Mapping[str, bytes]) -> None:
        self._texts.add((), texts)
        for path in paths - self._named:
            os.write(1, json.dumps(path).encode() + b"\n")
        self._named |= paths

    def warn(self, problem: str) -> None:
        if problem not in self._named:
            self._named.add(problem)
            messages.say(problem)


def log_other_node(settings_json: str) -> int:
    # Survive the signals that the user meant for their own steps, which Slurm sends here too.
    signals.report_on_pipe(signals.WITNESSED, os.pipe()[1])
    notices = SignalNotices(None, lambda number: None)
    notices.listen(for_stops=True)
    title.set_title(title.LOGGER)
    settings = json.loads(settings_json)
    plan = Plan([], Recording.from_args(settings["recording"]))
    plan.folder, plan.spool, plan.scope = (
        settings["folder"],
        settings["spool"],
        Scope[settings["scope"]],
    )
    # The job's folder tells the user's scripts from installed ones. This node may lack it.
    with contextlib.suppress(OSError):
        os.chdir(settings.get("workdir") or "/")
    role = _OtherNode(layout.node_folder(plan.folder, plan.node))
    if seconds := settings.get("window_seconds"):
        from hpcprof.agent.window import log_window

        log_window(plan, role, seconds)
    plan.origin -= max(plan.started_at - settings["started_at"], 0.0)
    plan.started_at = settings["started_at"]
    try:
        # This comes first, because the user's tasks may be waiting to learn the logger's pid.
        with contextlib.suppress(OSError):
            spool.create_spool(plan.spool_folder)
            spool.name_agent(plan.spool_folder, os.getpid())
        from hpcprof.agent.assembly import build_logger

        logger = build_logger(plan, role, notices)
        if settings.get("lacks_gpus"):
            logger.record.notes.append(_NO_GPUS)
        logger.run_until_readable(0)
        logger.finish(clock.now(), complete=True)
    finally:
        spool.remove_spool(plan.spool_folder)
    return 0

"""The loggers on a job's other nodes, started as one srun step that overlaps the user's own.

A peer runs until its standard input closes, so none outlives the logger that started it. On its
standard output it names the source files that it saw.
"""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
from collections.abc import Mapping

from hpcprof.agent import clock, messages, signals
from hpcprof.agent.launch import hpcprof_command
from hpcprof.agent.plan import Plan, Scope
from hpcprof.recording import Recording

_PATIENCE_SECONDS = 5.0
# The rest of Slurm's variables are srun options meant for the user's own steps.
_KEPT_VARIABLES = (
    *("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTER_NAME", "SLURM_WORKING_CLUSTER"),
    *("SLURM_JOB_ID", "SLURM_JOB_NODELIST", "SLURM_JOB_NUM_NODES", "SLURM_JOB_CPUS_PER_NODE"),
)


class Peers:
    def __init__(self, plan: Plan, nodes: Mapping[str, int]) -> None:
        others = [name for name in nodes if name != plan.node]
        brief = {
            "recording": plan.recording.to_args(),
            "folder": plan.folder,
            "spool": plan.spool,
            "scope": plan.scope.name,
            "started_at": plan.started_at,
        }
        environ = {
            name: value
            for name, value in plan.environ.items()
            if name in _KEPT_VARIABLES or not name.startswith(("SLURM_", "SRUN_", "HPCPROF_"))
        }
        command = [
            *("srun", "--job-name=hpcprof", "--overlap", "--whole", "--mem=0", "--cpu-bind=none"),
            *(f"--nodes={len(others)}", f"--ntasks={len(others)}", "--ntasks-per-node=1"),
            *(f"--exclude={plan.node}", "--mpi=none", "--export=ALL", "--chdir=/", "--quiet"),
            *("--kill-on-bad-exit=0", "--wait=0", "--no-kill"),
            *(*hpcprof_command(), "supervise", "--peer", json.dumps(brief)),
        ]
        self._output = b""
        self._complaint: str | None = None
        self._srun: subprocess.Popen[bytes] | None = None
        try:
            self._srun = subprocess.Popen(
                command,
                env={**environ, "HPCPROF_AGENT": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # a script's `kill 0` is not meant for it
            )
        except OSError as error:
            self._complaint = messages.cause(error)

    def source_paths(self) -> set[str]:
        if not (self._srun and self._srun.stdout):
            return set()
        os.set_blocking(self._srun.stdout.fileno(), False)
        *lines, self._output = (self._output + (self._srun.stdout.read() or b"")).split(b"\n")
        paths = set()
        for line in lines:
            if line.startswith(b'"') and line.endswith(b'"'):
                paths.add(json.loads(line))
            elif self._complaint is None:
                self._complaint = line[:300].decode(errors="replace")
        return paths

    def ask_to_finish(self) -> None:
        if self._srun and self._srun.stdin:
            self._srun.stdin.close()

    def wait(self) -> None:
        if self._srun:
            try:
                self._srun.wait(_PATIENCE_SECONDS)
            except subprocess.TimeoutExpired:
                self._srun.terminate()  # srun then kills its tasks

    def problem(self) -> str | None:
        failed = self._srun is None or self._srun.poll() != 0
        return self._complaint if failed else None


class _Peer:
    def __init__(self) -> None:
        self._named: set[str] = set()

    def about_job(self, now: float) -> dict[str, object]:
        return {}

    def keep_sources(self, paths: set[str]) -> None:
        for path in paths - self._named:
            os.write(1, json.dumps(path).encode() + b"\n")
        self._named |= paths

    def warn(self, problem: str) -> None:
        if problem not in self._named:
            self._named.add(problem)
            messages.say(problem)


def log_as_peer(brief_json: str) -> int:
    # srun passes on signals that the user meant for their own steps.
    signals.report_on_pipe(signals.RELAYED, os.pipe()[1])
    from hpcprof.agent.profile.environment import create_spool, name_agent, remove_spool

    brief = json.loads(brief_json)
    plan = Plan([], Recording.from_args(brief["recording"]))
    plan.folder, plan.spool, plan.scope = brief["folder"], brief["spool"], Scope[brief["scope"]]
    plan.origin -= max(plan.started_at - brief["started_at"], 0.0)
    try:
        with contextlib.suppress(OSError):  # first, since the user's tasks may be waiting to hear
            create_spool(plan.spool, plan.spool_node)
            name_agent(plan.spool, plan.spool_node, os.getpid())
        from hpcprof.agent.assembly import build_logger

        logger = build_logger(plan, _Peer())
        logger.listen_for_signals(lambda number: None)
        logger.run_until_readable(0)
        logger.finish(clock.now(), complete=True)
    finally:
        remove_spool(plan.spool, plan.spool_node)
    return 0

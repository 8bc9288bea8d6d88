"""Starts the loggers on a job's other nodes, as srun steps that overlap the user's own.

Each runs until its standard input closes, so none outlives the logger that started it. On its
standard output it names the source files that it saw.
"""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from hpcprof.agent import messages, processes, title
from hpcprof.agent.grant import Grant
from hpcprof.agent.launch import hpcprof_command, slurm_release
from hpcprof.agent.placement import would_crowd
from hpcprof.agent.plan import Plan

_PATIENCE_SECONDS = 5.0
# The rest of Slurm's variables are srun options meant for the user's own steps.
_KEPT_VARIABLES = (
    *("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTER_NAME", "SLURM_WORKING_CLUSTER"),
    *("SLURM_JOB_ID", "SLURM_JOB_NODELIST", "SLURM_JOB_NUM_NODES", "SLURM_JOB_CPUS_PER_NODE"),
    "SLURM_STEPMGR",
)
_OPTIONS = (
    *("--job-name=hpcprof", "--overlap", "--whole", "--mem=0", "--cpu-bind=none", "--mpi=none"),
    *("--ntasks-per-node=1", "--export=ALL", "--chdir=/", "--quiet", "--resv-ports=0"),
    *("--kill-on-bad-exit=0", "--wait=0", "--no-kill"),
)
# A job that is attached to was not sized for a logger, so the kernel is to kill that one first.
_KILL_ME_FIRST = "echo 1000 2>/dev/null >/proc/self/oom_score_adj; "
_NO_DEVICES = "--gres=none"
_NO_NETWORK = "--network=no_vni"  # on Slingshot, a step otherwise takes one of a job's few
_SHARES_DEVICES = (22, 5)  # before this release, an overlapping step keeps GPUs to itself
# From this release, a step can see all that the job has and count for nothing in placing others.
_HAS_LAUNCHER_STEPS, _AS_LAUNCHER = (23, 11), "--external-launcher"
_WOULD_CROWD = (
    "hpcprof did not start them. The script runs srun steps side by side, and before Slurm 23.11 "
    "one more step makes Slurm crowd those onto the first node. Give each step whole cores and no "
    "--overlap, or its node with -w."
)


class _Step:
    """The loggers of nodes that have the same GPUs."""

    def __init__(self, plan: Plan, nodes: Sequence[str], kind: str, *, has_gpus: bool) -> None:
        self.complaint: str | None = None
        self._plan, self._nodes, self._has_gpus = plan, nodes, has_gpus
        self._output = b""
        self._may_retry = not plan.concurrent_steps
        self.srun = self._start(kind, _NO_NETWORK)

    def _start(self, *options: str) -> subprocess.Popen[bytes] | None:
        plan, count = self._plan, len(self._nodes)
        settings = {
            "recording": plan.recording.to_args(),
            "folder": plan.folder,
            "workdir": plan.workdir or processes.working_folder(os.getpid()),
            "spool": plan.spool,
            "scope": plan.scope.name,
            "started_at": plan.started_at,
            "window_seconds": plan.window_seconds,
            "lacks_gpus": self._has_gpus and _NO_DEVICES in options,
        }
        environ = {
            name: value
            for name, value in plan.environ.items()
            if name in _KEPT_VARIABLES or not name.startswith(("SLURM_", "SRUN_", "HPCPROF_"))
        }
        # The command goes in a variable, so that a script's `pgrep -f python` does not find this
        # srun.
        peer = shlex.join([*hpcprof_command(), "supervise", "--peer", json.dumps(settings)])
        where = (f"--nodes={count}", f"--ntasks={count}", f"--nodelist={','.join(self._nodes)}")
        group = [f"--het-group={plan.component}"] if plan.component else []
        first = _KILL_ME_FIRST if plan.window_seconds else ""
        task = ("/bin/sh", "-c", f'{first}eval "exec $HPCPROF_AGENT"')
        try:
            return subprocess.Popen(
                [title.NAME, *_OPTIONS, *group, *where, *options, *task],
                executable=_srun(plan),
                env={**environ, "HPCPROF_AGENT": peer},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # a script's `kill 0` is not meant for it
            )
        except OSError as error:
            self.complaint = messages.cause(error)
            return None

    def retry_if_refused(self) -> None:
        """Try once more, with no option that a site could refuse. srun refuses with status 1."""
        if self._may_retry and self.srun and self.srun.poll() == 1:
            self._may_retry = False
            self.srun = self._start(_NO_DEVICES)

    def source_paths(self) -> set[str]:
        if not (self.srun and self.srun.stdout):
            return set()
        os.set_blocking(self.srun.stdout.fileno(), False)
        *lines, self._output = (self._output + (self.srun.stdout.read() or b"")).split(b"\n")
        paths = set()
        for line in lines:
            if line.startswith(b'"') and line.endswith(b'"'):
                paths.add(json.loads(line))
            elif self.complaint is None:
                self.complaint = line[:300].decode(errors="replace")
        return paths


class RemoteLoggers:
    def __init__(self, plan: Plan, others: Sequence[str], grant: Grant) -> None:
        self._steps: list[_Step] = []
        self._held_back = False
        if (release := slurm_release("srun")) >= _HAS_LAUNCHER_STEPS:
            granted = any(share.devices for share in grant.nodes.values())
            has_gpus = granted or "SLURM_GPUS_ON_NODE" in plan.environ
            self._steps.append(_Step(plan, others, _AS_LAUNCHER, has_gpus=has_gpus))
        else:
            if would_crowd(plan.concurrent_steps, plan.environ):
                # The script's own node is where Slurm turns anyway, so a step there moves nothing.
                others = [name for name in others if name == plan.environ["SLURMD_NODENAME"]]
                self._held_back = True
            for option, names in _by_devices(plan, others, grant).items():
                kind = option if release >= _SHARES_DEVICES else _NO_DEVICES
                self._steps.append(_Step(plan, names, kind, has_gpus=option != _NO_DEVICES))

    def retry_if_refused(self) -> None:
        for step in self._steps:
            step.retry_if_refused()

    def source_paths(self) -> set[str]:
        return {path for step in self._steps for path in step.source_paths()}

    def have_ended(self) -> bool:
        return all(step.srun is None or step.srun.poll() is not None for step in self._steps)

    def first_complaint(self) -> str | None:
        return next((step.complaint for step in self._steps if step.complaint), None)

    def ask_to_finish(self) -> None:
        for step in self._steps:
            if step.srun and step.srun.stdin:
                step.srun.stdin.close()

    def wait(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for srun in filter(None, (step.srun for step in self._steps)):
            try:
                srun.wait(max(deadline - time.monotonic(), 0.0))
            except subprocess.TimeoutExpired:
                srun.terminate()  # srun then kills its tasks

    def problem(self) -> str | None:
        if self._held_back:
            return _WOULD_CROWD
        failed = (step for step in self._steps if step.srun is None or step.srun.poll() != 0)
        return next((step.complaint for step in failed if step.complaint), None)


def _by_devices(plan: Plan, nodes: Sequence[str], grant: Grant) -> dict[str, list[str]]:
    as_here = {"gpu": int(plan.environ.get("SLURM_GPUS_ON_NODE") or 0)}
    groups = defaultdict(list)
    for name in nodes:
        devices = grant.nodes[name].devices if name in grant.nodes else as_here
        groups[_device_option(devices)].append(name)
    return groups


def _device_option(devices: Mapping[str, int]) -> str:
    """srun's option for these GPUs.

    A step that names no GPUs inherits the job's request, which may not fit one task a node.
    """
    if devices.get("gpu"):
        return f"--gpus-per-node={devices['gpu']}"
    return f"--gres=shard:{devices['shard']}" if devices.get("shard") else _NO_DEVICES


def _srun(plan: Plan) -> str:
    """The path of srun, through a link called hpcprof.

    Under srun's own name, ours would hang a script that waits until no srun is left.
    """
    program, link = shutil.which("srun") or "srun", os.path.join(plan.spool_folder, title.NAME)
    with contextlib.suppress(OSError), open(program, "rb") as file:
        if file.read(2) != b"#!":  # a site's wrapper may go by its own name
            os.symlink(os.path.abspath(program), link)
    return link if os.path.islink(link) else program

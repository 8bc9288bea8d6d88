"""What the job asked for and was given, mostly from the variables that Slurm sets."""

from __future__ import annotations

import os
import pwd
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from hpcprof import __version__
from hpcprof.agent import procfs
from hpcprof.agent.cpus import usable_cpus
from hpcprof.agent.grant import UNKNOWN, ask_slurm
from hpcprof.agent.plan import Plan, Scope, srun_step
from hpcprof.hostlist import expand_hostlist
from hpcprof.masking import masked_words
from hpcprof.record import layout
from hpcprof.record.job_files import JobRow, Manifest, NodeRow, RecordingRow, RequestRow
from hpcprof.units import MIB

# With one of these, the job is told of fewer CPUs than it is charged for.
_LEAVES_THREADS_UNUSED = ("SLURM_THREADS_PER_CORE", "SLURM_HINT", "SLURM_NTASKS_PER_CORE")
_HAS_GPUS = ("SLURM_GPUS", "SLURM_GPUS_ON_NODE", "SLURM_JOB_GPUS", "SLURM_SHARDS_ON_NODE")


class Allocation:
    def __init__(self, plan: Plan) -> None:
        self.cpus, self.grant = _offered_cpus(plan), UNKNOWN
        self._plan, self._request = plan, _request(plan, len(self.cpus))

    def complete_from_slurm(self, end_pipe: int) -> bool:
        """Asks Slurm only where the variables do not say enough. True if anything was learnt."""
        environ = self._plan.environ
        knows_memory = self._request.memory_per_node_bytes or self._request.memory_per_cpu_bytes
        if self._plan.scope is not Scope.PROCESS and (
            not knows_memory
            or any(name in environ for name in _LEAVES_THREADS_UNUSED)
            or (len(self.cpus) > 1 and any(name in environ for name in _HAS_GPUS))
        ):
            self.grant = ask_slurm(environ, end_pipe)
        return self.grant != UNKNOWN

    def manifest(self) -> Manifest:
        charged_per_cpu = max((self.grant.cpus or 0) / sum(self.cpus.values()), 1)
        shares = self.grant.nodes
        nodes = [
            NodeRow(
                name=name,
                allocated_cpus=round(cpus * charged_per_cpu),
                offered_cpus=cpus,
                memory_bytes=shares[name].memory_bytes if name in shares else None,
            )
            for name, cpus in self.cpus.items()
        ]
        recording = self._plan.recording
        return Manifest(
            format_version=layout.FORMAT_VERSION,
            hpcprof_version=__version__,
            job=_job(self._plan),
            request=self._request,
            nodes=nodes,
            recording=RecordingRow(
                profiler=recording.profiler, interval_seconds=recording.interval
            ),
        )


def _offered_cpus(plan: Plan) -> dict[str, int]:
    """The CPUs that the job is told it has on each node, this node first."""
    environ = plan.environ
    if plan.scope is Scope.PROCESS:
        on_node = _integer(environ, "SLURM_CPUS_ON_NODE")
        per_task = _integer(environ, "SLURM_CPUS_PER_TASK") if srun_step(environ) else None
        limits = (plan.cpus, on_node, per_task, len(usable_cpus()))
        return {plan.node: min(limit for limit in limits if limit)}
    counts = [
        int(cpus)
        for cpus, times in re.findall(r"(\d+)(?:\(x(\d+)\))?", environ["SLURM_JOB_CPUS_PER_NODE"])
        for _ in range(int(times or 1))
    ]
    allocated = dict(zip(expand_hostlist(environ["SLURM_JOB_NODELIST"]), counts, strict=True))
    return {plan.node: allocated[plan.node]} | allocated


def _job(plan: Plan) -> JobRow:
    environ, batch = plan.environ, plan.scope is Scope.BATCH_JOB
    array = environ if plan.array_task else {}
    return JobRow(
        id=plan.job_id,
        name=(batch and environ.get("SLURM_JOB_NAME")) or _program_name(plan.command),
        started_at=round(plan.started_at, 3),
        command=tuple(masked_words(plan.command)),
        workdir=os.getcwd(),
        user=environ.get("SLURM_JOB_USER") or _user_name(),
        slurm_job_id=environ.get("SLURM_JOB_ID"),
        batch=batch,
        cluster=environ.get("SLURM_CLUSTER_NAME"),
        account=environ.get("SLURM_JOB_ACCOUNT"),
        partition=environ.get("SLURM_JOB_PARTITION"),
        array_job_id=array.get("SLURM_ARRAY_JOB_ID"),
        array_task_id=_integer(array, "SLURM_ARRAY_TASK_ID"),
        array_task_count=_integer(array, "SLURM_ARRAY_TASK_COUNT"),
        attempt=plan.attempt,
        script=plan.recording.script if batch else None,
        window=None,
        components=_integer(environ, "SLURM_HET_SIZE") if batch else None,
    )


def _request(plan: Plan, node_count: int) -> RequestRow:
    if plan.scope is Scope.PROCESS:
        return RequestRow(cpus=plan.cpus, cpus_per_task=plan.cpus, tasks=1)
    environ = _first_component(plan.environ)
    per_task = _integer(environ, "SLURM_CPUS_PER_TASK")
    per_node = _integer(environ, "SLURM_NTASKS_PER_NODE")
    tasks = _integer(environ, "SLURM_NTASKS") or (per_node or 1) * node_count
    gpus = environ.get("SLURM_JOB_GPUS")
    units = ("NODE", "CPU", "GPU")
    by_node, by_cpu, by_gpu = (_integer(environ, f"SLURM_MEM_PER_{unit}") or 0 for unit in units)
    # Slurm sets only one of them, so any other is left over from the job that submitted this one.
    if bool(by_node) + bool(by_cpu) + bool(by_gpu) > 1:
        directives = _directives(plan.command)
        by_node *= bool(re.search(rb"--mem[=\s]", directives))
        by_cpu *= b"--mem-per-cpu" in directives
        by_gpu *= b"--mem-per-gpu" in directives
    return RequestRow(
        cpus=tasks * (per_task or 1),
        cpus_per_task=per_task,
        tasks=tasks,
        memory_per_node_bytes=by_node * MIB or None,
        memory_per_cpu_bytes=by_cpu * MIB or None,
        memory_per_gpu_bytes=by_gpu * MIB or None,
        time_limit_seconds=plan.recording.time_limit if plan.scope is Scope.BATCH_JOB else None,
        gpus=len(gpus.split(",")) if gpus else _integer(environ, "SLURM_GPUS_ON_NODE"),
    )


def _directives(command: Sequence[str]) -> bytes:
    script = next((procfs.read(word) for word in command if word.endswith("/slurm_script")), None)
    return b"\n".join(re.findall(rb"(?m)^#SBATCH[^#\n]*", script or b""))


def _first_component(environ: Mapping[str, str]) -> Mapping[str, str]:
    """In a heterogeneous job, a variable with no suffix may be any component's."""
    suffix = "_HET_GROUP_0"
    first = {name.removesuffix(suffix): v for name, v in environ.items() if name.endswith(suffix)}
    return first or environ


def _integer(environ: Mapping[str, str], name: str) -> int | None:
    value = environ.get(name, "")
    return int(value) if value.isdecimal() else None


def _program_name(command: Sequence[str]) -> str:
    """The name to show for a command: ``train.py`` rather than ``python``."""
    program = os.path.basename(command[0])
    named = (word for word in command[1:] if re.fullmatch(r"[^\n;()=]+", word) and word[0] != "-")
    is_inline = any(re.match(r"-\w*c", word) for word in takewhile(_is_no_script, command[1:]))
    if program.startswith("python") and not is_inline:
        return os.path.basename(next(named, program))
    return program


def _is_no_script(word: str) -> bool:
    return word != "-m" and not word.endswith(".py")


def _user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())

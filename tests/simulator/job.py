"""A job's true shape: its processes and threads, and the stages that they go through."""

from dataclasses import dataclass, field
from typing import NamedTuple

from hpcprof.record import wait_files as waits
from hpcprof.record.profile_files import Frame
from hpcprof.units import MIB
from tests.simulator import acts
from tests.simulator.acts import Act, Source

ONE_EACH = "one each"


class Team(NamedTuple):
    """Some threads of each of a program's processes."""

    program: "Program"
    name: str
    span: slice
    rest: Act  # what they do in a stage that gives them nothing else
    python: bool = False
    serves: "Program | None" = None  # a pool, for whose life alone these threads exist

    def does(self, seconds, then=None):
        """Each act's seconds are one number, or an array by node, process and thread.

        They are what the act would take with a CPU to itself, and a thread's acts are interleaved.
        """
        return Load(self, seconds, then or self.rest)

    def waits(self, act=None):
        return self.does({}, act)


class Load(NamedTuple):
    team: Team
    seconds: dict
    then: Act  # for the rest of the stage


class Stage(NamedTuple):
    loads: tuple[Load, ...]
    in_step: bool
    neighbours: float = 0.0  # others' runnable threads for each CPU, beyond the usual


def until_done(*loads):
    """Each thread goes as fast as it can, and then waits for the last."""
    return Stage(loads, in_step=False)


def in_step(*loads):
    """All keep the pace of the slowest thread, or of an exclusive act, as along a pipe."""
    return Stage(loads, in_step=True)


@dataclass(eq=False)
class Program:
    """Like processes, ``count`` of them on each of its nodes. Their parent is one to a node."""

    name: str
    command: str  # with {rank} for that of the process, as with the variables
    nodes: range
    count: int = 1
    parent: "Program | None" = None
    launchers: tuple = ()  # srun's processes, if it is a step's task
    line: Frame | None = None  # of the script that started it
    rest: Act = acts.FOR_CHILD
    python: bool = False
    forked: bool = False
    worker: bool = False  # of a Python pool
    brief: bool = False  # started anew in each round, for the stages that name it
    step: str | None = None
    first_rank: int = 0
    cpus: range | str | None = None  # ONE_EACH binds each process to a CPU of its own
    threads_bound: bool = False  # each to a CPU of its own
    libraries: tuple[str, ...] = ()
    variables: dict = field(default_factory=dict)
    memory_bytes: int = 200 * MIB

    def __post_init__(self):
        self.main = Team(self, self.name, slice(0, 1), self.rest, self.python)
        self.teams = [self.main]

    @property
    def width(self):
        return self.teams[-1].span.stop

    @property
    def every_thread(self):
        return self.main._replace(span=slice(0, self.width))

    def threads(self, count, rest=acts.PARKED, name=None, **details):
        span = slice(self.width, self.width + count)
        self.teams.append(Team(self, name or self.name, span, rest, **details))
        return self.teams[-1]

    def lineage(self):
        """Itself, and those that live as long as it does."""
        above = [*self.launchers, *filter(None, [self.parent])]
        return {self}.union(*(each.lineage() for each in above))


class Job:
    """It asks for one task a node with all the CPUs, unless ``tasks_a_node`` says otherwise."""

    def __init__(self, cores, nodes, tasks_a_node=1, gpus=0):
        self.cores, self.nodes, self.tasks_a_node, self.gpus = cores, nodes, tasks_a_node, gpus
        self.blocks = []  # of stages, each with its number of rounds
        self.state = "COMPLETED"
        self.nodes_keep_step = False
        self.culprits = ()
        self.variables = {"SLURM_CPUS_PER_TASK": str(cores // tasks_a_node)}
        request = f"--nodes={nodes} --ntasks-per-node={tasks_a_node}"
        request += f" --cpus-per-task={cores // tasks_a_node}"
        request += f" --gpus-per-node={gpus}" if gpus else ""
        self.batch = Source("job.sbatch", f"#!/bin/bash\n#SBATCH {request}\nset -e\n")
        self.sources = [self.batch]
        command = "/bin/bash /var/spool/slurmd/job04812/slurm_script"
        self.shell = Program("bash", command, range(1), variables=self.variables, memory_bytes=MIB)
        self.programs = [self.shell]
        self._steps = 0

    def run(self, *stages, rounds=1):
        self.blocks.append((stages, rounds))

    def blaming(self, *paths):
        """A finding may point at the innermost line of any of these."""
        self.culprits = tuple(path[-1] for path in paths)
        return self

    def child(self, parent, command, **details):
        inherited = ("nodes", "line", "step", "cpus")
        details = {key: getattr(parent, key) for key in inherited} | details
        details["variables"] = parent.variables | details.get("variables", {})
        return self._add(command, parent=parent, **details)

    def srun(self, command, line, options="", **details):
        srun = self.child(
            self.shell,
            f"srun {options}{command}",
            line=line,
            rest=acts.PARKED,
            memory_bytes=8 * MIB,
        )
        srun.threads(3, acts.asleep(waits.POLL, idle=True))
        for_srun = acts.asleep(waits.PIPE_READ, peer="srun", idle=True, from_parent=True)
        helper = self.child(srun, srun.command, forked=True, rest=for_srun, memory_bytes=MIB)
        details = {"nodes": range(self.nodes), "step": str(self._steps)} | details
        tasks = len(details["nodes"]) * details.get("count", 1)
        told = {"SLURM_CPU_BIND_TYPE": "mask_cpu:", "SLURM_STEP_NUM_TASKS": str(tasks)}
        details["variables"] = self.variables | told | details.get("variables", {})
        self._steps += 1
        return self._add(command, launchers=(srun, helper), line=line, **details)

    def script_line(self, text):
        self.batch.text += text + "\n"
        return self.batch.at(text)[0]

    def launch(self, command, everywhere=True, **details):
        """A line of the batch script. With several nodes, it runs once on each."""
        if self.nodes > 1 and everywhere:
            return self.srun(command, self.script_line(f"srun {command}"), **details)
        return self.child(self.shell, command, line=self.script_line(command), **details)

    def script(self, text):
        """The shell that runs these lines on each node, and their source. $part tells which."""
        text = Source("", text).text
        if self.nodes == 1:
            self.batch.text += "part=0\n" + text
            return self.shell, self.batch
        self.sources.append(Source("task.sh", "#!/bin/bash\npart=$SLURM_PROCID\n" + text))
        return self.launch("bash task.sh", memory_bytes=MIB), self.sources[-1]

    def python_source(self, name, text):
        """PART in the text is the node's share of the input."""
        part = 'os.environ["SLURM_PROCID"]' if self.nodes > 1 else '"all"'
        self.sources.append(Source(name, text.replace("PART", part)))
        return self.sources[-1]

    def python(self, name, text, start_seconds=0.5, **details):
        source = self.python_source(name, text)
        program = self.launch(f"python {name}", python=True, **details)
        self.run(until_done(program.main.does(acts.importing(source.at("import"), start_seconds))))
        return program, source

    def pool(self, parent, count, executor=False, command=None, **details):
        rest = acts.empty_queue(*(acts.EXECUTOR_GET if executor else acts.POOL_GET))
        details = {"forked": not command, "libraries": parent.libraries} | details
        details |= {"count": count, "python": True, "worker": True, "rest": rest}
        pool = self.child(parent, command or parent.command, **details)
        for rest in acts.EXECUTOR_THREADS if executor else acts.POOL_THREADS:
            parent.threads(1, rest, python=True, serves=pool)
        return pool

    def mpi(self, command, **details):
        """A rank on each CPU, which spins as it waits."""
        self.nodes_keep_step = True
        details = {
            "count": self.cores,
            "cpus": ONE_EACH,
            "libraries": ("libmpi", "libpmix"),
            "variables": {"PMIX_RANK": "{rank}"},
            "options": "--mpi=pmix ",
        } | details
        line = self.script_line(f"srun {details['options']}{command}")
        ranks = self.srun(command, line, **details)
        if "libpmix" in ranks.libraries:
            ranks.threads(2, acts.asleep(waits.POLL, idle=True))
        return ranks

    def _add(self, command, **details):
        name = command.split()[0].rpartition("/")[2][:15]
        self.programs.append(Program(name, command, **details))
        return self.programs[-1]

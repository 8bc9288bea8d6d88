"""Which of a launcher's tasks a process is, by its environment."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

MPI_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID")


def find_rank(environ: Mapping[str, str], in_step: bool) -> int | None:
    """By the innermost launcher: torchrun or mpirun may itself be one task of srun."""
    names = list(MPI_RANK_VARIABLES)
    if "LOCAL_RANK" in environ:  # torchrun and its like; RANK alone may be the user's own
        names.insert(0, "RANK")
    if in_step:  # the batch script has a SLURM_PROCID too
        names.append("SLURM_PROCID")
    return _first_number(environ, names)


def count_local_ranks(environ: Mapping[str, str]) -> int:
    names = ["LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"]
    tasks = _first_number(environ, ["SLURM_STEP_NUM_TASKS"]) or 1
    nodes = _first_number(environ, ["SLURM_STEP_NUM_NODES"]) or 1
    return _first_number(environ, names) or max(1, tasks // nodes)


def _first_number(environ: Mapping[str, str], names: Sequence[str]) -> int | None:
    values = (environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), None)

"""Slurm's job states, by what they mean for a job's figures."""

UNFINISHED = frozenset(
    {"PENDING", "RUNNING", "SUSPENDED", "COMPLETING", "CONFIGURING", "STOPPED", "SIGNALING"}
)
# Slurm killed the job, and so missed the CPU time of the processes that were alive then.
KILLED = frozenset(
    {
        "BOOT_FAIL",
        "CANCELLED",
        "DEADLINE",
        "NODE_FAIL",
        "OUT_OF_MEMORY",
        "PREEMPTED",
        "REQUEUED",
        "TIMEOUT",
    }
)
ENDED = KILLED - {"REQUEUED"} | {"COMPLETED", "FAILED", "REVOKED"}
# The job's own doing, and its work is most likely lost. A failed node or a cancel is neither.
LOST = ("FAILED", "TIMEOUT", "OUT_OF_MEMORY")
ALL = UNFINISHED | KILLED | ENDED | {"RESIZING"}

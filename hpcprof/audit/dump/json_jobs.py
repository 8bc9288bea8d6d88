"""``sacct --json`` and slurmrestd, from Slurm 21.08 on, turned into the rows of a text dump."""

from __future__ import annotations

import codecs
import itertools
import json
import math
import re
import time
from collections.abc import Iterator
from typing import Any

from hpcprof.audit.dump.delimited import RowBatch
from hpcprof.audit.dump.stream import UnreadableDump, damaged
from hpcprof.audit.table import JobTable

MAX_JOB_CHARACTERS = 256 << 20
START = re.compile(rb'(?m)^(?:\xef\xbb\xbf)?[ \t]*(?:\{\s*"|\[\s*\{)')

_NAMES = re.findall(
    r"\w+",
    """jobid user account partition qos cluster state jobname submit start elapsedraw timelimitraw
    reqcpus allocnodes alloctres reqtres totalcpu tresusageintot admincomment ntasks""",
)
_READINGS = ("gres/gpumem", "gres/gpuutil", "mem", "vmem")  # besides the CPU time, in sacct's order
_ROWS_PER_BATCH = 20_000
# The list of jobs, or else a job by itself, as `jq '.jobs[]'` prints them.
_JOBS = re.compile(r'"jobs"\s*:\s*\[|(?=\{\s*"account"\s*:)', re.IGNORECASE)
_BETWEEN = re.compile(r"[\s,]*")
_UNSET = 0xFFFFFFFE


def batches(pieces: Iterator[bytes], table: JobTable) -> Iterator[RowBatch]:
    rows: list[list[bytes]] = []
    try:
        for job in _Document(pieces).jobs():
            try:
                rows += [
                    [str(row.get(name) or "").encode(errors="replace") for name in _NAMES]
                    for row in _rows(job)
                ]
            except (AttributeError, KeyError, OverflowError, OSError, TypeError, ValueError):
                table.skip("not a job as sacct --json describes one")
            if len(rows) >= _ROWS_PER_BATCH:
                yield RowBatch.of(_NAMES, rows, None)
                rows = []
    except UnreadableDump:
        yield RowBatch.of(_NAMES, rows, None)
        raise
    yield RowBatch.of(_NAMES, rows, None)


class _Document:
    """Parses a job at a time, since the whole may not fit in memory."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = codecs.iterdecode(pieces, "utf-8", "replace")
        self._decoder = json.JSONDecoder(strict=False)
        self._text, self._at = "", 0

    def jobs(self) -> Iterator[Any]:
        found = False
        while self._find_jobs():
            found = True
            while self._next_character() == "{":
                yield self._value()
        if not found:
            raise UnreadableDump("is JSON, but has no list of jobs as `sacct --json` prints.")

    def _more(self, keep_from: int, pieces: int = 1) -> bool:
        more = "".join(itertools.islice(self._pieces, pieces))
        self._text, self._at = self._text[keep_from:] + more, 0
        return bool(more)

    def _find_jobs(self) -> bool:
        while not (match := _JOBS.search(self._text, self._at)):
            if not self._more(max(self._at, len(self._text) - 200)):
                return False
        self._at = match.end()
        return True

    def _next_character(self) -> str:
        while True:
            between = _BETWEEN.match(self._text, self._at)
            self._at = between.end() if between else self._at
            if self._at < len(self._text) or not self._more(self._at):
                return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        for doubling in itertools.count():
            try:
                value, self._at = self._decoder.raw_decode(self._text, self._at)
                return value
            except (ValueError, RecursionError) as error:
                if len(self._text) - self._at > MAX_JOB_CHARACTERS:
                    limit = MAX_JOB_CHARACTERS >> 20
                    raise UnreadableDump(f"has a job over the limit of {limit} MiB.") from None
                # An error near the end may only mean that the rest of the job is not read yet.
                broken = getattr(error, "pos", 0) < len(self._text) - (1 << 20)
                if not self._more(self._at, 1 << doubling) or (broken and doubling):
                    raise damaged("broken JSON") from None


def _rows(job: Any) -> Iterator[dict[str, Any]]:
    job_id, times, tres = _job_id(job), job["time"], job.get("tres") or {}
    steps = job.get("steps") or []
    yield {
        "jobid": job_id,
        **{name: job.get(name) for name in ("user", "account", "partition", "qos", "cluster")},
        "state": _state(job["state"]),
        "jobname": job.get("name"),
        "admincomment": _admin_comment(job),
        "submit": _date(times.get("submission")),
        "start": _date(times.get("start")),
        "elapsedraw": _written(times["elapsed"]),
        "timelimitraw": _number(times.get("limit")),
        "reqcpus": _number((job.get("required") or {}).get("CPUs")),
        "allocnodes": _number(job.get("allocation_nodes")),
        "alloctres": _resources(tres.get("allocated")),
        "reqtres": _resources(tres.get("requested")),
        # A job's own total is 0 in every release so far.
        "totalcpu": _clock(sum(map(_cpu_seconds, steps)) or _cpu_seconds(job)),
    }
    for step in steps:
        usage = _counts(((step.get("tres") or {}).get("requested") or {}).get("total"))
        readings = [f"cpu={_clock(usage['cpu'] // 1000)}"] if "cpu" in usage else []
        readings += [f"{name}={usage[name]}" for name in _READINGS if name in usage]
        yield {
            "jobid": f"{job_id}.{_step_id(step['step'])}",
            "state": _state(step.get("state")),
            "elapsedraw": _written((step.get("time") or {}).get("elapsed")),
            "ntasks": _number((step.get("tasks") or {}).get("count")),
            "tresusageintot": ",".join(readings),
        }


def _admin_comment(job: Any) -> Any:
    comment = job.get("comment")
    return comment.get("administrator") if isinstance(comment, dict) else None


def _number(value: Any) -> int | None:
    """From 23.02 on, most numbers come as ``{"set": true, "infinite": false, "number": 5}``."""
    if isinstance(value, dict):
        value = value["number"] if value.get("set", True) and not value.get("infinite") else None
    if value in (None, ""):
        return None
    number = int(float(value))
    return None if number < 0 or number in (_UNSET, _UNSET + 1) or number >= 1 << 62 else number


def _written(value: Any) -> str:
    number = _number(value)
    return "" if number is None else str(number)


def _job_id(job: Any) -> str:
    array, parts = job.get("array") or {}, job.get("het") or {}
    if array_id := _number(array.get("job_id")):
        if task := _written(array.get("task_id")):
            return f"{array_id}_{task}"
        if array.get("task"):
            return f"{array_id}_[{_waiting_tasks(array)}]"
    if (leader := _number(parts.get("job_id"))) and (offset := _written(parts.get("job_offset"))):
        return f"{leader}+{offset}"
    return _written(job["job_id"])


def _waiting_tasks(array: Any) -> str:
    tasks: str = array["task"]
    if not tasks.startswith("0x"):
        return tasks
    runs = re.finditer("1+", f"{int(tasks, 16):b}"[::-1])
    ranges = [f"{run.start()}-{run.end() - 1}" if run[0][1:] else f"{run.start()}" for run in runs]
    at_once = _number(array.get("limits", {}).get("max", {}).get("running", {}).get("tasks"))
    return ",".join(ranges) + (f"%{at_once}" if at_once else "")


def _step_id(step: Any) -> str:
    name = step.get("id")
    return str(name.get("step_id") if isinstance(name, dict) else name).rpartition(".")[2]


def _state(state: Any) -> Any:
    state = state.get("current") if isinstance(state, dict) else state
    if not isinstance(state, list):
        return state
    # A base state comes with flags, and sacct's text shows these two in its place.
    return next((flag for flag in ("REQUEUED", "RESIZING") if flag in state), state and state[0])


def _cpu_seconds(record: Any) -> float:
    total = record["time"].get("total") or {}
    return (_number(total.get("seconds")) or 0) + (_number(total.get("microseconds")) or 0) / 1e6


def _clock(seconds: float) -> str:
    """As sacct prints it, without the fraction from an hour up, so that both forms agree."""
    hours, rest = divmod(math.floor(seconds * 1000 + 1e-6), 3_600_000)
    clock = f"{rest // 60_000:02}:{rest // 1000 % 60:02}"
    return f"{hours}:{clock}" if hours else f"{clock}.{rest % 1000:03}"


def _date(value: Any) -> str:
    seconds = _number(value)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(seconds)) if seconds else ""


def _counts(tres: Any) -> dict[str, int]:
    return {
        "/".join(filter(None, (item["type"], item.get("name")))): count
        for item in tres or []
        if (count := _number(item.get("count"))) is not None
    }


def _resources(tres: Any) -> str:
    return ",".join(f"{name}={n}{'M' * (name == 'mem')}" for name, n in _counts(tres).items())

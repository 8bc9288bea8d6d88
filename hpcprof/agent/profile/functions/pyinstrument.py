"""pyinstrument's samples from all of a node's processes, as one page of its own."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator

from hpcprof.agent import messages
from hpcprof.agent.profile.functions.base import FunctionRecorder
from hpcprof.agent.profile.functions.paths import Paths
from hpcprof.probe.functions.base import BUILT_IN
from hpcprof.probe.message import Message
from hpcprof.record.profile_files import FunctionRow

_SECONDS_BETWEEN_PAGES = 60.0
_PATIENCE_SECONDS = 4.0
# The job's Python runs this. The agent's may have no pyinstrument, and loading it there would take
# memory from the job.
_RENDER = """
import json, os, sys
sys.setrecursionlimit(5000)
sys.path.append(os.path.dirname(sys.argv[1]))
from pyinstrument.renderers import HTMLRenderer
from pyinstrument.session import Session
page = HTMLRenderer().render(Session.from_json(dict(json.load(sys.stdin), sys_path=sys.path)))
with open(sys.argv[2] + ".tmp", "w", encoding="utf-8", errors="replace") as file:
    file.write(page)
os.replace(sys.argv[2] + ".tmp", sys.argv[2])
"""


class Recorder(FunctionRecorder):
    def _prepare(self) -> None:
        self._paths = Paths()
        self._python = self._package = ""
        self._samples, self._cpu_seconds = 0, 0.0
        self._started_at = time.time()
        self._renderer: subprocess.Popen[bytes] | None = None
        self._render_at = time.monotonic() + 2  # a shorter job needs only its last page

    def add(self, record: Message) -> None:
        self._paths.add(record["functions"])
        self._python, self._package, samples, cpu_seconds = record["pyinstrument"]
        self._samples += samples
        self._cpu_seconds += cpu_seconds
        self._changed = True

    def _rows(self) -> Iterator[FunctionRow]:
        return self._paths.rows()

    def flush(self, final: bool) -> None:
        super().flush(final)
        if not self._package or not (final or time.monotonic() >= self._render_at):
            return
        self._render_at = time.monotonic() + _SECONDS_BETWEEN_PAGES
        self._stop_rendering()
        try:
            self._renderer = self._render()
            if final and (status := self._renderer.wait(_PATIENCE_SECONDS)):
                self._explain(f"{self._python} exited with status {status}")
        except subprocess.TimeoutExpired:
            self._stop_rendering()
            self._explain(f"that took over {_PATIENCE_SECONDS:g} s")
        except OSError as error:
            self._explain(messages.cause(error))

    def _explain(self, cause: str) -> None:
        self._note(f"{os.path.basename(self._own_path)} could not be brought up to date: {cause}.")

    def _stop_rendering(self) -> None:
        if self._renderer:
            self._renderer.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._renderer.wait(1)

    def _render(self) -> subprocess.Popen[bytes]:
        # The job's Python may exist only inside a container.
        python = self._python if os.path.exists(self._python) else sys.executable
        with open(os.path.join(self._spool_folder, "session"), "w+") as session:
            json.dump(self._session(), session)
            session.seek(0)
            return subprocess.Popen(
                [python, "-I", "-c", _RENDER, self._package, self._own_path],
                stdin=session,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "HPCPROF_AGENT": "1"},
                start_new_session=True,
            )

    def _session(self) -> dict[str, object]:
        """In pyinstrument's own saved format."""
        records = [
            ([_identifier(*function) for function in path], seconds)
            for path, seconds in self._paths.in_order()
        ]
        duration = sum(seconds for _, seconds in records)
        return {
            "frame_records": records,
            "start_time": self._started_at,
            "duration": duration,
            "sample_count": self._samples,
            "start_call_stack": [],
            **dict.fromkeys(("target_description", "program"), "All processes and threads"),
            "cpu_time": self._cpu_seconds,
        }


def _identifier(file: str, line: int, name: str) -> str:
    """pyinstrument pastes this into a script element, which "</script>" would end."""
    file = "<built-in>" if file == BUILT_IN else file
    return f"{name}\0{file}\0{line}".replace("</", "< /").replace("<!", "< !")

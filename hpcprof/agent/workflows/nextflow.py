"""Names a Nextflow task from the wrapper script in its work folder."""

from __future__ import annotations

import os
import re

from hpcprof.agent.workflows.running import Running, read_start

_WRAPPER = ".command.run"
_SCRIPTS = (_WRAPPER, ".command.sh")
_HEADER_BYTES = 8192
# Older versions write the first form. The task's tag or number follows in brackets.
_NAME = re.compile(rb"(?m)^(?:# NEXTFLOW TASK: |### name: ')([\w:]+)")


def process_of(task: Running) -> str | None:
    """The name of the Nextflow process, if this is an interpreter that runs a task's script."""
    for word in task.argv[1:4]:
        if os.path.basename(word) in _SCRIPTS and (script := task.file(word)):
            header = read_start(os.path.join(os.path.dirname(script), _WRAPPER), _HEADER_BYTES)
            found = _NAME.search(header)
            return found[1].decode() if found else None
    return None

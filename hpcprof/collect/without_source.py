"""A run with none of its source text, for a report that is to be passed on."""

from __future__ import annotations

import re
from dataclasses import replace

from hpcprof.collect.model import Run

_LEFT_OUT = "..."
_NOTE = "Source text is left out (--no-source)."
# A program given on an interpreter's command line is source too. That of a pool's workers is not.
_INLINE_CODE = re.compile(
    r"(?s)((?:^|[\s\0/])(?:i?python[\d.t]*|(?:ba|da|z|k|t?c)?sh|perl|R|Rscript|julia|ruby|node)"
    r"(?:[ \0]-[\w=-]+)*?[ \0]-[a-zA-Z]*[ce][ \0])(?!from multiprocessing\.).*"
)


def without_source(run: Run) -> Run:
    nodes = tuple(
        replace(node, processes=tuple(replace(p, command=_cut(p.command)) for p in node.processes))
        for node in run.nodes
    )
    command = tuple(_cut("\0".join(run.job.command)).split("\0")) if run.job.command else ()
    job = replace(run.job, command=command)
    return replace(run, job=job, nodes=nodes, sources={}, notes=(*run.notes, _NOTE))


def _cut(command: str) -> str:
    return _INLINE_CODE.sub(rf"\1{_LEFT_OUT}", command)

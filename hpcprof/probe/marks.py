"""Looks at the user's code as it is loaded, for ``@profile`` marks and for tracing."""

from __future__ import annotations

import builtins
import io
import sys

from .invocation import read_source
from .quietly import Quietly

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import CodeType
    from typing import IO, Any, Callable

    from .ownership import Ownership
    from .tracer import Tracer

_IMPORTLIB = "<frozen importlib._bootstrap_external>"


class Marks:
    """``profile`` becomes a builtin only once some code is seen to use it as a decorator."""

    def __init__(self, ownership: Ownership, get_tracer: Callable[[], Tracer] | None) -> None:
        """Without ``get_tracer`` a mark does nothing, but marked code still runs."""
        self.trace_imports = False
        self._ownership = ownership
        self._get_tracer = get_tracer

    def watch_imports(self) -> None:
        """Wraps the loader, because an audit hook would slow every id() call in the job."""
        loader: Any = sys.modules["_frozen_importlib_external"].SourceFileLoader
        real_get_code, real_open_code = loader.get_code, io.open_code

        def get_code(this: object, fullname: str) -> CodeType | None:
            code: CodeType | None = real_get_code(this, fullname)
            return code and self._on_import(code)

        def create_module(this: Any, spec: ModuleSpec) -> None:
            if spec.name == "line_profiler.explicit_profiler":
                this.exec_module = lambda module: self._load_imported_mark(this, module)

        def open_code(path: str) -> IO[bytes]:
            """How runpy reads a script, as it does for a spawned worker."""
            with Quietly():
                if self._ownership[path]:
                    self.scan(read_source(path))
            return real_open_code(path)

        # Tracebacks and warnings pass over the frames of importlib.
        get_code.__code__ = get_code.__code__.replace(co_filename=_IMPORTLIB)
        loader.get_code, io.open_code = get_code, open_code
        if self._get_tracer:
            loader.create_module = create_module

    def scan(self, source: bytes) -> None:
        if has_bare_marks(source):
            builtins.__dict__.setdefault("profile", self.mark)

    def mark(self, target: object) -> object:
        """Returns ``target`` itself: a wrapper would change generators, pickling and numba."""
        if self._get_tracer:
            with Quietly():
                self._get_tracer().mark(target)
        return target

    def _on_import(self, code: CodeType) -> CodeType:
        with Quietly():
            if self._ownership[code.co_filename]:
                if _uses_profile(code):
                    self.scan(read_source(code.co_filename))
                if self.trace_imports and self._get_tracer:
                    return self._get_tracer().on_import(code)
        return code

    def _load_imported_mark(self, loader: Any, module: Any) -> None:
        """Make ``line_profiler.profile`` mark a function for us, before it does its usual work."""
        del loader.exec_module
        loader.exec_module(module)
        with Quietly():
            decorate = module.GlobalProfiler.__call__
            module.GlobalProfiler.__call__ = lambda this, func: decorate(this, self.mark(func))


def has_bare_marks(source: bytes) -> bool:
    lines = source.splitlines() if b"@profile" in source else ()
    return any(line.partition(b"#")[0].strip() == b"@profile" for line in lines)


def _uses_profile(code: CodeType) -> bool:
    inner = (value for value in code.co_consts if isinstance(value, type(code)))
    return "profile" in code.co_names or any(map(_uses_profile, inner))

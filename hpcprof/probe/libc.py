"""C functions, called without letting go of the GIL. ctypes itself takes too long to import."""

from __future__ import annotations

import _ctypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_core: Any = _ctypes
_FLAGS = _core.FUNCFLAG_CDECL | _core.FUNCFLAG_PYTHONAPI
_PROCESS = _core.dlopen(None)

Pointer: Any = type("Pointer", (_core._SimpleCData,), {"_type_": "P"})
_found: dict[str, Any] = {}


def function(name: str, **types: object) -> Any:
    """Takes and returns C ints, unless ``_argtypes_`` and ``_restype_`` say otherwise."""
    if name not in _found:
        prototype = type(name, (_core.CFuncPtr,), {"_flags_": _FLAGS, **types})
        _found[name] = prototype(_core.dlsym(_PROCESS, name))
    return _found[name]

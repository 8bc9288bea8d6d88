"""The base of every JSON object in a run folder."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda cls: cls


@dataclass_transform(frozen_default=True)
class Row:
    """A subclass lists its keys as a dataclass would, and mypy checks it as one.

    It is not a real one, because importing dataclasses would add to every job's time and memory.
    A row holds only the keys that it was given. A key's default is what a reader gets where the
    key is missing or damaged, and a row that lacks a key with no default is dropped.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # With the inherited keys listed too, collect can make a real dataclass of a subclass.
        inherited = [getattr(base, "__annotations__", {}) for base in reversed(cls.__bases__)]
        cls.__annotations__ = {
            key: kind for keys in (*inherited, cls.__annotations__) for key, kind in keys.items()
        }

    def __init__(self, **values: object) -> None:
        vars(self).update(values)

    def __bool__(self) -> bool:
        return bool(vars(self))

    def to_json(self, indent: int | None = None, compact: bool = False) -> bytes:
        import json

        separators = (",", ":") if compact else None
        return json.dumps(self, default=vars, indent=indent, separators=separators).encode()

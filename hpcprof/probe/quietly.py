"""A fault in the probe must not reach the program."""

from __future__ import annotations


class Quietly:
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        return kind is not None and issubclass(kind, Exception)

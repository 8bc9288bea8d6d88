"""The variables with which a user turns a part of hpcprof on or off."""

from __future__ import annotations

from collections.abc import Mapping

_OFF = ("0", "off", "no", "n", "false", "none", "never")


def is_on(variable: str, environ: Mapping[str, str], *, default: bool) -> bool:
    value = environ.get(variable, "").strip().lower()
    return value not in _OFF if value else default

"""The argument parser that every command starts from."""

from __future__ import annotations

import argparse
from typing import NoReturn

from hpcprof.errors import HpcprofError


class Parser(argparse.ArgumentParser):
    """Ends its help with examples, and turns a mistake into one message."""

    def __init__(
        self, command: str, description: str, *, examples: list[str], usage: str | None = None
    ) -> None:
        super().__init__(
            prog=f"hpcprof {command}",
            usage=usage,
            description=description,
            epilog="examples:\n" + "\n".join(f"  {example}" for example in examples),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise HpcprofError(f"{message}. See `{self.prog} --help`.")

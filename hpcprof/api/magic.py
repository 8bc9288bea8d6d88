"""The ``%%hpcprof`` cell magic."""

from __future__ import annotations

import argparse
import ast
import shlex
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from hpcprof.api.monitoring import DEFAULT_INTERVAL, Monitor
from hpcprof.errors import HpcprofError

_USAGE = "%%hpcprof [--interval SECONDS] [NAME]"


def register(shell: Any) -> None:
    def hpcprof(line: str, cell: str) -> object:
        """Show how many cores this cell keeps busy: %%hpcprof [--interval SECONDS] [NAME]

        NAME is a variable to keep the monitor in, for its figures and its `samples` DataFrame.
        """
        name, monitor = _parse(line)
        statements, last_expression = _compile(shell, cell)
        if name:
            shell.user_ns[name] = monitor
        scopes = shell.user_global_ns, shell.user_ns
        try:
            with monitor:
                exec(statements, *scopes)
                return eval(last_expression, *scopes) if last_expression else None
        finally:
            display(monitor)

    shell.register_magic_function(hpcprof, "cell")


def _parse(line: str) -> tuple[str | None, Monitor]:
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("--interval", type=float, default=DEFAULT_INTERVAL)
    try:
        options, names = parser.parse_known_args(shlex.split(line, comments=True))
        if len(names) > 1 or not all(name.isidentifier() for name in names):
            raise HpcprofError(f"'{' '.join(names)}' is not a variable's name.")
        return names[0] if names else None, Monitor(options.interval)
    except (argparse.ArgumentError, HpcprofError, ValueError) as error:
        raise UsageError(f"{str(error).rstrip('.')}. Usage: {_USAGE}") from None


def _compile(shell: Any, cell: str) -> tuple[Any, Any]:
    """Compiled here, as %%time does, so that IPython's own work stays out of the figures."""
    source = shell.transform_cell(cell)
    filename = shell.compile.cache(source, shell.execution_count, raw_code=cell)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename))
    shows_value = tree.body and isinstance(tree.body[-1], ast.Expr)
    last = None
    if shows_value and not source.rstrip().endswith(";"):
        last = shell.compile(ast.Expression(tree.body.pop().value), filename, "eval")
    return shell.compile(tree, filename, "exec"), last

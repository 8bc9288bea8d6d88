"""``hpcprof completion``."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from hpcprof.cli.main import COMMANDS, load_command
from hpcprof.cli.parser import Parser


def build_parser() -> Parser:
    parser = Parser(
        "completion",
        "Print a script that makes the Tab key complete hpcprof's commands and options.",
        examples=[
            'eval "$(hpcprof completion bash)"',
            "hpcprof completion zsh > ~/.zsh/completions/_hpcprof",
        ],
    )
    parser.add_argument("shell", choices=("bash", "zsh"))
    return parser


def main(argv: Sequence[str]) -> int:
    shell = build_parser().parse_args(argv).shell

    import shtab

    whole = argparse.ArgumentParser("hpcprof")
    commands = whole.add_subparsers()
    for name, summary in COMMANDS.items():
        parser = load_command(name).build_parser()
        if "--spec" in parser._option_string_actions:
            _add_job_words(parser)
        for action in parser._actions:
            if action.nargs != 0 and not action.choices:
                vars(action)["complete"] = shtab.FILE
            if action.nargs == argparse.REMAINDER:  # the job's own words, which help leaves out
                action.nargs, action.help = "*", "the job"
        commands.add_parser(name, help=summary, parents=[parser], add_help=False)
    print(shtab.complete(whole, shell))
    return 0


def _add_job_words(parser: Parser) -> None:
    """sbatch's options and the job's command, which are read without argparse."""
    from hpcprof.slurm.options import SHORT, TAKES_VALUE

    letters = {name: [f"-{letter}"] for letter, name in SHORT.items()}
    for name, takes_value in TAKES_VALUE.items():
        if f"--{name}" not in parser._option_string_actions:
            action = "store" if takes_value else "store_true"
            parser.add_argument(*letters.get(name, ()), f"--{name}", action=action)
    parser.add_argument("command", nargs=argparse.REMAINDER)

"""``hpcprof supervise``: what a generated script hands itself over to."""

from __future__ import annotations

from hpcprof.agent import messages


def main(args: list[str]) -> int:
    if args[:1] == ["--peer"]:
        from hpcprof.agent.other_node import log_other_node

        try:
            return log_other_node(args[1])
        except Exception as error:
            messages.say(messages.cause(error))
            return 1
    from hpcprof.agent.plan import Plan
    from hpcprof.agent.signals import exit_as
    from hpcprof.agent.supervisor import supervise
    from hpcprof.record.settings import Recording

    if args == ["--check"]:  # the imports above are the check
        exit_as(0)
    if "--" not in args[:-1]:
        messages.say("`supervise` is for the scripts that `hpcprof generate` writes.")
        return 2
    split = args.index("--")
    exit_as(supervise(Plan(args[split + 1 :], Recording.from_args(args[:split]), script=True)))

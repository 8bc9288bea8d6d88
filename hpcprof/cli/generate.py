"""``hpcprof generate``."""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.cli.job_options import add_job_options, parse_job, usage
from hpcprof.cli.messages import tell
from hpcprof.cli.output import write_stdout
from hpcprof.cli.parser import Parser


def build_parser() -> Parser:
    parser = Parser(
        "generate",
        "Print an sbatch script that runs a job under the profiler and the CPU logger.",
        usage=usage("generate"),
        examples=[
            "hpcprof generate -c 8 --mem 16G -t 2:00:00 train.py --epochs 3 > train.sbatch",
            "hpcprof generate --spec job.yaml -c 4 > job.sbatch",
            "hpcprof generate --from job.sbatch > profiled.sbatch",
        ],
    )
    add_job_options(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    job, _ = parse_job(build_parser(), argv)

    from hpcprof.slurm.render import render
    from hpcprof.slurm.scriptfile import to_bytes

    rendered = render(job)
    for note in rendered.notes:
        tell(note)
    for missing in rendered.missing:
        tell(f"{missing}. Mend that before you submit the script.")
    for problem in rendered.original.unknown if rendered.original else ():
        tell(problem.located(str(job.source)))
    write_stdout([to_bytes(rendered.text)])
    return 0

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hpcprof.cli import generate as generate_command
from hpcprof.cli.job_options import parse_job
from hpcprof.errors import HpcprofError
from hpcprof.slurm.directives import parse_script
from hpcprof.slurm.render import render
from hpcprof.slurm.scriptfile import to_bytes


def job(*argv):
    return parse_job(generate_command.build_parser(), list(map(str, argv)))[0]


def generate(*argv):
    return render(job(*argv)).text


def refusal(*argv):
    with pytest.raises(HpcprofError) as caught:
        generate(*argv)
    return str(caught.value)


def request(text):
    script = parse_script(text)
    assert not script.rejections
    return script.request({}, {})


def save(text, name="profiled.sbatch"):
    path = Path(name).absolute()
    path.write_bytes(text if isinstance(text, bytes) else to_bytes(text))
    path.chmod(0o755)
    return path


def execute(*command, **variables):
    """Start a script as slurmstepd does: by its own first line."""
    return subprocess.run(
        command,
        input="from stdin\n",
        capture_output=True,
        text=True,
        env=os.environ | variables,
        start_new_session=True,
    )


def without_hpcprof(text):
    """The script as a node sees it that lacks hpcprof's folder."""
    first, _, rest = text.partition("\n")
    return f"{first}\n{rest.replace(os.path.abspath(sys.executable), '/no/such/python')}"


def recorded_runs(results="hpcprof-results"):
    return sorted(path.parent for path in Path(results).glob("*/end.json"))

"""What a newer Slurm or a site's plugin takes is passed on, and implied tasks get their srun."""

from pathlib import Path

import pytest

from tests.support import hpcprof, write

KNOWN = ["--external", "--requeue=expedite", "--exclusive=allocation", "--mem-update=20@5"]
UNHEARD_OF = [
    "--exclusive=rack",
    "--hold=until-noon",
    "--mail-type=PREEMPT",
    "--qpu-shots=9",
    "--gpu-mem=9G",
]


@pytest.mark.parametrize("option", KNOWN + UNHEARD_OF)
def test_an_option_reaches_the_script_from_a_flag_a_spec_or_a_script(option):
    write("job.yaml", f"sbatch: ['{option}']\ncommand: hostname")
    write("job.sbatch", f"#!/bin/sh\n#SBATCH {option}\nhostname\n")
    for how in ([option, "hostname"], ["--spec", "job.yaml"], ["--from", "job.sbatch"]):
        done = hpcprof("generate", *how)
        assert f"#SBATCH {option}\n" in done.stdout
        assert option not in KNOWN or option.partition("=")[0] not in done.stderr


def test_sbatch_itself_judges_an_unfamiliar_value(slurm):
    stderr = hpcprof("submit", "--exclusive=rack", "hostname", status=2).stderr
    assert "sbatch refused" in stderr


def test_a_plugins_option_takes_its_value_as_the_next_word(monkeypatch):
    listing = "Options provided by plugins:\n      --image=NAME   an image\n      --x11[=all]  X\n"
    sbatch = write("bin/sbatch", f"#!/bin/sh\necho '{listing}'")
    sbatch.chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=":")
    script = hpcprof("generate", "--image", "a.sqsh", "--x11", "hostname").stdout
    assert "#SBATCH --image=a.sqsh\n#SBATCH --x11\n" in script
    assert script.endswith("hostname\n")


@pytest.mark.parametrize(
    ("options", "several"),
    [
        ("--gpus=2 --ntasks-per-gpu=1", True),
        ("--gres=gpu:a100:1 --ntasks-per-gpu=4", True),
        ("--gpus=4 --gpus-per-task=2", True),
        ("--gpus=4 --tres-per-task=gres/gpu=1", True),
        ("--nodelist=n[2-3]", True),
        ("-N 1-4", True),
        ("--gpus=1 --ntasks-per-gpu=1", False),
        ("--gpus=4", False),
        ("--nodelist=n2", False),
        ("-N 1-4 -n 1", False),
    ],
)
def test_tasks_that_other_options_imply_get_their_srun(options, several):
    script = hpcprof("generate", *options.split(), "hostname").stdout
    assert ("srun " in script.splitlines()[-1]) == several
    write("job.sbatch", f"#!/bin/sh\n#SBATCH {options}\nhostname\n")
    assert ("no-launcher" in hpcprof("check", "--offline", "job.sbatch").stdout) == (
        several and options != "-N 1-4"
    )

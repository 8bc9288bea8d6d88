"""Which command lines are launchers'."""

import shlex

import pytest

from hpcprof.agent.launchers import as_written, is_launcher


@pytest.mark.parametrize(
    "command",
    [
        "/env/bin/python3.11 /env/bin/snakemake --cores 2",
        "python -u -m snakemake",
        "python /env/bin/jupyter-nbconvert --execute a.ipynb",
        "perl /usr/bin/parallel gzip ::: a b",
        "/usr/bin/java -Xmx1g -cp a.jar:b.jar nextflow.cli.Launcher run main.nf",
        "java -jar /home/a/.nextflow/nextflow-24.10.0-one.jar run main.nf",
        "bash /env/bin/nextflow run main.nf",
        "/bin/bash -ue /work/ab/cdef/.command.sh",
        "bash .command.run nxf_trace",
        "bash /w/.snakemake/shell_tmp.a1b2/script.sh",
        "bash -o pipefail -ec 'gzip a'",
        "mpiexec.hydra -n 2 ./solver",
        "/usr/bin/time -v gzip a",
        "make -j4",
    ],
)
def test_a_launcher_is_known(command):
    assert is_launcher(shlex.split(command))


@pytest.mark.parametrize(
    "command",
    [
        "",
        "bash",
        "bash align.sh -c 4",
        "bash --norc align.sh",
        "gzip -c make",
        "python make.py",
        "python -c snakemake",
        "python train.py -m snakemake",
        "perl count.pl parallel",
        "java -jar picard.jar snakemake",
        "python -m ipykernel_launcher -f k.json",
        "python -m snakemake --target-jobs crunch: --allowed-rules crunch --cores 1",
    ],
)
def test_a_program_that_does_the_work_is_not_one(command):
    assert not is_launcher(shlex.split(command))


def test_snakemakes_copy_of_a_script_has_the_users_name():
    argv = ["Rscript", "--vanilla", "/w/.snakemake/scripts/tmp2l2c_vae.plot.R"]
    assert as_written(argv) == ["Rscript", "--vanilla", "plot.R"]

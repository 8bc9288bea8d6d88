import getpass
import json
import os
import re
import sys
from pathlib import Path

import pytest

from hpcprof.slurm import client
from hpcprof.slurm.check import check_file
from tests.slurm.helpers import save
from tests.support import hpcprof, need_program, write

_, *PARTS = re.split(
    r"(?m)^=== (.*)\n", Path(__file__).with_name("correct-scripts.txt").read_text()
)
CORRECT = dict(zip(PARTS[::2], PARTS[1::2], strict=True))


def check(text, *, ask_cluster=False):
    return check_file(save(f"#!/bin/bash\n{text}\n", "job"), ask_cluster=ask_cluster)


@pytest.mark.parametrize(
    ("text", "expected", "fix"),
    [
        ("#SBATCH --mem=4GiB", "value error 2", "--mem=4G"),
        ("#SBATCH -t 90m", "value error 2", "--time=01:30:00"),
        ("#SBATCH --cpus_per_task 2", "unknown-option error 2", "--cpus-per-task"),
        ("#SBATCH \u2013c 2", "typography error 2", "plain hyphens"),
        ("#SBATCH --exclusive user", "syntax error 2", "--exclusive=VALUE"),
        ("#SBATCH --mem=1G\n#SBATCH --mem-per-cpu=1G", "conflict error 3", "Keep one"),
        ("set -e\n#SBATCH -c 2", "ignored error 3", "above line 2"),
        ("# it's\necho \"it's\" $# $((1<<2))\n#SBATCH -J 'a'", "ignored error 4", "above line 3"),
        ("cat <<END\nit's\nEND\n#SBATCH -J 'a'", "ignored error 5", "above line 2"),
        ("  #SBATCH -c 2", "ignored error 2", "first column"),
        ("# SBATCH -c 2", "ignored warning 2", "##SBATCH"),
        ("#sbatch --mem=4G", "ignored warning 2", "#SBATCH"),
        ("SBATCH -c 2", "ignored error 2", "#SBATCH"),
        ("#SBATCH -c 2 \\\n  -J x", "ignored error 3", "#SBATCH"),
        ("#SBATCH -c 2\n#SBATCH -c 4", "overruled warning 2", "Keep one"),
        ("#SBATCH -J a\n#PBS -N b", "overruled warning 2", "--ignore-pbs"),
        ("#SBATCH -c $N", "variable error 2", "command line"),
        ("#SBATCH -J $USER", "variable warning 2", "command line"),
        ("#SBATCH -o $HOME/x.log", "variable error 2", "%j"),
        ("#SBATCH -o ~/x.log", "variable error 2", os.path.expanduser("~/x.log")),
        ("#SBATCH -o logs/%j.out", "missing-folder error 2", "mkdir -p logs"),
        ("#SBATCH -e %j/err", "missing-folder warning 2", "file's name"),
        ("#SBATCH -J fit -o %x/out", "missing-folder error 2", "mkdir -p fit"),
        ("#SBATCH -D gone", "missing-folder error 2", "mkdir -p gone"),
        ("#SBATCH -n 8\npython a.py # srun", "no-launcher warning 2", "--cpus-per-task=8"),
        ("#SBATCH -N 1 -n 4\npython a.py --epochs 4", "no-launcher warning 2", "--ntasks=1"),
        ("#SBATCH -t 5\n#SBATCH -N 2\n./a && ./b", "no-launcher warning 3", "--nodes=1"),
        ("#SBATCH -c 4\nexport OMP_NUM_THREADS=16", "thread-count warning 3", "=16"),
        ("#SBATCH -c 8\nOMP_NUM_THREADS=2 ./a", "thread-count warning 3", "SLURM_CPUS_PER_TASK"),
        ("#SBATCH -c 8\nexport OMP_NUM_THREADS=1\n./a", "thread-count warning 3", "Unless"),
        ("export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK", "thread-count warning 2", "Add"),
        *(
            (f"#SBATCH -N 2\n{line}\n./a", "no-launcher warning 2", "--nodes=1")
            for line in (
                'echo "nodes: $SLURM_JOB_NODELIST"',
                "date; printf '%s; srun #1\\n' \"$SLURM_NTASKS\" >&2",
                'echo "On $(scontrol show hostnames "$SLURM_NODELIST")" | tee -a log',
                "echo $SLURM_NNODES >> run.log\necho done >> run.log",
                "cat <<END\nTasks: $SLURM_NTASKS\nEND",
                "env | grep SLURM_NTASKS; which mpirun && scontrol show hostnames",
                'NP=$SLURM_NTASKS\nif true; then echo "$NP tasks, \\\n $MPI_HOME"; fi',
            )
        ),
        *(
            (text, "one-node warning 2", "--nodes=1")
            for text in (
                "#SBATCH -n 16\nparallel -j $SLURM_NTASKS ./one ::: *.dat",
                "#SBATCH -N 2 --ntasks-per-node=8\nls | xargs -P 16 -n 1 ./one",
                "#SBATCH -n 2\n./a &\n./b &\nwait",
                '#SBATCH -n 8\nmake -j"${SLURM_NTASKS}"',
                "#SBATCH -n 8\nexport OMP_NUM_THREADS=$SLURM_NTASKS\n./a",
                "#SBATCH -N 1-2 -n 8\nbwa mem -t 8 ref.fa",
            )
        ),
        *(
            (f"#SBATCH {request}\n{line}\nsrun ./a", "thread-count warning 3", "CPUS_PER_TASK")
            for request, line in (
                ("-N 1 --ntasks-per-node=4 -c 2", "export OMP_NUM_THREADS=$SLURM_CPUS_ON_NODE"),
                ("-n 4 --exclusive", 'export MKL_NUM_THREADS="$(nproc)"'),
                ("-n 1 -c 8", "export OMP_NUM_THREADS=$SLURM_NTASKS"),
                ("-c 8", "export OMP_NUM_THREADS=${SLURM_NPROCS:-1}"),
                ("-N 2 --ntasks-per-node=8", "export OMP_NUM_THREADS=$SLURM_NTASKS_PER_NODE"),
                ("-c 8", "export OMP_NUM_THREADS=$SLURM_CPU_PER_TASK"),
                ("-c 8", "n=$SLURM_NTASKS; export OMP_NUM_THREADS=$n"),
                ("-c 8", 'bwa mem -t "$SLURM_NTASKS" ref.fa'),
                ("-c 8", "parallel -j $SLURM_NTASKS ./one ::: *"),
                ("-n 4 -c 2", "srun ./b --threads=$SLURM_CPUS_ON_NODE"),
            )
        ),
        ("samtools sort -@ $SLURM_CPUS_PER_TASK", "thread-count warning 2", "Add"),
        *(
            (f"#SBATCH -N 1 -n 4 --mem=8G\n{lines}\nwait", "step-memory warning 3", "share")
            for lines in (
                "for i in 1 2 3 4; do srun --exact -n 1 ./a $i & done",
                "srun -n 2 --exclusive \\\n ./a &\nsrun -n 2 --exclusive ./b",
                "one() { srun -n 1 ./a; }\none &\none &",
                'step="srun -N1 -n1 --exact"; parallel -j 4 "$step ./a {}" ::: *',
                "srun -n 1 --mem=8G ./a &\nsrun -n 1 --mem=8G ./b &",
                "srun -n 1 --mem=5B ./a &\nsrun -n 1 ./b &",
            )
        ),
        ("for f in *; do\n  ./one\ndone\ndone", "shell-syntax error 5", "`done`"),
        ("if true; then\n  exit 1\n./a", "shell-syntax error 4", "`fi`"),
        ('./a\necho "open\n./b', "shell-syntax error 3", "quote"),
        ('echo "' + "$(date) " * 60, "shell-syntax error 2", "quote"),
        ("cat <<END\ntext\n  END\n./a", "shell-syntax warning 2", "no space"),
        ("#SBATCH --image=lab/tools:1", "unknown-option warning 2", ""),
        ("#SBATCH --memory=4G", "unknown-option error 2", ""),
        ("#SBATCH --partion=a", "unknown-option error 2", "--partition"),
        ("#SBATCH --mail-type=SOME_NEW_EVENT", "value warning 2", ""),
        ("#SBATCH -o /other/site/%j.out", "missing-folder warning 2", "mkdir"),
        ("#SBATCH -D /other/site", "missing-folder warning 2", "mkdir"),
        ("export PYTHONPATH=/mine", "pythonpath warning 2", "in front"),
        ("#SBATCH --export=NONE\nsrun ./a", "srun-export warning 3", "--export=ALL"),
        ("srun --export=NONE ./a", "srun-export warning 2", "--export=ALL"),
    ],
)
def test_a_mistake_is_found_once_with_its_line_and_fix(text, expected, fix):
    (problem,) = check(text)
    assert f"{problem.id} {problem.severity} {problem.line}" == expected
    assert fix in problem.fix


@pytest.mark.parametrize(
    "text",
    [
        "#SBATCH -c 4 # it's four\n##SBATCH -c 8\n# sbatch job.sh submits this\npython a.py",
        "# Submit with:\n# sbatch --array=1-3 job.sh\n./a",
        "#SBATCH -c 8\nexport OMP_NUM_THREADS=1\npython pool.py",
        "#SBATCH -c 8\nexport OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK MKL_NUM_THREADS=8\n./a",
        "export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}",
        "#SBATCH --exclusive\nexport OMP_NUM_THREADS=64",
        "#SBATCH -N 2 --ntasks-per-node=4 -c 2\nexport OMP_NUM_THREADS=2\ntime srun ./a",
        "#SBATCH -n 4\n/opt/mpi/bin/mpirun ./a",
        "#SBATCH -n 4\n$MPIRUN ./a",
        "#SBATCH -N 1 -n 2\n./a &\n./b &\nwait",
        "#SBATCH --ntasks-per-node=8\nparallel -j $SLURM_NTASKS ./one ::: *",
        "#SBATCH -N 1 -n 4 -c 4\nparallel -j $SLURM_NTASKS ./one -t $SLURM_CPUS_PER_TASK ::: *",
        '#SBATCH -n 16\nparallel -j $SLURM_NTASKS "srun -n1 --exact ./one" ::: *',
        "#SBATCH -N 2\nscontrol show hostnames > hosts\nparallel --slf hosts ./one ::: *",
        '#SBATCH -N 2\necho "$SLURM_JOB_NODELIST" > hosts\n./solver --hosts hosts',
        '#SBATCH -N 2\necho "srun ./a" | bash',
        '#SBATCH -N 2\necho "on $(srun hostname)"',
        "#SBATCH -N 2\necho \"it's #1\" && srun ./a; echo '\"'",
        "#SBATCH -N 2\nNP=$SLURM_NTASKS\n./solver --ranks $NP",
        "#SBATCH -N 2 --ntasks-per-node=1 -c 8\nexport OMP_NUM_THREADS=$SLURM_CPUS_ON_NODE\nsrun a",
        "#SBATCH -c 8\nexport OMP_NUM_THREADS=$(nproc)\nsrun ./a",
        "#SBATCH -N 1 -n 8\nexport OMP_NUM_THREADS=$SLURM_NTASKS\n./a",
        "#SBATCH -N 1 -n 8\nexport OMP_NUM_THREADS=$SLURM_NTASKS\nsrun -n 1 -c 8 ./a",
        "#SBATCH -N 1 -n 8\nmake -j $SLURM_CPUS_ON_NODE\nsrun ./a",
        "#SBATCH -n 8\nexport OMP_NUM_THREADS=$((SLURM_CPUS_ON_NODE / 8))\nsrun ./a",
        "#SBATCH -c 8\n./a -t $SLURM_ARRAY_TASK_ID -j $SLURM_JOB_ID",
        "#SBATCH -n 2 --mem-per-cpu=1G\nsrun -n1 --exact a &\nsrun -n1 --exact b &\nwait",
        "#SBATCH -n 2 --mem=0\nsrun -n1 --exact a &\nsrun -n1 --exact b &\nwait",
        "#SBATCH -n 2 --mem=8G\nsrun -n1 --mem=4G a &\nsrun -n1 --mem=$half b &\nwait",
        "#SBATCH -n 2 --mem=8G\nsrun --overlap watch &\nsrun ./a",
        "#SBATCH -n 2 --mem=8G\nsrun ./a &\nsrun --overlap watch",
        "#SBATCH -N 2 --mem=8G\nfor i in 1 2; do srun -N1 -n1 a & done; wait",
        "#SBATCH -n 2 --mem=8G\nfor i in 1 2; do\nsrun a &\nwait\ndone\nsrun b &\nwait",
        "shopt -s extglob\nrm !(keep)",
        'tail -n +4 "$0" | tar x\nexit 0\n)(\'',
        "#SBATCH -N 1-4\n./a",
        "#SBATCH -D logs -o out/%x-%j.log -e /dev/null --mail-type=END,FAIL --signal=B:USR1@60",
        "#SBATCH --gres=gpu:a100:2 -C 'a&b' --array=0-99:2%5 --tres-per-task=cpu=2",
        "sbatch <<'END'\n#!/bin/bash\n#SBATCH -c 2\nEND\nsbatch --wait next.sh",
        'echo "#!/bin/bash\n#SBATCH -c 2\n" > next.sh',
        'export PYTHONPATH="$PYTHONPATH:/mine"',
        "#SBATCH --export=NONE\nunset SLURM_EXPORT_ENV\nsrun ./a",
        "#SBATCH --export=NONE\nsrun --export=ALL ./a",
    ],
)
def test_a_correct_script_gets_no_word(text):
    Path("logs/out").mkdir(parents=True)
    assert check(text) == []


@pytest.mark.parametrize("name", CORRECT)
def test_a_script_as_people_write_it_gets_no_word(name):
    Path("logs", getpass.getuser(), "fit").mkdir(parents=True)
    problems = check_file(save(CORRECT[name]), ask_cluster=False)
    assert [problem for problem in problems if problem.id != "interpreter"] == []


def test_an_output_folder_is_left_to_a_slurm_that_makes_it(slurm, monkeypatch):
    assert len(client.release()) == 2
    for release, ids in (((22, 5), ["missing-folder"]), ((23, 2), [])):
        monkeypatch.setattr(client, "release", lambda release=release: release)
        assert [p.id for p in check("#SBATCH -o logs/%j.out", ask_cluster=True)] == ids


@pytest.mark.parametrize(
    ("setting", "directive", "beats"),
    [
        ("SBATCH_TIMELIMIT=5", "-t 60", True),
        ("SBATCH_PARTITION=wide", "-p real", True),
        ("SBATCH_MEM_PER_NODE=100", "--mem=200", True),
        ("SBATCH_MEM_PER_NODE=100", "--mem-per-cpu=200", False),
        ("SBATCH_NO_REQUEUE=1", "--requeue", True),
        ("SBATCH_NO_REQUEUE=0", "--requeue", False),
        ("SBATCH_MEM_PER_CPU=1024", "--mem-per-cpu=1G", False),
        ("SBATCH_CPUS_PER_TASK=2", "-c 1", False),
    ],
)
def test_a_variable_is_said_to_beat_the_script_when_it_does(
    slurm, monkeypatch, setting, directive, beats
):
    def as_slurm_takes_it():
        shown = slurm.call("scontrol", "show", "job", slurm.sbatch("--hold", "job"))
        return re.findall(r"\b(?:TimeLimit|Partition|MinMemory\w+|Requeue|NumCPUs)=\S+", shown)

    assert check(f"#SBATCH {directive}") == []
    alone = as_slurm_takes_it()
    monkeypatch.setenv(*setting.split("="))
    found = [(p.id, p.line, setting in p.message) for p in check(f"#SBATCH {directive}")]
    assert found == [("overruled", 2, True)] * beats
    assert (as_slurm_takes_it() != alone) == beats


def test_syntax_is_judged_by_the_systems_shell_and_nothing_is_run(monkeypatch):
    monkeypatch.setenv("BASH_ENV", str(write("start-up", "touch ran")))
    shell = save("#!/bin/sh\ntouch ran\n", "bash")
    (problem,) = check_file(save(f"#!{shell}\n$(touch ran)\nfi\n"), ask_cluster=False)
    assert (problem.id, problem.line) == ("shell-syntax", 3)
    assert not Path("ran").exists()


def test_bash_syntax_under_sh_is_an_error_only_where_sh_is_known():
    script = save("#!/bin/sh\nfiles=(a b)\n")
    is_bash = Path("/bin/sh").resolve().name == "bash"
    for ask_cluster, severity in ((True, "error"), (False, "warning")):
        found = [(p.severity, p.line) for p in check_file(script, ask_cluster=ask_cluster)]
        assert found == [(severity, 2)] * (not is_bash)


def test_zsh_judges_its_own_scripts():
    start = f"#!{need_program('zsh')}\nfor f (a b) print $f\n"
    assert check_file(save(start), ask_cluster=False) == []
    assert [p.line for p in check_file(save(start + "fi\n"), ask_cluster=False)] == [3]


def test_what_another_site_may_have_is_an_error_for_this_one(slurm):
    problems = check("#SBATCH --image=a\n#SBATCH -D /other/site", ask_cluster=True)
    assert [problem.severity for problem in problems] == ["error", "error"]


def test_text_and_json_and_the_exit_status():
    save("#!/bin/bash\r\n#SBATCH -n 2\r\n./a\r\n", "job")
    assert hpcprof("check", "job", status=1).stdout.splitlines()[::2] == [
        "job:1: error: The file has Windows line ends (CRLF), which sbatch refuses. [crlf]",
        "job:2: warning: The job requests 2 tasks, but has no srun or mpirun, "
        "so its commands run once, on one node. [no-launcher]",
        "job: 1 error, 1 warning",
    ]
    done = hpcprof("check", "-", "--format", "json", input="#!/bin/sh\n#SBATCH -n 2\n./a\n")
    (finding,) = json.loads(done.stdout)["findings"]
    assert list(finding) == ["id", "severity", "line", "message", "fix"]


def test_the_findings_go_to_a_file_but_never_over_the_script():
    script = save("#!/bin/sh\n#SBATCH -n 2\n./a\n", "job")
    assert hpcprof("check", "job", "-o", "found.json").stdout == ""
    assert json.loads(script.with_name("found.json").read_text())["findings"][0]["line"] == 2
    assert "also an input" in hpcprof("check", "job", "-o", "job", status=2).stderr
    assert script.read_text().startswith("#!/bin/sh")


@pytest.mark.parametrize(
    "directive",
    [
        "-c 9999",
        "-p nope",
        "--gres=gpu:1",
        "--array=0-1001",
        "-w n9",
        "-L none:1",
        "--mem=99T",
        "-p wide -c 9",
        "-p wide --mem-per-cpu=20G -c 4",
    ],
)
def test_the_cluster_judges_what_only_it_knows(slurm, directive):
    (problem,) = check(f"#SBATCH -J a\n#SBATCH {directive}", ask_cluster=True)
    assert (problem.id, problem.severity, problem.line) == ("refused", "error", 3)


def test_nodes_that_are_down_are_no_error_of_the_script(slurm):
    slurm.call("scontrol", "update", "node=n3", "state=drain", "reason=test")
    try:
        (problem,) = check("#SBATCH -p wide -N 2 -c 8 --mem=64G\nsrun a", ask_cluster=True)
    finally:
        slurm.call("scontrol", "update", "node=n3", "state=undrain")
    assert (problem.id, problem.severity) == ("refused", "warning")


def test_asking_the_cluster_submits_nothing(slurm):
    assert check("#SBATCH -p wide -c 8\nsleep 60", ask_cluster=True) == []
    assert slurm.call("squeue", "-h") == ""


def doctor(*args):
    checks = json.loads(hpcprof("doctor", "--format", "json", *args).stdout)["checks"]
    return {check["id"]: check for check in checks}


def test_doctor_on_a_working_cluster(slurm):
    checks = doctor("--python", sys.executable)
    assert "real*, wide" in checks["slurm"]["message"]
    assert {checks[name]["status"] for name in ("slurm", "accounting", "line_profiler")} == {"ok"}
    assert "problem" not in {check["status"] for check in checks.values()}
    assert not Path("hpcprof-results").exists()


def test_doctor_names_each_problem_and_its_fix():
    write(".config/hpcprof/config.yaml", "intervall: 2")
    checks = doctor("--python", "/no/python", "--results", write("file", "") / "runs")
    assert "Did you mean 'interval'?" in checks["config"]["message"]
    for name in ("slurm", "results", "python"):
        assert checks[name]["status"] == "problem" and checks[name]["fix"]


def test_doctor_on_a_laptop(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable))
    assert "`hpcprof run` works without it" in hpcprof("doctor").stdout

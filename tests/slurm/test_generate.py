"""Generated scripts, read by the parser and by shellcheck, and run by hand."""

import json
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcprof.record.settings import Recording
from hpcprof.slurm.check import check_file
from hpcprof.slurm.interpreter import choose_python
from hpcprof.slurm.quoting import bash_word, csh_word, sh_word
from hpcprof.slurm.render import render
from tests.slurm.helpers import (
    execute,
    generate,
    job,
    recorded_runs,
    refusal,
    request,
    save,
    without_hpcprof,
)
from tests.support import hpcprof, need_program, write

AWKWARD = [
    *("a b", "it's", '"q"', "$(touch ran)", "`touch ran`", "$HOME", "~/x", "*", "", "back\\"),
    *("one\n#SBATCH -c 9\n#PBS -N x", "dos\r\n", "\u201ccurly\u201d", "{{ 1 }}", "done", "!!"),
]
SHOW = "import json, os, sys\nprint(json.dumps([sys.argv[1:], dict(os.environ), sys.prefix]))\n"
MARKED = "@profile\ndef work():\n    return 7\nraise SystemExit(work())\n"


@pytest.fixture
def bare_python(tmp_path):
    """A Python that has nothing installed."""
    venv.create(tmp_path / "bare env", symlinks=True)
    return tmp_path / "bare env" / "bin" / "python"


def test_sbatch_spellings_and_the_end_of_options():
    line = "-c4 --mem 2G --part=wide -Ot 5 --exclusive --interval 2 a.py -c 9 --wait"
    argv = line.split()
    read = job(*argv)
    assert request(generate(*argv)) == {
        "job-name": "a.py",
        "cpus-per-task": "4",
        "mem": "2G",
        "partition": "wide",
        "overcommit": None,
        "time": "5",
        "exclusive": None,
    }
    assert (read.program, read.recording.interval) == (("a.py", "-c", "9", "--wait"), 2)


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        ("-c 2", "name a script or command"),
        ("-c 0 a.py", "1 or more"),
        ("-c", "--cpus-per-task has no value"),
        ("--mem=4GiB a.py", "Write --mem=4G."),
        ("-mem=4G a.py", "Write --mem=4G."),
        ("--mem=1G --mem-per-cpu=1G a.py", "cannot be used together"),
        ("--cpus=2 a.py", "--cpus-per-gpu or --cpus-per-task"),
        ("--profiller=none a.py", "Did you mean '--profiler'?"),
        ("--profile=kernprof a.py", "--profiler"),
        ("--venv=env a.py", "`venv:` in a --spec"),
        ("--wait a.py", "hpcprof submit --wait"),
        ("job.yaml", "Write --spec job.yaml"),
        ("job.sbatch", "only with --from job.sbatch"),
        ("--from gone.sbatch", "cannot read gone.sbatch"),
        ("--templates gone a.py", "templates folder gone"),
    ],
)
def test_a_mistaken_command_line(argv, words):
    write("job.sbatch", "#!/bin/sh\n#SBATCH -c 2\n")
    assert words in refusal(*argv.split())


def test_output_is_the_jobs_and_not_where_the_script_goes(capsys):
    assert request(generate("-o", "job.sbatch", "date"))["output"] == "job.sbatch"
    assert "will replace job.sbatch" in capsys.readouterr().err


def test_a_line_break_never_becomes_a_second_directive():
    assert "line break" in refusal("-J", "a\n#SBATCH -c 9", "a.py")


def test_text_stays_text():
    write("my $(show).py", SHOW)
    env = {f"V{n}": text for n, text in enumerate(AWKWARD)}
    name = "a \"b\" #c 'd' \\ $(e)"
    spec = {"name": name, "script": "my $(show).py", "args": AWKWARD, "env": env}
    text = generate("--spec", save(json.dumps(spec), "job.yaml"))
    assert request(text) == {"job-name": name}
    args, environ, _ = json.loads(execute(save(text)).stdout)
    assert args == AWKWARD
    assert env.items() <= environ.items()
    assert not Path("ran").exists()
    assert not [name for name in environ.keys() - os.environ.keys() if "THREADS" in name]
    assert len(recorded_runs()) == 1


@pytest.mark.parametrize(
    ("shell", "quote"), [("bash", bash_word), ("sh", sh_word), ("tcsh", csh_word)]
)
def test_a_quoted_word_reaches_the_program_as_it_was(shell, quote):
    program = need_program(shell)
    words = []

    @given(st.text("a '\"\\$`!#*~{}();&|<>=\té\u201c" + ("\n\r\x1b" if shell == "bash" else "")))
    def collect(word):
        words.append(word)

    collect()
    script = save(f"/usr/bin/printf '%s\\0' {' '.join(map(quote, words))}\n")
    printed = subprocess.check_output([program, "-f", script]).decode()
    assert printed.split("\0")[:-1] == words


def test_every_layout_is_clean_to_shellcheck_and_to_check():
    write("a.py", MARKED)
    full = {"modules": ["gcc/12"], "env": {"PYTHONPATH": "/x"}, "script": "a.py", "args": AWKWARD}
    save(json.dumps(full | {"conda": "my env", "setup": ["ulimit -s unlimited"]}), "conda.yaml")
    save(json.dumps(full | {"venv": "env", "args": ["x-${{SLURM_JOB_ID}}"]}), "venv.yaml")
    commands = ("a.py", "-n4 -c2 a.py", "-a 0-3 --spec conda.yaml", "-N2 -a 1,2 --spec venv.yaml")
    paths = [save(generate(*argv.split()), f"{n}.sbatch") for n, argv in enumerate(commands)]
    done = execute(need_program("shellcheck"), *paths)
    assert (done.returncode, done.stdout) == (0, "")
    assert [check_file(path, ask_cluster=False) for path in paths] == [[]] * 4
    assert "kernprof -l" in paths[0].read_text()


@pytest.mark.parametrize(
    ("argv", "last_line"),
    [
        ("-c 4 hostname", "exec hostname"),
        ("-n 4 hostname", "exec srun hostname"),
        ("-N 2 hostname", "exec srun hostname"),
        ("--ntasks-per-node=2 --export=NONE hostname", "exec srun --export=ALL hostname"),
        ("-n 4 mpirun hostname", "exec mpirun hostname"),
        ("-n 4 echo srun", "exec srun echo srun"),
        ("-n 4 bash steps.sh", "exec bash steps.sh"),
        ("A=1 hostname", "exec env A=1 hostname"),
        ("--wrap=date", "exec sh -c date"),
    ],
)
def test_several_tasks_get_one_launcher(argv, last_line):
    write("steps.sh", "srun hostname")
    assert generate(*argv.split()).splitlines()[-1] == last_line


def test_modules_venv_variables_and_setup_take_effect_in_order(bare_python):
    write("show.py", SHOW)
    write("bash_env", 'module() { export LOADED="${LOADED-}$2,"; export PYTHONPATH=/module; }')
    write(
        "job.yaml",
        """
        modules: gcc/12 openmpi
        venv: bare env
        env: {PYTHONPATH: /mine, THREADS: "${{SLURM_CPUS_PER_TASK}}"}
        setup: ['export SEEN="$LOADED$THREADS"']
        script: show.py
        args: ["in-${{SLURM_ARRAY_TASK_ID}}.txt"]
        """,
    )
    script = save(generate("--spec", "job.yaml"))
    variables = {"SLURM_CPUS_PER_TASK": "2", "SLURM_ARRAY_TASK_ID": "7"}
    done = execute(script, BASH_ENV=os.path.abspath("bash_env"), **variables)
    args, environ, prefix = json.loads(done.stdout)
    assert (args, environ["SEEN"]) == (["in-7.txt"], "gcc/12,openmpi,2")
    assert Path(prefix) == bare_python.parent.parent
    assert environ["PYTHONPATH"] == "/mine"
    write("show.py", "@profile\ndef marked(): pass\n" + SHOW)
    done = execute(script, BASH_ENV=os.path.abspath("bash_env"), **variables)
    probe, mine = json.loads(done.stdout)[1]["PYTHONPATH"].split(":")
    assert (Path(probe, "sitecustomize.py").is_file(), mine) == (True, "/mine")


def test_a_command_that_a_module_gives_as_a_function_runs():
    write("bash_env", 'module() { blast() { echo "from a container: $1"; }; }')
    script = save(generate("--spec", write("job.yaml", "modules: blast\ncommand: blast x")))
    assert execute(script, BASH_ENV=os.path.abspath("bash_env")).stdout == "from a container: x\n"


def test_with_chdir_a_script_is_found_there_and_then_here():
    here, there = write("a.py", ""), write("work/b.py", "")
    write("b.py", "")
    for name, path in (("a.py", here), ("b.py", there)):
        assert generate("-D", "work", name).endswith(f" {path}\n")


def test_a_missing_conda_is_pointed_out(monkeypatch):
    monkeypatch.setenv("CONDA_EXE", "/no/conda")
    (note,) = render(job("--spec", write("job.yaml", "conda: ml\ncommand: date"))).notes
    assert "conda is not on PATH" in note


def test_conda_is_activated_through_its_own_hook():
    conda = save("#!/bin/sh\necho 'conda() { export ACTIVE=\"$2\"; }'\n", "conda")
    write("job.yaml", "conda: my env\ncommand: printenv ACTIVE")
    assert execute(save(generate("--spec", "job.yaml")), CONDA_EXE=str(conda)).stdout == "my env\n"


def test_a_variable_that_stays_text_is_pointed_out():
    notes = render(job("-A", "$LAB", "echo", "$SCRATCH/in", "~/data")).notes
    assert "write ${{SCRATCH}}" in notes[0]
    assert "write ${{HOME}}" in notes[1]
    assert "$LAB: --account gets it as plain text" in notes[2]
    assert render(job("--wrap", "echo $SLURM_JOB_ID")).notes == []


def test_marked_code_runs_on_a_node_without_hpcprof():
    write("a.py", MARKED)
    done = execute(save(without_hpcprof(generate("a.py"))))
    assert done.returncode == 7
    assert done.stderr == "hpcprof: cannot start on this node, so the job runs without profiling\n"


def test_which_python_runs_a_script(bare_python, monkeypatch):
    monkeypatch.setenv("PATH", str(bare_python.parent))
    own, theirs = os.path.abspath(sys.executable), str(bare_python)
    assert choose_python(write("plain.py", "import json"), Recording()) == theirs
    assert choose_python(write("needs.py", "import psutil"), Recording()) == own
    assert choose_python(write("marked.py", MARKED), Recording()) == own
    (next(bare_python.parent.parent.glob("lib/*/site-packages")) / "only_there.py").touch()
    assert choose_python(write("both.py", f"import only_there\n{MARKED}"), Recording()) == theirs
    monkeypatch.setenv("VIRTUAL_ENV", str(bare_python.parent.parent))
    assert choose_python(Path("marked.py"), Recording()) == theirs


@pytest.mark.parametrize("profiler", ["auto", "pyinstrument"])
def test_a_missing_profiler_is_explained_and_the_script_is_still_written(bare_python, profiler):
    write("a.py", MARKED)
    done = hpcprof("generate", "--python", bare_python, "--profiler", profiler, "a.py")
    package = "line_profiler" if profiler == "auto" else profiler
    assert f"-m pip install {package}" in done.stderr
    assert done.stdout.startswith("#!/bin/bash\n")


def test_an_existing_scripts_python_is_examined_only_where_it_is_certain(bare_python, monkeypatch):
    monkeypatch.setenv("PATH", str(bare_python.parent))
    write("a.py", MARKED)
    (note,) = render(job("--from", save("#!/bin/sh\npython a.py\n"))).notes
    assert "has no line_profiler" in note
    assert render(job("--from", save("#!/bin/sh\nmodule load ml\npython a.py\n"))).notes == []


def test_a_site_extends_the_templates():
    write(
        "site/base.sbatch.j2",
        """
        {% extends "hpcprof/base.sbatch.j2" %}
        {% block setup %}
        echo "site: ${#BASH_VERSINFO[@]} {{ options['partition'] }}"
        {{ super() }}
        {% endblock %}
        """,
    )
    write(".config/hpcprof/config.yaml", "templates: ../../site")
    assert execute(save(generate("-p", "gpu", "echo", "job"))).stdout == "site: 6 gpu\njob\n"
    assert len(recorded_runs()) == 1


def test_the_variables_of_a_site_template_stay():
    """Sites keep templates of their own, so none of these may go or change its meaning."""
    expected = {
        "directives": ["#SBATCH --job-name=fit", "#SBATCH --ntasks=2"],
        "options": {"job-name": "fit", "ntasks": "2"},
        "modules": ["gcc/12"],
        "conda": None,
        "activate": "/opt/env/bin/activate",
        "env": {"MODE": '"a b"'},
        "setup": ["cd /data"],
        "launcher": "srun",
        "command": '/bin/fit "c d"',
        "own_python": None,
        "uses_srun": True,
        "can_exec": True,
        "may_change_pythonpath": True,
    }
    values = ", ".join(f'"{name}": {name}' for name in expected)
    write("site/tasks.sbatch.j2", "#!/bin/bash\n: {{ {" + values + "} | tojson }}")
    write(
        "job.yaml",
        "{ntasks: 2, modules: gcc/12, venv: /opt/env, env: {MODE: a b}, setup: cd /data,"
        " command: [/bin/fit, c d]}",
    )
    last_line = generate("--templates", "site", "--spec", "job.yaml").splitlines()[-1]
    assert json.loads(last_line.removeprefix(": ")) == expected


@pytest.mark.parametrize("name", ["single", "tasks", "array", "base"])
def test_the_names_and_blocks_of_the_site_templates_stay(name):
    blocks = ["directives", "modules", "environment", "setup", "launch", "command"]
    marks = [f"{{% block {b} %}}\n# site {b}\n{{{{ super() }}}}{{% endblock %}}" for b in blocks]
    text = "\r\n".join([f'{{% extends "hpcprof/{name}.sbatch.j2" %}}', *marks])
    write(f"site/{name}.sbatch.j2", "").write_bytes(text.encode("utf-8-sig"))
    options = {"tasks": ["-n2"], "array": ["--array=0-1"]}.get(name, [])
    script = generate("--templates", "site", *options, "hostname")
    assert re.findall(r"# site (\w+)", script) == blocks


@pytest.mark.parametrize(
    ("template", "words"),
    [("{% if %}", "single.sbatch.j2, line 1"), ("{{ nope }}", "'nope'"), ("date", "#!")],
)
def test_a_broken_site_template_is_named(template, words):
    write("site/single.sbatch.j2", template)
    assert words in refusal("--templates", "site", "hostname")


@pytest.mark.parametrize("folder", ["shims", "bin"])
def test_a_version_managers_shim_is_passed_by_but_a_sites_wrapper_is_not(folder, monkeypatch):
    wrapper = write(f"{folder}/python", f'#!/bin/sh\nexec {sys.executable} "$@"')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=":")
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    expected = sys.executable if folder == "shims" else str(wrapper)
    assert choose_python(write("plain.py", "import json"), Recording()) == expected

"""Advice fits the program that it is for, and a site can add its own."""

import itertools
import os
import pickle
import re
import shutil
import subprocess
from textwrap import dedent

import pytest

from hpcprof.analysis.code_model import Line
from hpcprof.analysis.remedies import Remedies, Remedy, Suspect
from hpcprof.analysis.remedies.table import built_in
from hpcprof.config import load_config
from hpcprof.errors import HpcprofError

CPUS = '"$SLURM_CPUS_PER_TASK"'
IN_PYTHON = "len(os.sched_getaffinity(0))"
PACKAGES = "/env/lib/python3.11/site-packages"
BUILT_IN = Remedies()


def suspect(text, command="python job.py", **known):
    """Lines marked `# on` are the path, from the top down; `# slow` is the culprit."""
    is_python = command.startswith("python")
    file, text = ("job.py" if is_python else "job.sh"), dedent(text).strip("\n")
    lines = text.split("\n")
    marked = [n for mark in ("# on", "# slow") for n, line in enumerate(lines) if mark in line]
    path = [
        Line(file, n + 1, f"f{n}", lines[n].strip(), None, 1.0, None, shell=not is_python)
        for n in marked or [len(lines) - 1]
    ]
    program = os.path.basename(command.split()[0])
    sources = {file: text}
    return Suspect(
        program, command, is_python, path, sources=sources, cpus=16, cpus_in_script=CPUS, **known
    )


@pytest.mark.parametrize(
    ("line", "command", "advice"),
    [
        ("samtools view a.bam | gzip -9 > a.gz", "gzip -9", f"pigz -p {CPUS}"),
        ("samtools view a.bam | gzip -9 > a.gz", "samtools view a.bam", f"samtools -@ {CPUS}"),
        ("samtools mpileup a.bam", "samtools mpileup a.bam", "several regions"),
        ("xz a", "xz a", f"xz -T{CPUS}"),
        ("bzip2 a", "bzip2 a", f"pbzip2 -p{CPUS}"),
        ("bzcat a.bz2", "bzcat a.bz2", f"lbzip2 -dc -n {CPUS}"),
        ("bunzip2 a.bz2", "bunzip2 a.bz2", f"lbzip2 -d -n {CPUS}"),
        ("xzcat a.xz", "xzcat a.xz", "if the file was compressed with threads"),
        ("blastn -subject r", "blastn -subject r", "makeblastdb"),
        ("salmon quant -i r", "salmon quant -i r", f"-p {CPUS}"),
        ("lmp -sf omp -in a", "lmp -sf omp -in a", f"Give LAMMPS -pk omp {CPUS}"),
        ("sort a", "sort a", f"--parallel={CPUS}"),
        ("bwa mem r a", "/opt/bwa mem r a", f"-t {CPUS}"),
        ("bwa index r", "bwa index r", "has no threads"),
        ("bowtie2 -x r", "bowtie2-align-s --wrapper basic-0 -x r", f"-p {CPUS}"),
        ("blastn -db r", "blastn -db r", f"-num_threads {CPUS}"),
        ("tar czf a.tgz a", "gzip", f"tar -cf - FOLDER | pigz -p {CPUS}"),
        ("tar cf - a | gzip > a.tgz", "gzip", "in place of gzip"),
        ("tar xzf a.tgz", "gzip -d", "Unpack several files"),
        ("cd src && make all", "cc1 a.c", f"make -j {CPUS}"),
        ("make -j all", "cc1 a.c", "Compile several files"),
        ("ls | xargs -n1 gzip", "gzip a", f"xargs -P {CPUS}"),
        ("awk -f a.awk b | xargs rm", "awk -f a.awk b", "awk has no threads"),
        ("./solve parallel", "./solve parallel", "threads of solve"),
        ("for f in *; do\n  sed -f s $f", "sed -f s a", "rounds of the loop at job.sh:1"),
        ("Rscript a.R", "/usr/lib/R/bin/exec/R --file=a.R", "mc.cores=16"),
        ("julia a.jl", "julia a.jl", f"-t {CPUS}"),
        ("snakemake --cores 16", "gzip -c a", "pigz -p {threads}"),
        ("snakemake --cores 2", "gzip -c a", "threads: 1"),
    ],
)
def test_a_tool_gets_its_own_switch(line, command, advice):
    remedy = BUILT_IN.more_cores(suspect(line, command))
    assert advice in remedy.text
    assert remedy.setting is None


@pytest.mark.parametrize(
    ("script", "command", "workers", "setting", "line"),
    [
        ("xz -T1 a", "xz -T1 a", 1, "-T1", None),
        ("xz -9T2 a", "xz -9T2 a", 2, "-9T2", None),
        ("sort --parallel=2 a", "sort --parallel=2 a", 2, "--parallel=2", None),
        ("T=4\nbwa mem -t $T r | samtools sort -@ 2", "bwa mem -t 4 r", 4, "T=4", 1),
        ("T=4\nbwa mem -t $T r | samtools sort -@ 2", "samtools sort -@ 2", 2, "-@ 2", None),
        ("minimap2 r \\\n  -t 3 \\\n  a", "minimap2 r -t 3 a", 3, "-t 3", 2),
        ("ls | xargs -P 4 -n1 gzip", "gzip a", 4, "-P 4", None),
        ("parallel -j4 ./solve ::: *", "./solve a", 4, "-j4", None),
        ("snakemake -j 4", "gzip -c a", 4, "-j 4", None),
        ("./solve --threads 4", "./solve --threads 4", 4, "--threads 4", None),
        ("./solve -p 9 -t 4", "./solve -p 9 -t 4", 4, "-t 4", None),
        ("./run.sh", "R -e mclapply(x,~+~f,~+~mc.cores=2)", 2, "mc.cores=2", None),
        ("with Pool(4) as p:\n    p.map(f, x)", "python a", 4, "Pool(4)", 1),
        ("N = 4\np = Pool(processes=N)\np.map(f, x)", "python a", 4, "N = 4", 1),
        ("a = Pool(2)\nb = Pool(4)\n# Pool(4)\nwork()", "python a", 4, "Pool(4)", 2),
        ("e = ProcessPoolExecutor(\n    max_workers=3,\n)\nf()", "python a", 3, "max_workers=3", 2),
        ("Parallel(n_jobs=args.n)(tasks)", "python a", 2, "n_jobs=args.n", None),
        ("p = Pool(cpu_count() // 2)\nf()", "python a", 8, "Pool(cpu_count() // 2)", 1),
    ],
)
def test_a_fixed_count_is_quoted_with_its_line(script, command, workers, setting, line):
    remedy = BUILT_IN.more_workers(suspect(script, command, workers=workers))
    assert (remedy.setting, remedy.line and remedy.line.line) == (setting, line)
    assert remedy.text.startswith(f"Raise {setting}")


def test_a_loaders_workers_are_raised_on_the_line_that_sets_them():
    script = """
        def __getitem__(self, i):
            return decode(i)  # slow
        batches = DataLoader(data, batch_size=8,
                             num_workers=int(sys.argv[1]))
        for x in batches:
            pass
        """
    remedy = BUILT_IN.more_workers(suspect(script))
    assert (remedy.setting, remedy.line.line) == ("num_workers=int(sys.argv[1])", 4)
    assert remedy.text.endswith(f"num_workers={IN_PYTHON}")


NUMBA = "import numba\n@numba.njit{}\ndef f(x):\n    for i in {}(9):\n        pass\nf(x)"


@pytest.mark.parametrize(
    ("script", "files", "advice", "line"),
    [
        (NUMBA.format("", "range"), ["[generated code]"], "parallel=True", 2),
        (NUMBA.format("(parallel=True)", "range"), [], "Change range to numba.prange", 2),
        (NUMBA.format("", "prange"), [], "without which prange", 2),
        ("import numba\nf(x)", ["[generated code]"], "use prange", None),
        ("solver.run()", ["/home/me/solver.so"], "compiled code", None),
        ("m = RandomForestRegressor(\n    90,\n)\nm.fit(x)", [], "n_jobs=-1", 1),
        ("o = Other(n_jobs=-1)\nm = RandomForestRegressor()\nm.fit(x)", [], "Pass n_jobs=-1", 2),
        ("m = SVC()\nm.fit(x)", [], "has no threads", 1),
        ("b = DataLoader(d)\nfor x in tqdm(b):", [], f"num_workers={IN_PYTHON}", 1),
        ("t.select(pl.col('a').map_elements(f))", [], "polars expressions", None),
        ("t.apply(f, axis=1)", [], "whole-column", None),
        ("a.merge(b)", [f"{PACKAGES}/pandas/core/reshape/merge.py"], "polars or DuckDB", None),
        ("minimize(f)", [f"{PACKAGES}/scipy/optimize/_minimize.py"], "threads of scipy", None),
        ("import torch", [], "cannot be parallel", None),
    ],
)
def test_libraries_and_compiled_loops_get_no_process_pool(script, files, advice, line):
    remedy = BUILT_IN.more_cores(suspect(script, library_files=files))
    assert advice in remedy.text
    assert "pool" not in remedy.text
    assert (remedy.line and remedy.line.line) == line


def test_a_loop_that_already_uses_a_pool_is_not_the_one_to_spread():
    script = """
        def prepare(rows):
            for row in rows:
                clean(row)  # slow
        for epoch in range(9):
            batch = prepare(rows)  # on
            pool.map(fit, batch)
        """
    assert "the loop at job.py:2 " in BUILT_IN.more_cores(suspect(script)).text


def test_plain_python_is_spread_at_the_loop_that_calls_it():
    script = """
        table = pd.read_csv(name)
        def f(row):
            return slow(table, row)  # slow
        for row in rows:
            f(row)  # on
        """
    known = {"library_files": ["libpython3.11.so.1.0"], "variables": {"OMP_NUM_THREADS": "1"}}
    remedy = BUILT_IN.more_cores(suspect(script, **known))
    assert remedy == Remedy("Spread the loop at job.py:4 over the cores with a process pool")


@pytest.mark.parametrize("method", [BUILT_IN.more_cores, BUILT_IN.more_workers])
@pytest.mark.parametrize(
    ("script", "command", "proposal"),
    [
        ("RandomForestRegressor(n_jobs=-1).fit(x)", "python a", "(Pass|Give|Raise).*n_jobs"),
        ("GridSearchCV(SVC(n_jobs=1), n_jobs=-1).fit(x)", "python a", "Pass|Raise"),
        (NUMBA.format("(parallel=True)", "prange"), "python a", "parallel=True|prange"),
        ("pd.read_csv(a, engine='pyarrow')", "python a", "pyarrow"),
        ("with Pool() as p:\n    p.map(f, x)", "python a", "process pool|Raise|Size"),
        (f"n = {IN_PYTHON}\np = Pool(n)\np.map(f, x)", "python a", "process pool|Raise|Size"),
        ("pigz a", "pigz a", "Use pigz"),
        ("xz -T0 a", "xz -T0 a", "Give|Raise"),
        (f"zstd -T{CPUS} a", "zstd -T16 a", "Give|Raise"),
        ("ls | xargs -P 0 gzip", "gzip a", "-P"),
        ("./solve --threads 16", "./solve --threads 16", "Turn on|Raise"),
    ],
)
def test_it_never_proposes_what_is_there(method, script, command, proposal):
    remedy = method(suspect(script, command))
    assert not re.search(proposal, remedy.text)
    assert remedy.setting is None


@pytest.mark.parametrize(
    ("script", "command", "proposal"),
    [
        ("pd.read_csv(a, chunksize=9)", "python a", "pyarrow"),
        ("salmon quantmerge", "salmon quantmerge", "-p"),
        ("plink --bfile a", "plink --bfile a", "--threads"),
        ("diamond blastp", "diamond blastp", "--threads"),
        ("lmp -in a", "lmp -in a", "OMP_NUM_THREADS"),
        ("lmp -sf omp -pk omp 1", "lmp -sf omp -pk omp 1", "OMP_NUM_THREADS"),
    ],
)
def test_it_never_proposes_what_the_tool_refuses_or_ignores(script, command, proposal):
    found = suspect(script, command, variables={"OMP_NUM_THREADS": "1"} if "lmp" in script else {})
    assert proposal not in BUILT_IN.more_cores(found).text


@pytest.mark.parametrize(
    ("option", "raised"), [("-ntomp 2", ["-ntomp", "OMP_NUM_THREADS"]), ("", ["OMP_NUM_THREADS"])]
)
def test_a_variable_that_must_equal_the_count_is_raised_with_it_once(option, raised):
    command = f"gmx mdrun {option}"
    variables = {"OMP_NUM_THREADS": "2"}
    found = suspect(f"export OMP_NUM_THREADS=2\n{command}", command, variables=variables, workers=2)
    assert (
        re.findall(rf"([\w-]+)[ =]{re.escape(CPUS)}", BUILT_IN.more_workers(found).text) == raised
    )


def test_setdtthreads_of_zero_is_every_core():
    found = suspect("./run.sh", "R -e setDTthreads(0)", library_files=["/R/libs/data_table.so"])
    assert BUILT_IN.more_cores(found).setting is None


def test_an_import_that_runs_the_users_own_loop_is_not_blamed():
    assert "process pool" in BUILT_IN.more_cores(suspect("import mine  # on\nf(x)  # slow")).text


def test_more_threads_are_no_help_to_a_program_that_uses_one_of_its_four():
    assert "despite -T4" in BUILT_IN.more_cores(suspect("xz -T4 a", "xz -T4 a")).text


def test_a_command_that_python_starts_gets_a_number():
    path = suspect("subprocess.run(['gzip', name])").path
    found = Suspect("gzip", "gzip a", False, path, cpus=16, cpus_in_script=CPUS)
    assert "pigz -p 16" in BUILT_IN.more_cores(found).text


@pytest.mark.parametrize(
    ("threads", "loaded", "advice", "setting"),
    [
        ("16", (), "-fopenmp.*no OpenMP runtime.*statically.*no threads", None),
        ("16", None, "Turn on the threads", None),
        ("16", ("libgomp",), "serial part", None),
        (
            "1",
            ("libgomp",),
            "at job.sh:1 to OMP_NUM_THREADS=..SLURM",
            "OMP_NUM_THREADS=1",
        ),
        ("1", (), "Turn on the threads", None),
    ],
)
def test_openmp(threads, loaded, advice, setting):
    script, variables = f"export OMP_NUM_THREADS={threads}\n./a", {"OMP_NUM_THREADS": threads}
    found = suspect(script, "./a", variables=variables, loaded_libraries=loaded)
    remedy = BUILT_IN.more_cores(found)
    assert re.search(advice, f"{remedy.text} {remedy.reason}")
    assert remedy.setting == setting


def test_the_variable_that_holds_a_library_is_named():
    blas = {"library_files": [f"{PACKAGES}/numpy.libs/libscipy_openblas64_.so"]}
    both = {"OMP_NUM_THREADS": "16", "OPENBLAS_NUM_THREADS": "1"}
    assert BUILT_IN.more_cores(suspect("f()", variables=both, **blas)).setting == (
        "OPENBLAS_NUM_THREADS=1"
    )
    inside = BUILT_IN.more_cores(suspect("os.environ['OMP_NUM_THREADS'] = '1'\nf()", **blas))
    assert (inside.setting, inside.line.line) == ("OMP_NUM_THREADS=1", 1)


@pytest.mark.parametrize(
    ("script", "advice", "absent"),
    [
        ("import dask\ndask.compute(*t)\nf()", 'scheduler="processes"', "n_workers"),
        ("from dask.distributed import Client\nClient()\nt.compute()", "n_workers=16", "scheduler"),
        ("Parallel(n_jobs=4, prefer='threads')(t)\nf()", "joblib uses processes", "Pool"),
        ("import dask\nwith ThreadPoolExecutor() as e:\n    f()", "ProcessPoolExecutor", "Dask"),
        (NUMBA.format("", "range"), "nogil=True", "Pool"),
        ("f()", "Use processes", "Dask"),
    ],
)
def test_past_the_gil(script, advice, absent):
    text = BUILT_IN.past_the_gil(suspect(script)).text
    assert advice in text
    assert absent not in text


def test_every_program_gets_one_sentence_and_python_advice_only_if_it_is_python():
    names = {name for entry in built_in().values() for name in entry.programs} | {"a{0}(", None}
    methods = (BUILT_IN.more_cores, BUILT_IN.more_workers, BUILT_IN.past_the_gil)
    for name, method in itertools.product(names, methods):
        text = method(Suspect(name, name, False, cpus=4, cpus_in_script="4")).text
        assert re.fullmatch(r"[A-Z][^\n]*[^.]", text)
        assert not re.search("process pool|Python|n_jobs|os\\.|the slow line", text), name


def test_start_up_is_known_for_interpreters_only():
    seconds = BUILT_IN.start_up_seconds
    for name in ("python3.12", "/usr/bin/Rscript", "R", "java", "julia", "node", "octave-cli"):
        assert seconds("perl") < seconds(name) < seconds("MATLAB")
    assert seconds("gzip") is seconds("Rsolver") is seconds(None) is None


@pytest.mark.parametrize(
    ("line", "switch", "rest"),
    [
        ("gzip", r"pigz -p \S+", "-c in"),
        ("xz", r"xz -T\S+", "-c in"),
        ("zstd", r"zstd -T\S+", "-c in"),
        ("sort", r"sort --parallel=\S+", "-S 1G in"),
        ("xargs", r"xargs -P \S+", "echo < in"),
        ("make", r"make -j \S+", "in"),
    ],
)
def test_the_switches_work(tmp_path, line, switch, rest):
    advised = re.search(switch, BUILT_IN.more_cores(suspect(line, line)).text)[0]
    if not shutil.which(advised.split()[0]):
        pytest.skip("the tool is not installed")
    (tmp_path / "in").write_text("a\n")
    script = f"SLURM_CPUS_PER_TASK=2; {advised} {rest}"
    assert subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True).returncode == 0


def configured(tmp_path, monkeypatch, site, user=""):
    for variable, text in (("HPCPROF_SITE_CONFIG", site), ("HPCPROF_CONFIG", user)):
        path = tmp_path / f"{variable}.yaml"
        path.write_text(f"remedies:\n  {text}\n")
        monkeypatch.setenv(variable, str(path))
    return Remedies(load_config().remedies)


def test_a_site_adds_entries_and_a_user_changes_them(tmp_path, monkeypatch):
    site = "flow: {count: --team}\n  xz:\n    fix: Load xz/5.6 for {program}."
    remedies = configured(tmp_path, monkeypatch, site, "flow: {start-up-seconds: 2}")
    remedies = pickle.loads(pickle.dumps(remedies))  # as a large array's readers get it
    assert f"--team {CPUS}" in remedies.more_cores(suspect("flow", "flow")).text
    assert remedies.start_up_seconds("flow") == 2
    assert remedies.more_cores(suspect("xz a", "xz a")).text == "Load xz/5.6 for xz"
    assert remedies.more_cores(suspect("xz -T1 a", "xz -T1 a")).setting == "-T1"
    assert BUILT_IN.start_up_seconds("flow") is None


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("- flow", "expected `key: value`"),
        ("flow: use more", "expected `key: value`"),
        ("flow: {fixx: a}", "Did you mean 'fix'"),
        ("flow: {programs: a}", "gives no advice"),
        ("flow: {count: threads}", "as an option"),
        ("flow: {line: 'a(', fix: a}", "not a regular expression"),
        ("flow: {fix: 'Use {cores}'}", "braces can hold only"),
        ("flow: {fix: 'Use {cpus.real} {'}", "braces can hold only"),
        ("flow: {past-the-gil: a}", "go together"),
        ("flow: {start-up-seconds: -1}", "above 0"),
        ("flow: {launcher: true, count: -j, passes: a}", "needs a `fix`"),
    ],
)
def test_a_bad_entry_gets_one_message_with_its_line(tmp_path, monkeypatch, entry, message):
    with pytest.raises(HpcprofError, match=f"SITE_CONFIG.yaml, line [12]: .*{message}"):
        configured(tmp_path, monkeypatch, entry)

# How each program and library is made to use more cores. docs/remedies.md explains the keys.
# Where several entries fit equally well the first wins, so the narrow ones come first.

# Programs that start others.
make:
  programs: make gmake
  launcher: true
  count: -j --jobs
  fix: Give make -j {cpus} at {where}, so that independent targets run at once
xargs:
  launcher: true
  count: -P --max-procs
  every-core: 0
  fix: Give xargs -P {cpus} at {where}, with -n or -I to share out its input
  then: Give xargs at {where} at least {number} commands to run, with fewer arguments each (-n)
parallel:
  launcher: true
  count: -j -P --jobs --max-procs
  every-core: 0
  fix: Give parallel at {where} at least {number} inputs of similar size, and -j {cpus}
  then: Give parallel at {where} at least {number} inputs of similar size
snakemake:
  launcher: true
  count: --cores -c --jobs -j
  passes: "{threads}"
  fix: >
    and set its Snakemake rule's threads to match: up to {number} for a threaded command,
    and threads: 1 for a serial one
nextflow:
  launcher: true
  passes: ${task.cpus}
  fix: >
    and set its Nextflow process's cpus to match: up to {number} for a threaded command,
    and cpus 1 for a serial one

# Compression and text.
unpack:
  programs: gzip pigz gunzip unpigz zcat zstd unzstd zstdcat lz4
  command: '^\S*(gunzip|unpigz|zcat|unzstd|zstdcat)\b| (-[a-z]*d[a-z]*|--decompress)( |$)'
  fix: Unpack several files at once, since {program} cannot spread one file over the cores
bzcat: {fix: 'Use lbzip2 -dc -n {cpus} in place of bzcat'}
bunzip2:
  programs: bzip2 bunzip2
  command: '^\S*bunzip2\b| (-[a-z]*d[a-z]*|--decompress)( |$)'
  fix: Use lbzip2 -d -n {cpus} in place of {program}
unxz:
  programs: xz unxz xzcat
  command: '^\S*(unxz|xzcat)\b| (-[a-z]*d[a-z]*|--decompress)( |$)'
  count: -T --threads
  every-core: 0
  fix: Unpack several files at once, or give {program} -T{cpus} if the file was compressed with threads
tar-gzip:
  programs: gzip
  command: &bare '^\S+$'
  line: &tar '\A(?![\s\S]*\|\s*(gzip|bzip2|xz|zstd)\b)[\s\S]*\btar\s'
  fix: Let pigz compress the archive at {where} (tar -cf - FOLDER | pigz -p {cpus} > FILE)
tar-bzip2:
  programs: bzip2
  command: *bare
  line: *tar
  fix: Let pbzip2 compress the archive at {where} (tar -cf - FOLDER | pbzip2 -c -p{cpus} > FILE)
tar-xz:
  programs: xz zstd
  command: *bare
  line: *tar
  fix: Give {program} threads at {where} (tar -cf - FOLDER | {program} -T{cpus} > FILE)
gzip: {fix: 'Use pigz -p {cpus} in place of gzip'}
pigz:
  count: -p --processes
  fix: Feed pigz faster or compress several files at once, since it takes every core by default
bzip2: {fix: 'Use pbzip2 -p{cpus} in place of bzip2'}
pbzip2:
  count: -p
  fix: &by-default Split its input among several runs at once, since {program} already uses what threads it can
lbzip2: {count: -n, fix: *by-default}
xz:
  count: -T --threads
  every-core: 0
  fix: Give xz -T{cpus}
zstd:
  count: -T --threads
  every-core: 0
  fix: Give zstd -T{cpus}
bgzip: {count: -@ --threads}
sort-merge:
  programs: sort
  command: ' (-[a-zA-Z]*m[a-zA-Z]*|--merge)( |$)'
  fix: Merge several groups of files at once, since sort merges on one core
sort:
  count: --parallel
  variables: OMP_NUM_THREADS
  fix: Give sort --parallel={cpus} and a large buffer, such as -S 1G
without-threads:
  programs: >
    awk gawk mawk nawk sed grep egrep fgrep cut tr uniq wc paste join comm cat jq bc dc base64 seq
    shuf md5sum sha*sum b2sum cksum zip unzip rsync cp find bedtools vcftools seqtk tar
  fix: Split its input among several runs at once, since {program} has no threads
  in-a-loop: Run several rounds of {loop} at once, since {program} has no threads
shell:
  programs: bash sh dash zsh ksh tcsh csh slurm_script
  fix: Move the shell's own work at {where} into one awk program, or split it among several runs at once
compilers:
  programs: cc1 cc1plus f951 gcc g++ gfortran clang clang++ clang-[0-9]* as
  fix: Compile several files at once, or build the program before the job

# Bioinformatics.
samtools:
  command: ^\S*samtools (view|sort|index|merge|markdup|fixmate|collate|fastq|bam2fq|fasta|stats|flagstat|calmd|depth)\b
  count: -@ --threads
  fix: Give samtools -@ {cpus} after its subcommand
bcftools:
  programs: bcftools samtools
  fix: Run {program} on several regions or files at once, since this step computes on one core
aligners:
  programs: bwa bwa-mem2* minimap2 kallisto
  command: '^\S*(minimap2|bwa\S* (mem|aln|bwasw)|kallisto (quant|bus))\b'
  count: -t --threads
bwa:
  fix: Run this step of bwa once and keep its result, or run several at once, since it has no threads
bowtie2-build: {programs: bowtie2-build*, count: --threads}
bowtie2:
  programs: bowtie2 bowtie2-align* bowtie bowtie-align* hisat2 hisat2-align*
  count: -p --threads
salmon:
  command: '^\S*salmon (index|quant|alevin)\b'
  count: -p --threads
  every-core: 0
STAR: {programs: STAR STAR-* STARlong*, count: --runThreadN}
blast-subject:
  programs: &blast blastn blastp blastx tblastn tblastx psiblast rpsblast
  command: ' -subject[ =]'
  fix: Index the subject with makeblastdb, and give {program} -db and -num_threads {cpus}, since -subject runs on one core
blast: {programs: *blast, count: -num_threads}
diamond: {count: --threads -p, fix: *by-default}
hmmer: {programs: hmmsearch hmmscan phmmer jackhmmer nhmmer, count: --cpu}
fastp: {count: --thread -w}
cutadapt: {count: --cores -j, every-core: 0}
featureCounts: {count: -T}
plink:
  programs: plink plink2
  count: --threads
  fix: Run {program} on several chromosomes or files at once, since it already uses what threads this step has
iqtree: {programs: iqtree2 iqtree3, count: -T -nt, every-core: AUTO}

# Simulation and media.
gromacs:
  programs: gmx gmx_*
  command: ' mdrun\b'
  count: -ntomp -nt
  every-core: 0
  variables: OMP_NUM_THREADS
  bound-to: OMP_NUM_THREADS
  fix: Give mdrun -ntomp {cpus}, and -ntmpi 1 unless it was built with MPI
gromacs-tools:
  programs: gmx gmx_*
  fix: Run this GROMACS tool on several inputs at once, or in a job of its own
lammps-openmp:
  # OMP_NUM_THREADS counts only with threaded styles, and -pk omp N overrides it.
  programs: lmp lmp_*
  command: '\A(?!.* -(pk|package) omp [1-9]).* -(sf|suffix) omp\b'
  variables: OMP_NUM_THREADS
  fix: Give LAMMPS -pk omp {cpus}
lammps:
  programs: lmp lmp_*
  already: -sf omp|-suffix omp
  fix: Run LAMMPS with an MPI task for each core, or with -sf omp -pk omp {cpus} if it has the OPENMP package
  then: Run LAMMPS with an MPI task for each core, or check that -pk omp is given {number} threads
ffmpeg:
  count: -threads
  every-core: 0
  fix: Convert several files or segments at once, since ffmpeg already uses what threads its codec has

# Python: lines that no more cores can help.
import:
  programs: python
  line: '\A\s*(import|from) '
  fix: Do more work in each job, since the import at {where} cannot be parallel

# Python: compiled loops.
numba-parallel:
  made-by: '@.*jit\(.*parallel\s*=\s*True[\s\S]*\bprange\(|@.*vectorize\(.*target\s*=\s*.parallel'
  count: &numba-count set_num_threads(
  variables: NUMBA_NUM_THREADS
  bound-to: NUMBA_NUM_THREADS
  then: Move the serial work of the numba function at {where} into its parallel loop
numba-range:
  made-by: '@.*jit\(.*parallel\s*=\s*True'
  fix: Change range to numba.prange in the outer loop of the function at {where}
numba-prange:
  made-by: '@.*jit\b[\s\S]*\bprange\('
  fix: Add parallel=True to the decorator at {where}, without which prange is only range
numba:
  source: &numba '^ *(import|from) numba'
  made-by: '@(numba\.|nb\.)?n?jit\b'
  fix: Add parallel=True to the numba decorator at {where}, and use numba.prange for the outer loop
  threads: '(?P<setting>@(numba\.|nb\.)?n?jit\b)(?!.*nogil\s*=\s*True)'
  past-the-gil: Add nogil=True to the numba decorator at {where}, so that its threads run side by side
numba-ufunc:
  source: *numba
  made-by: '@(numba\.|nb\.)?(gu)?vectorize\b'
  fix: Give the numba decorator at {where} target="parallel", with a signature
numba-elsewhere-parallel:
  programs: python
  source: '\bjit\(.*parallel\s*=\s*True|\bnjit\(.*parallel\s*=\s*True'
  libraries: &generated generated?code
  count: *numba-count
  variables: NUMBA_NUM_THREADS
  bound-to: NUMBA_NUM_THREADS
  then: Find the compiled loop that {where} spends its time in, and make that one parallel too
numba-elsewhere:
  programs: python
  source: *numba
  libraries: *generated
  fix: Compile the function that {where} calls with numba's parallel=True, and use prange for its outer loop

# Python: pools, and libraries that have their own.
dataloader:
  line: '\bin (\w+\()*[\w.]*loader\b'
  made-by: '\bDataLoader\('
  count: num_workers=
  fix: Set num_workers={cpus} on the DataLoader at {where}
  then: Move the work at {where} into the Dataset's __getitem__, which the loader's workers run
xgboost:
  line: '\b(xgb|xgboost|lgb|lightgbm)\.(train|cv)\('
  made-by: '\b(XGB|LGBM)\w+\('
  libraries: xgboost lightgbm
  count: n_jobs= nthread= num_threads=
  every-core: -1 0
  variables: OMP_NUM_THREADS
  then: Fit several models at once, since the one at {where} already uses what threads it can
scikit-learn:
  made-by: \b(cross_val\w+|\w+SearchCV|RandomForest\w+|ExtraTrees\w+|Bagging\w+|IsolationForest|KNeighbors\w+|NearestNeighbors|DBSCAN|OneVs\w+|MultiOutput\w+|RFECV|permutation_importance|(learning|validation)_curve|pairwise_distances)\(
  libraries: sklearn/ensemble/_forest sklearn/model_selection/
  count: n_jobs=
  every-core: -1
  fix: Pass n_jobs=-1 to scikit-learn at {where}
gradient-boosting:
  made-by: '\bGradientBoosting(Classifier|Regressor)\('
  libraries: sklearn/ensemble/_gb
  fix: Use scikit-learn's HistGradientBoosting models at {where}, which have threads
scikit-learn-serial:
  made-by: '\b((Linear|Nu)?SV[CR]|DecisionTree\w+|AdaBoost\w+|AgglomerativeClustering)\('
  libraries: sklearn/svm/
  fix: Fit several models at once, since the one at {where} has no threads
joblib:
  made-by: '\bParallel\('
  count: n_jobs= Parallel(
  every-core: -1
  fix: Pass n_jobs=-1 to Parallel at {where}
  then: &feed Give the pool at {where} at least {number} tasks at once, and move the serial work into them
  threads: '(?P<setting>(prefer|backend|require)\s*=\s*.(threads|threading|sharedmem).|(?<=parallel_backend\().threading.)'
  past-the-gil: Remove the choice of threads at {where}, so that joblib uses processes
dask-distributed:
  source: '^ *(import|from) (dask\.)?distributed\b|^ *from dask import .*distributed'
  made-by: &cluster '\bLocalCluster\(|\bClient\((?=\s*(\)|\w+=))'
  count: n_workers=
  then: &chunks Split the data into at least {number} chunks or partitions, so that Dask has a task for each core
  threads: *cluster
  past-the-gil: Give Dask processes at {where}, with n_workers={number}, threads_per_worker=1 and processes=True
dask-synchronous:
  programs: python
  source: 'scheduler\s*=\s*.(sync|synchronous|single-threaded)\b'
  line: &compute '\.(compute|persist)\('
  libraries: /dask/
  fix: Take Dask off its synchronous scheduler, with scheduler="threads" or scheduler="processes"
dask:
  source: '\A(?![\s\S]*\bClient\()[\s\S]*^ *(import|from) dask'
  line: *compute
  libraries: /dask/
  count: num_workers=
  then: *chunks
  threads: '(?P<setting>scheduler\s*=\s*.thread\w+.)|\bcompute\((?!.*scheduler)'
  past-the-gil: Pass scheduler="processes" to Dask at {where}, since its default scheduler uses threads
executor:
  made-by: '\b(Process|Thread)PoolExecutor\('
  count: max_workers= ProcessPoolExecutor( ThreadPoolExecutor(
  then: *feed
  threads: '(?P<setting>ThreadPoolExecutor)\('
  past-the-gil: Use processes instead of threads (ProcessPoolExecutor in place of ThreadPoolExecutor at {where})
pool:
  made-by: '\b(Thread)?Pool\('
  count: processes= Pool( ThreadPool(
  then: *feed
  threads: '(?P<setting>\bThreadPool(?=\()|multiprocessing\.dummy)'
  past-the-gil: Use processes instead of threads (multiprocessing.Pool at {where})
thread:
  threads: '(?P<setting>\b(threading\.)?Thread)\('
  past-the-gil: Use processes instead of threads (multiprocessing.Process or ProcessPoolExecutor at {where})
scipy-workers:
  programs: python
  line: '\b(differential_evolution|optimize\.brute|quad_vec)\('
  count: workers=
  every-core: -1
  fix: Pass workers={cpus} to SciPy at {where}

# Python: tables.
polars-callback:
  programs: python
  line: '\.map_(elements|rows|groups)\('
  fix: Rewrite the Python function at {where} as polars expressions, which use every core
pandas-rows:
  programs: python
  line: '\.apply\([\s\S]*axis\s*=\s*(1|.columns)|\.iter(rows|tuples)\(|\.applymap\('
  fix: Rewrite {where} with whole-column operations, which are far faster than a call for each row
pandas-apply:
  programs: python
  source: &pandas '^ *(import|from) pandas'
  line: '(?<!pool)\.(progress_)?apply\('
  fix: Rewrite {where} with pandas' own column or group operations, which are far faster than apply
polars:
  programs: python
  line: '\b(pl|polars)\.(read|scan)_\w+\('
  libraries: polars
  variables: POLARS_MAX_THREADS
  then: Give polars more to do in each query at {where}, with lazy frames and pl.collect_all
read-csv:
  programs: python
  line: '\.read_csv\('
  # The pyarrow engine refuses these keywords.
  already: 'pyarrow|\b(chunksize|iterator|nrows|skipfooter|comment|converters|thousands|quoting|dialect|lineterminator|skipinitialspace|dayfirst|float_precision|memory_map|low_memory|na_filter)\s*='
  fix: Read with engine="pyarrow" at {where}, or keep the data as Parquet
  then: Keep the data that {where} reads as Parquet
to-csv:
  programs: python
  line: '\.to_csv\('
  fix: Write Parquet instead of CSV at {where}

# Numerical libraries.
torch:
  programs: python
  line: '\.backward\(|\btorch\.(matmul|mm|bmm|einsum|linalg\.\w+)\('
  libraries: libtorch_cpu /torch/nn/ /torch/autograd/
  count: set_num_threads(
  variables: MKL_NUM_THREADS OMP_NUM_THREADS
  fix: Give PyTorch larger batches at {where}, with torch.set_num_threads({cpus})
  then: Give PyTorch larger batches at {where}, since it runs small operations on one core
reference-blas:
  libraries: /libRblas. /blas/libblas.
  fix: Run {program} with a threaded BLAS, such as OpenBLAS or MKL, in place of the reference one
mkl:
  libraries: /libmkl
  count: threadpool_limits( limits=
  variables: MKL_NUM_THREADS OMP_NUM_THREADS
  then: &matrices Work on larger matrices or on several problems at once, since BLAS runs small ones on one core
blas:
  libraries: openblas /libblis
  count: threadpool_limits( limits=
  variables: OPENBLAS_NUM_THREADS BLIS_NUM_THREADS OMP_NUM_THREADS
  then: *matrices
linear-algebra:
  programs: python
  line: '\blinalg\.(solve|inv|pinv|svd|eig\w*|qr|cholesky|lstsq)\(|\b(np|numpy)\.(dot|matmul)\(|[\w)\]] @ \w'
  count: threadpool_limits( limits=
  variables: OPENBLAS_NUM_THREADS MKL_NUM_THREADS OMP_NUM_THREADS
  then: *matrices
pandas:
  programs: python
  libraries: /pandas/
  fix: Do the step at {where} in polars or DuckDB, which use every core, since pandas uses one
  in-a-loop: Run several rounds of {loop} at once, or replace it with one operation on the whole table
numpy:
  programs: python
  libraries: /_multiarray_umath
  fix: Work on slices of the arrays at {where} in several threads, since NumPy runs this operation on one core
  in-a-loop: Run several rounds of {loop} at once, since NumPy runs this operation on one core
fit:
  programs: python
  line: '\.fit(_\w+)?\('
  count: n_jobs=
  every-core: -1
  fix: Give the model at {where} more cores (n_jobs=-1, if it takes that)

# Interpreters and virtual machines.
python: {programs: python python2* python3* pypy* ipython*, start-up-seconds: 0.03}
data-table:
  programs: &r R Rscript
  libraries: datatable. data_table.
  count: setDTthreads(
  every-core: 0
  variables: OMP_THREAD_LIMIT OMP_NUM_THREADS
  bound-to: OMP_THREAD_LIMIT
  fix: Call data.table::setDTthreads({number}), and keep R functions out of grouped queries
R:
  programs: *r
  count: mc.cores= makeCluster( makeForkCluster( registerDoParallel( registerDoMC( cores= workers=
  already: mclapply
  fix: Spread R's loop over the cores with parallel::mclapply and mc.cores={number}
  then: Give R's workers at least {number} tasks at once, and move the serial work into them
  start-up-seconds: 0.2
julia:
  count: --threads -t
  variables: JULIA_NUM_THREADS
  fix: Start julia with -t {cpus}, and put Threads.@threads before its outer loop
  then: Put Julia's serial loop under Threads.@threads, since its threads are on but idle
  start-up-seconds: 0.25
haplotype-caller:
  programs: java
  command: ' (HaplotypeCaller|Mutect2)\b'
  fix: Split the genome into intervals (-L) and run several at once, since GATK gains little from threads
java:
  fix: Turn on the Java program's threads if it has any, or split its input among several runs at once
  start-up-seconds: 0.1
node:
  programs: node nodejs
  fix: Use node's worker_threads, or split its input among several runs at once
  start-up-seconds: 0.04
perl:
  programs: perl perl5*
  fix: &one-core Split its input among several runs at once, since {program} runs on one core
  in-a-loop: Run several rounds of {loop} at once, since {program} runs on one core
  start-up-seconds: 0.005
ruby: {programs: ruby ruby2* ruby3*, start-up-seconds: 0.06, fix: *one-core}
matlab-one-thread:
  programs: matlab MATLAB
  command: -singleCompThread
  fix: Remove -singleCompThread, and use parfor for MATLAB's loops, with a parpool worker for each physical core
matlab:
  programs: matlab MATLAB
  count: parpool( maxNumCompThreads(
  fix: Use parfor (Parallel Computing Toolbox) for MATLAB's outer loop, with a parpool worker for each physical core
  start-up-seconds: 8
octave:
  programs: octave octave-*
  fix: Use parcellfun from Octave's parallel package, or split its input among several runs at once
  start-up-seconds: 0.3

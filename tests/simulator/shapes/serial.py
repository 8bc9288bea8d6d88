"""One thread does the work, for all of the job or for part of it."""

from hpcprof.record import wait_files as waits
from tests.simulator import acts
from tests.simulator.acts import Act, asleep, compiled
from tests.simulator.job import Job, in_step, until_done
from tests.simulator.shapes.catalogue import shape
from tests.simulator.shapes.programs import ALL_CPUS, fit

ALIGNING = compiled("/usr/bin/minimap2", "ksw_extd2_sse41")


@shape("serial")
def serial(cores, nodes):
    job = Job(cores, nodes)
    program, source = job.python(
        "walk.py",
        """
        import os


        def simulate(seed):
            position = 0.0
            for step in range(10**7):
                position += drift(position, seed, step)
            return position


        results = [simulate(seed) for seed in read_seeds(PART)]
        write_table(results)
        """,
    )
    walking = Act(lines=source.at("results = ", "drift"))
    job.run(until_done(program.main.does({walking: 295})))
    job.run(until_done(program.main.does({Act(lines=source.at("write_table")): 4})))
    return job.blaming(walking.lines)


@shape("serial-phase")
def serial_then_pool(cores, nodes):
    job = Job(cores, nodes)
    program = fit(job)
    job.run(program.load(180), program.map(120))
    return job.blaming(program.loading.lines)


@shape("serial-phase")
def serial_then_pool_that_others_slow(cores, nodes):
    job = Job(cores, nodes)
    program = fit(job)
    job.run(program.load(120), program.map(120)._replace(neighbours=5))
    return job.blaming(program.loading.lines)


@shape("serial-phase")
def serial_and_pool_in_quick_turns(cores, nodes):
    job = Job(cores, nodes)
    parent, source = job.python(
        "evolve.py",
        f"""
        import os
        from multiprocessing import Pool


        def fitness(genome):
            return sum(evaluate(gene) for gene in genome)


        population = first_generation(PART)
        with Pool({ALL_CPUS}) as pool:
            for generation in range(600):
                scores = pool.map(fitness, population)
                population = breed(population, scores)
        """,
    )
    pool, breeding = job.pool(parent, cores), Act(lines=source.at("breed"))
    scoring = until_done(
        pool.main.does({Act(lines=source.at("evaluate")): 0.19}),
        parent.main.waits(acts.IN_POOL_MAP.at(source.at("pool.map"))),
    )
    job.run(scoring, until_done(parent.main.does({breeding: 0.3})), rounds=600)
    return job.blaming(breeding.lines)


@shape("serial-phase")
def serial_line_between_threaded_commands(cores, nodes):
    job = Job(cores, nodes)
    shell, script = job.script(
        """
        minimap2 -t "$SLURM_CPUS_PER_TASK" -a ref.fa reads.$part.fq -o reads.$part.sam
        gzip -9 -k reads.$part.sam
        samtools sort -@ "$SLURM_CPUS_PER_TASK" -o sorted.$part.bam reads.$part.sam
        """
    )

    def run(command, act, threads, seconds):
        program = job.child(shell, command, line=script.at(command.split()[0])[0])
        team = program.threads(threads) if threads else program.main
        loads = [program.main.waits(acts.PARKED)] * bool(threads)
        job.run(until_done(team.does({act: seconds}), *loads))

    run(f"minimap2 -t {cores} -a ref.fa reads.{{rank}}.fq", ALIGNING, cores, 70)
    run("gzip -9 -k reads.{rank}.sam", compiled("/usr/bin/gzip", "longest_match"), 0, 180)
    sorting = compiled("/usr/bin/samtools", "bam1_cmp_core")
    run(f"samtools sort -@ {cores} -o sorted.{{rank}}.bam", sorting, cores, 50)
    return job.blaming(script.at("gzip"))


@shape("serial", "serial-phase")
def pipe_stage_starves_threads(cores, nodes):
    job = Job(cores, nodes)
    shell, script = job.script(
        'minimap2 -t "$SLURM_CPUS_PER_TASK" -a ref.fa reads.$part.fq | gzip -9 > out.$part.gz\n'
    )
    [line] = script.at("minimap2")
    aligner = job.child(shell, f"minimap2 -t {cores} -a ref.fa reads.{{rank}}.fq", line=line)
    workers, gzip = aligner.threads(cores), job.child(shell, "gzip -9", line=line)
    writing = compiled("/usr/bin/minimap2", "mm_write_sam3", kernel=0.3, write_bytes=1e9)
    for_room = asleep(waits.PIPE_WRITE, peer="gzip", switches=100.0)
    compressing = compiled("/usr/bin/gzip", "longest_match", read_bytes=1e7, write_bytes=3e6)
    job.run(
        in_step(
            # The workers are held up as much as the writer, since its queue is full.
            workers.does({ALIGNING: 60 / cores}, then=asleep(waits.LOCK, switches=10.0)),
            aligner.main.does({writing: 3}, then=for_room),
            gzip.main.does({compressing: 300}, then=asleep(waits.PIPE_READ, peer="minimap2")),
        )
    )
    return job.blaming([line])


@shape("serial", "serial-phase")
def parent_feeds_pool_slowly(cores, nodes):
    job = Job(cores, nodes)
    parent, source = job.python(
        "count.py",
        f"""
        import os
        from multiprocessing import Pool


        def count(document):
            return len(set(document.words))


        with Pool({ALL_CPUS}) as pool, open("corpus/" + PART) as corpus:
            pending = []
            for text in corpus:
                document = tokenize(text)
                pending.append(pool.apply_async(count, (document,)))
            print(sum(each.get() for each in pending))
        """,
    )
    pool, tokenizing = job.pool(parent, cores), Act(lines=source.at("tokenize"), read_bytes=1e6)
    submitting = Act(
        lines=source.at("apply_async"),
        library=acts.library("multiprocessing/pool.py:453 Pool.apply_async"),
    )
    counting = Act(lines=source.at("len(set"), switches=100.0)
    job.run(
        in_step(
            parent.main.does({tokenizing: 294, submitting: 6}),
            pool.main.does({counting: 60 / cores}),
        )
    )
    return job.blaming(tokenizing.lines)


@shape("serial")
def result_awaited_in_the_loop(cores, nodes):
    job = Job(cores, nodes)
    parent, source = job.python(
        "render.py",
        f"""
        import os
        from concurrent.futures import ProcessPoolExecutor


        def render(scene):
            return [trace(ray, scene) for ray in scene.rays]


        frames = []
        with ProcessPoolExecutor({ALL_CPUS}) as executor:
            for scene in read_scenes(PART):
                future = executor.submit(render, scene)
                frames.append(future.result())
        """,
    )
    pool = job.pool(parent, cores, executor=True)
    tracing = Act(lines=source.at("trace("), exclusive=True, switches=5.0)
    awaiting = acts.FOR_FUTURE.at(source.at(".result()"))
    job.run(in_step(pool.main.does({tracing: 300 / cores}), parent.main.waits(awaiting)))
    return job.blaming(awaiting.lines)


@shape("gil-bound")
def gil_bound(cores, nodes):
    job = Job(cores, nodes)
    program, source = job.python(
        "match.py",
        f"""
        import os
        from concurrent.futures import ThreadPoolExecutor


        def closest(name):
            return min(edit_distance(name, other) for other in KNOWN)


        with ThreadPoolExecutor({ALL_CPUS}) as executor:
            distances = list(executor.map(closest, read_names(PART)))
        """,
    )
    threads = program.threads(cores, acts.IDLE_THREAD, python=True)
    work, mapping = source.at("edit_distance"), source.at("executor.map")
    job.run(
        in_step(
            threads.does({Act(lines=work, exclusive=True): 300 / cores}, acts.FOR_GIL.at(work)),
            program.main.waits(acts.IN_THREADS_MAP.at(mapping)),
        )
    )
    return job.blaming(work, mapping)

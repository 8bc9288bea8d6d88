"""cProfile and pyinstrument: the part of each that runs inside the job's Python."""

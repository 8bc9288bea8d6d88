"""cProfile, pyinstrument and py-spy: the part of each that runs inside the job's Python."""

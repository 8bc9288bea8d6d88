"""cProfile and pyinstrument: the part of each that runs inside the job's Python.

A module here has its profiler's name, and a subclass of FunctionProfiler called ``Profiler``.
"""

"""Samples the instruction that each running thread is at, to tell work from waiting on the CPU."""

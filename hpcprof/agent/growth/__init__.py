"""Which line took the job's memory, from resident pages alone. docs/memory.md has the method."""

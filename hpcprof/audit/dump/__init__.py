"""Reads what sacct printed, however it was saved.

bytes (stream) -> sections with one layout each (reader) -> columns of cells (delimited, fixed,
json_jobs) -> job_records. Each stage works on a whole column at once where the input is as sacct
writes it, and hands only the odd line or cell to slower, more forgiving code.
"""

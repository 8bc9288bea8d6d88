"""The run folder's paths and fields, and the profilers, stated once for writer and reader.

Every job's start imports some of this, so it uses only the standard library's lightest modules.
"""

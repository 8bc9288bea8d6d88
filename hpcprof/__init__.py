"""Did my Slurm job use the cores it requested? If not, which line is to blame?"""

__version__ = "0.1.0"

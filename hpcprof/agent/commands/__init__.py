"""Which programs a job ran, from which line, and what each one used."""

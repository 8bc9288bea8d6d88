"""What can be told from outside about each workflow tool: its steps, and whose code runs."""

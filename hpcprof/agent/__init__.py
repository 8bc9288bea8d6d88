"""What runs beside the job, one a node. Standard library and psutil only."""

"""What the agent would write of a node's history: one module for each of its files."""

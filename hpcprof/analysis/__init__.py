"""Pure functions of a Run: usage, lines, findings and advice."""

"""What the writer and the reader of a run folder share. The standard library only."""

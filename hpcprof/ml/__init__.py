"""What a model should cost. Modules import their framework, so import them only when needed."""

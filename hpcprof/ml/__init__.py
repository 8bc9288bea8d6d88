"""What a model should cost. Frameworks are imported only when called."""

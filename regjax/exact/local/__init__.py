"""Local optima, for a model or a loss that has no exact solver."""

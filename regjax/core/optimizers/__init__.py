"""Builds an optimizer from its config, and holds regjax's own optimizers."""

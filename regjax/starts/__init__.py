"""Finds where a nonlinear fit should begin, from the scales of its own data."""

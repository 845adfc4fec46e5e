"""Least squares for a linear model, with or without a penalty."""

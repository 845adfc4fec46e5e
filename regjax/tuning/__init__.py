"""Tunes and ranks optimizers, and picks the best run of a sweep."""

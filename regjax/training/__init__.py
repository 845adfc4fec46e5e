"""Runs the loop over many lanes until each stops. It needs no reference."""

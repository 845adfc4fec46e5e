"""Turns a problem into a cheaper one with the same loss and gradient. It needs no reference."""

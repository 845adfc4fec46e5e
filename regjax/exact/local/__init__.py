"""Finds and confirms local optima, for groups and for any problem that has no exact solver.

`polish` takes a stack of fits to their optima and confirms them. Groups and bootstrap draws call it
directly. A single fit is a stack of one, which `minimum` first brings near from a distant start.
"""

"""Finds starting values for a nonlinear fit, from the scales of its own data.

The method is a multistart search. `search.py` runs it for one fit, and `groups.py` for many.
`sample.py` chooses the rows to read, `units.py` and `linear.py` analyse the model, `draws.py` makes
random guesses, `descent.py` takes them downhill, and `explore.py` repeats that around the best.
Last, `convention.py` chooses among parameters that give the same curve.
"""

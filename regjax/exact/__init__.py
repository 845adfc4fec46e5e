"""The reference that judges every run.

The global reference, for a linear model under a built-in loss, shares no model, loss or derivative
with training. The local reference has solvers of its own, but it is handed the same model as
training, any loss of the user's own, and JAX's derivatives of them. Finite differences check those.
"""

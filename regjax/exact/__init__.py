"""The reference that judges every run.

The reference for an analytic problem shares no model, loss or derivative with training. The local
reference has solvers of its own, but it is handed the same model as training, any loss that has no
`Slope`, and JAX's derivatives of them. Finite differences check those.
"""

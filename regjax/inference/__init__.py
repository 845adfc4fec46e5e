"""How uncertain a fit is, and what follows from it.

`uncertainty` has the classical and HC3 standard errors, `serial` the Newey-West ones, and `policy`
chooses between them. `bootstrap` resamples. `propagation` carries the errors over to predictions,
`derive` to functions of the coefficients, and `invert` to the x of a measured y. `misfit` looks in
the residuals for signs of a poor model.
"""

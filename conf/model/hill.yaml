# Dose and response: the four-parameter logistic curve
_target_: regjax.models.families.NamedCurve
curve: bottom + (top - bottom)/(1 + (ec50/x)^n)

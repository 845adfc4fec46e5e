# Growth to the limit L, half done at x0
_target_: regjax.models.families.NamedCurve
curve: L/(1 + exp(-k*(x - x0)))

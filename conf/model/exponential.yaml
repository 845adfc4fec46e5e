# Decay towards c at the rate k, or growth if k is negative
_target_: regjax.models.families.NamedCurve
curve: a*exp(-k*x) + c

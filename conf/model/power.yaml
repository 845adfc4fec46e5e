# A power law
_target_: regjax.models.families.NamedCurve
curve: a*x^b

# A wave about c, whose period is 2 pi / omega
_target_: regjax.models.families.NamedCurve
curve: a*sin(omega*x + phi) + c

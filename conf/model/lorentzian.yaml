# A peak of height a above c, with the half width gamma
_target_: regjax.models.families.NamedCurve
curve: a/(1 + ((x - x0)/gamma)^2) + c

# A peak of height a above c, with the standard deviation sigma
_target_: regjax.models.families.NamedCurve
curve: a*exp(-((x - mu)/sigma)^2/2) + c

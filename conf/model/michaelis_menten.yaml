# A rate that saturates at Vmax, and is half of that at Km
_target_: regjax.models.families.NamedCurve
curve: Vmax*x/(Km + x)

# An intercept and the powers of each x
_target_: regjax.models.families.Polynomial
degree: 3
interactions: false

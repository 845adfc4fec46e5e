# y = b1 x1 + b2 x2 + ..., with no intercept
_target_: regjax.models.families.through_origin

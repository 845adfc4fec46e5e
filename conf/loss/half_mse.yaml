# 1/2 mean r^2
_target_: regjax.core.losses.squared.make_half_mse

# q r above the fit and (q - 1) r below it, for r = y - prediction
_target_: regjax.core.losses.pinball.make_quantile
q: 0.5

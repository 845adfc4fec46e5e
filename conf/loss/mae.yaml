# mean |r|
_target_: regjax.core.losses.absolute.make_mae

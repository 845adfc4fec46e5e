# 1/2 r^2 up to |r| = delta (in the units of y), then delta (|r| - delta/2)
_target_: regjax.core.losses.huber_loss.make_huber
delta: 1.0

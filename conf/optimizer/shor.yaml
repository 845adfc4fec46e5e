# Shor's r-algorithm, which learns to step along the kinks of a loss such as MAE
_target_: regjax.core.optimizers.shor.shor
shrinks_steps: true
dilation: 3.0
growth: 1.5

# Damped Gauss-Newton steps (Levenberg-Marquardt), for a model that is not linear in its parameters
_target_: regjax.core.optimizers.lm.lm
shrinks_steps: true

# The same rate at every step
_target_: regjax.core.schedules.constant

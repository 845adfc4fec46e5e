# The rate halves every half_life steps, whatever the budget
_target_: regjax.core.schedules.halving
half_life: 100.0

# Cycles of 500, 1,000, 2,000... steps, in each of which the rate falls by 14 decades
_target_: regjax.core.schedules.restarts

# A steady decay, from lr down to lr * end at the last step
_target_: regjax.core.schedules.exponential
end: 1.0e-10

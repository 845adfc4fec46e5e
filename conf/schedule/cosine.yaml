# Half a cosine wave, from lr down to 0 at the last step
_target_: optax.cosine_decay_schedule

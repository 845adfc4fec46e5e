# Your own smooth JAX function of (prediction, y), named as module.function
_target_: regjax.core.losses.own_loss
function: null

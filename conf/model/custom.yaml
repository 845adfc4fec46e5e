# Your own JAX function of (params, x), named as module.function
_target_: regjax.models.families.OwnFunction
function: null

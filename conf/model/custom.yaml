# Your own JAX function of (params, x), named as module.function
function: null

# Your own smooth JAX function of (prediction, y), named as module.function
function: null

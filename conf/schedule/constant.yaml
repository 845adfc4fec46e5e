# The same rate at every step

"""Pure JAX: losses, optimizers, schedules and the training loop."""

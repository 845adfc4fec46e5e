"""The training loop, and what it runs: losses, penalties, optimizers and schedules."""

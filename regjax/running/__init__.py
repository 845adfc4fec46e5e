"""From settings to finished runs: plans, batches, threads and resuming."""

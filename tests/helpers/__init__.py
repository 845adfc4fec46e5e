"""What several test files share. The scripts in experiments/benchmarks use its trials too."""

"""Rank optimizers on one budget."""

from regjax.cli.main import main

if __name__ == "__main__":
    main("compare")

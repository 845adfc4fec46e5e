"""Predict from a saved run."""

from regjax.cli.main import main

if __name__ == "__main__":
    main("predict")

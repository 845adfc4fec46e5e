"""Train a model, or with -m a grid of them."""

from regjax.cli.main import main

if __name__ == "__main__":
    main("train")

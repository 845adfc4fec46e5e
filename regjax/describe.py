"""Describe the numeric columns of a table."""

from regjax.cli.main import main

if __name__ == "__main__":
    main("describe")

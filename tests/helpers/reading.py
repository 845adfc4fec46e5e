"""Reads a file as a fit would, without training."""

from pathlib import Path

from regjax.config.settings import source
from regjax.data.dataset import make_dataset
from regjax.data.load import load_table


def read(content, name="a.csv", **options):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    reading = source({f"data.{key}": value for key, value in ({"path": name} | options).items()})
    return make_dataset(load_table(reading), reading)

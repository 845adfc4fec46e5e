"""What the files in conf/data/ build: columns, by their names."""

import numpy as np

from regjax.arrays import PerRow


def synthetic(rows: int, noise: float, seed: int) -> dict[str, PerRow]:
    """y = 1 - 2x + 0.5x² + 0.8x³ + Gaussian noise, for x drawn evenly from -3 to 3."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, rows)
    cubic = 1 + x * (-2 + x * (0.5 + 0.8 * x))
    return {"x": x, "y": cubic + noise * rng.standard_normal(rows)}


def house() -> dict[str, list[int]]:
    """Five homes: size in square feet, and price."""
    return {
        "size": [1000, 1500, 2000, 1200, 1300],
        "price": [50000, 80000, 120000, 55000, 65000],
    }

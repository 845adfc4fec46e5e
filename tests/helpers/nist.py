"""NIST's Statistical Reference Datasets (https://www.itl.nist.gov/div898/strd/) and models."""

import re
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

LINEAR = {
    "Norris": {},
    "Pontius": {"model": "poly", "degree": 2},
    "NoInt1": {"model": "origin"},
    "NoInt2": {"model": "origin"},
    "Filip": {"model": "poly", "degree": 10},
    "Longley": {},
    **{f"Wampler{i}": {"model": "poly", "degree": 5} for i in range(1, 6)},
}


def nonlinear_models(xp=jnp):
    """Each problem's model, on JAX or on NumPy."""
    exp, pi = xp.exp, np.pi

    def gauss(b, x):
        return b[0] * exp(-b[1] * x) + sum(
            b[i] * exp(-((x - b[i + 1]) ** 2) / b[i + 2] ** 2) for i in (2, 5)
        )

    def cubics(b, x):
        return (b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3) / (
            1 + b[4] * x + b[5] * x**2 + b[6] * x**3
        )

    def enso(b, x):
        waves = [(12, b[1], b[2]), (b[3], b[4], b[5]), (b[6], b[7], b[8])]
        return b[0] + sum(
            c * xp.cos(2 * pi * x / t) + s * xp.sin(2 * pi * x / t) for t, c, s in waves
        )

    return {
        "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
        **dict.fromkeys(["BoxBOD", "Misra1a"], lambda b, x: b[0] * (1 - exp(-b[1] * x))),
        **dict.fromkeys(["Chwirut1", "Chwirut2"], lambda b, x: exp(-b[0] * x) / (b[1] + b[2] * x)),
        "DanWood": lambda b, x: b[0] * x ** b[1],
        "ENSO": enso,
        "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
        **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], gauss),
        **dict.fromkeys(["Hahn1", "Thurber"], cubics),
        "Kirby2": lambda b, x: (b[0] + b[1] * x + b[2] * x**2) / (1 + b[3] * x + b[4] * x**2),
        **dict.fromkeys(
            ["Lanczos1", "Lanczos2", "Lanczos3"],
            lambda b, x: sum(b[i] * exp(-b[i + 1] * x) for i in (0, 2, 4)),
        ),
        "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
        "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
        "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
        "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
        "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
        "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
        "Nelson": lambda b, x: b[0] - b[1] * x[:, 0] * exp(-b[2] * x[:, 1]),
        "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
        "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
        "Roszman1": lambda b, x: b[0] - b[1] * x - xp.arctan(b[2] / (x - b[3])) / pi,
    }


class Problem(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    starts: np.ndarray
    certified: np.ndarray
    stderr: np.ndarray


def read(path):
    lines = Path(path).read_text().splitlines()
    rows = [re.match(r"\s*(?:B\d+|b\d+ =)((?:\s+[-\d.E+]+){2,4})\s*$", line) for line in lines[:60]]
    table, data = np.array([row[1].split() for row in rows if row], float), np.loadtxt(lines[60:])
    y = np.log(data[:, 0]) if Path(path).stem == "Nelson" else data[:, 0]
    return Problem(data[:, 1:].squeeze(), y, table[:, :-2].T, table[:, -2], table[:, -1])


def digits(found, certified):
    """The correct digits of the worst entry, from 0 to 15.

    Where the certified value is 0, absolute ones.
    """
    error = np.nan_to_num(
        np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified)), nan=1.0
    )
    return max(0.0, -float(np.log10(max(error.max(), 1e-15))))

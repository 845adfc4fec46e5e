"""Seeded data from the named curves, for trials of the search for a start.

The best known fit is SciPy's, from the parameters that made the data.
"""

import re

import numpy as np
from scipy.optimize import least_squares

import regjax
from regjax.config.groups import choose
from regjax.models.formula import parse

ROW_COUNTS = (25, 32, 100)  # the first two are padded alike
SAME_LOSS = 1e-6
DECADES = 25  # by which `units` rescales, either way

# Each family's curve, and its parameters. Those are drawn from: a signed height `a`, a level `c`,
# the first x `o`, the span of x `s`, and `u(low, high)`, which is uniform.
TUNED = {
    "exponential": (
        lambda p, x, xp: p[0] * xp.exp(-p[1] * x) + p[2],
        lambda a, c, o, s, u: [a * np.exp((k := u(1, 8) * np.sign(u(-1, 3)) / s) * o), k, c],
    ),
    "power": (
        lambda p, x, xp: p[0] * x ** p[1],
        lambda a, c, o, s, u: [a / (o + s) ** (b := u(-2, 3)), b],
    ),
    "logistic": (
        lambda p, x, xp: p[0] / (1 + xp.exp(-p[1] * (x - p[2]))),
        lambda a, c, o, s, u: [a, u(6, 40) / s, o + s * u(0.2, 0.8)],
    ),
    "hill": (
        lambda p, x, xp: p[0] + (p[1] - p[0]) / (1 + (p[2] / x) ** p[3]),
        lambda a, c, o, s, u: [c, c + a, s * 10 ** u(-2.3, -0.7), u(0.6, 4)],
    ),
    "michaelis_menten": (
        lambda p, x, xp: p[0] * x / (p[1] + x),
        lambda a, c, o, s, u: [a, s * 10 ** u(-2, 0)],
    ),
    "gaussian": (
        lambda p, x, xp: p[0] * xp.exp(-((x - p[1]) ** 2) / (2 * p[2] ** 2)) + p[3],
        lambda a, c, o, s, u: [a, o + s * u(0.1, 0.9), s * u(0.03, 0.25), c],
    ),
    "lorentzian": (
        lambda p, x, xp: p[0] / (1 + ((x - p[1]) / p[2]) ** 2) + p[3],
        lambda a, c, o, s, u: [a, o + s * u(0.1, 0.9), s * u(0.03, 0.25), c],
    ),
    "sine": (
        lambda p, x, xp: p[0] * xp.sin(p[1] * x + p[2]) + p[3],
        lambda a, c, o, s, u: [a, u(4, 60) / s, u(-3, 3), c],
    ),
}
# How many decades of spans x may be shifted by. The other families have a meaning for x = 0.
SHIFTS = {"exponential": 1.3, "sine": 3, "logistic": 4, "gaussian": 4, "lorentzian": 4}
SHIFTS |= {"gompertz": 4, "sloped_step": 4, "two_peaks": 4}


def draw(name, curve, parameters, rng, decades=6, row_counts=ROW_COUNTS):
    count, span, height = rng.choice(row_counts), *10 ** rng.uniform(-decades, decades, 2)
    places = np.linspace(0, 1, count) if rng.random() < 0.5 else np.sort(rng.random(count))
    first = 0.0
    if name == "hill":
        places = 1000 ** (places - 1)
    elif name not in SHIFTS:
        places = 0.01 + places
    elif rng.random() < 0.7:
        first = rng.choice([-1, 1]) * span * 10 ** rng.uniform(-1, SHIFTS[name])
    level = height * rng.choice([-1, 0, 1]) * 10 ** rng.uniform(-1, 4)
    truth = np.array(parameters(height * rng.choice([-1, 1]), level, first, span, rng.uniform))
    x = first + span * places
    clean = curve(truth, x, np)
    return x, clean + np.ptp(clean) * 10 ** rng.uniform(-3, -1.2) * rng.normal(size=count), truth


def best_known(curve, x, y, truth):
    sizes = np.where(truth == 0, y.std(), np.abs(truth))

    def residuals(move):
        return (curve(truth + sizes * move, x, np) - y) / y.std()

    return 2 * least_squares(residuals, 0 * truth, method="lm").cost * y.var() / len(y)


def with_constants(name, rng):
    """A named curve's formula, in which a constant multiplies or divides each parameter."""
    formula = parse(dict(choose("model", name).settings)["curve"], "model.curve")
    written = {
        each: f"({each}{rng.choice(['*', '/'])}{10 ** rng.uniform(-DECADES, DECADES):.3e})"
        for each in formula.names
        if each != "x"
    }
    return re.sub(r"\w+", lambda word: written.get(word[0], word[0]), formula.text)


def trial_in_units(name, options, seed):
    """A whole fit of rescaled data, and its loss over the best known in the original units."""
    (curve, parameters), rng = TUNED[name], np.random.default_rng(seed)
    x, y, truth = draw(name, curve, parameters, rng, decades=0, row_counts=ROW_COUNTS[:2])
    of_x, of_y = 10 ** rng.uniform(-DECADES, DECADES, 2)
    fit = regjax.fit(of_x * x, of_y * y, **options)
    loss = np.mean((fit.predict(of_x * x) / of_y - y) ** 2)
    return fit, loss / best_known(curve, x, y, truth)

"""Seeded trials that follow a failed run's advice and see whether it then converges."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

import regjax
from regjax.config.groups import shipped

LOSSES = ["mse", "mse", "half_mse", "mae", "huber", "quantile"]
DOSE_KINDS = ["unresolved step", "missing plateau"]
NEAR_THE_LEAST = 1.05  # times the least loss


def draw(seed, with_init, optimizers):
    rng = np.random.default_rng([seed, 12])
    rows, degree = rng.choice([20, 120]), rng.integers(1, 4)
    t = rng.uniform(0, 1, rows) ** rng.choice([1, 3])
    x = (t + rng.choice([0, 0, 100])) * 10.0 ** rng.integers(-2, 4)
    noise = rng.standard_t(rng.choice([2, 30]), rows) * 10 ** rng.uniform(-3, 0)
    y = (np.sin(rng.uniform(1, 6) * t) + noise + rng.choice([0, 50])) * 10.0 ** rng.integers(-2, 5)
    options = {
        "model": "poly",
        "degree": degree,
        "loss": rng.choice(LOSSES),
        "optimizer": rng.choice(optimizers),
        "scaling": rng.choice(["whiten", "standard", "none"]),
        "schedule": rng.choice(["auto", "auto", "constant", "cosine"]),
        "lr": 10 ** rng.uniform(-6, 2),
        "steps": rng.choice([10, 300, 3000]),
    }
    if options["loss"] == "quantile":
        options["q"] = rng.choice([0.05, 0.3, 0.9])
    if rng.random() < 0.15:
        options["batch_size"] = 8
    if with_init:
        options["init"] = rng.choice([0, 1, 1, 100]) * rng.normal(size=degree + 1)
    return (
        x,
        y,
        {
            key: value.item() if isinstance(value, np.generic) else value
            for key, value in options.items()
        },
    )


def trial(seed, with_init, optimizers=None):
    """None if the run converged unaided, and otherwise whether it did on the advice."""
    x, y, options = draw(seed, with_init, optimizers or shipped("optimizer"))
    fit = regjax.fit(x, y, **options)
    return (
        None
        if fit.status == "converged"
        else regjax.fit(x, y, **options | fit.remedy).status == "converged"
    )


def draw_doses(seed):
    """The kind of data, and the doses and responses of a dilution series with replicates."""
    rng, kind = np.random.default_rng([seed, 13]), DOSE_KINDS[seed % 2]
    count, dilution = rng.integers(6, 11), np.log(rng.choice([2, 10**0.5, 10]))
    logs = np.log(10.0) * rng.integers(-9, 1) + dilution * np.arange(count)
    if kind == "unresolved step":  # nearly all of the rise lies between two doses
        middle, slope = rng.uniform(logs[0], logs[-1]), rng.uniform(6, 20) / dilution
    else:  # half of the rise, or more, lies beyond the highest dose or below the lowest
        slope = rng.uniform(0.7, 2.5)
        beyond = rng.uniform(0, 2) / slope
        middle = logs[-1] + beyond if rng.random() < 0.7 else logs[0] - beyond
    logs = np.repeat(logs, rng.integers(1, 4))
    share = expit(rng.choice([-1, 1]) * slope * (logs - middle))
    noise = rng.uniform(0.005, 0.05) * rng.standard_normal(len(logs))
    response = (rng.choice([0, 0.1, 1]) + share + noise) * 10.0 ** rng.integers(-1, 5)
    return kind, np.exp(logs), response


def least_hill_loss(dose, response):
    """The least mean squared error of any Hill curve, without regjax.

    The two plateaus are linear parameters, so they are solved for. The midpoint and the slope
    are searched on a grid that reaches steps and power laws, and the best points are refined.
    """
    logs, centred = np.log(dose), response - response.mean()

    def loss(middle, log_slope):
        z = np.exp(np.clip(log_slope, -9, 9))[..., None] * (logs - middle[..., None])
        share = expit(np.where(z.mean(axis=-1, keepdims=True) > 0, -z, z))  # the precise tail
        share /= share.max(axis=-1, keepdims=True) + 1e-300
        share -= share.mean(axis=-1, keepdims=True)
        explained = (share @ centred) ** 2 / (np.sum(share**2, axis=-1) + 1e-300)
        return (centred @ centred - explained) / len(logs)

    span = np.ptp(logs)
    middles = np.linspace(logs.min() - span, logs.max() + span, 1500)
    log_slopes = np.linspace(-5, 5, 21)
    on_grid = loss(*np.meshgrid(middles, log_slopes))
    starts = zip(middles[on_grid.argmin(axis=1)], log_slopes)
    return (
        min(
            minimize(
                lambda at: loss(*at) / response.var(), start, method="Nelder-Mead", tol=1e-7
            ).fun
            for start in starts
        )
        * response.var()
    )


class Followed(NamedTuple):
    """What came of following a failed run's advice."""

    has_remedy: bool
    converges: bool
    beside_least: float  # its loss, over the least of any Hill curve
    beside_failed: float  # and over the failed run's

    @property
    def is_cured(self):
        return self.converges and self.beside_least <= NEAR_THE_LEAST


def dose_trial(seed):
    """None if the run converged unaided."""
    _, dose, response = draw_doses(seed)
    fit = regjax.fit(dose, response, model="hill")
    if fit.status == "converged":
        return None
    again = regjax.fit(dose, response, model="hill", **fit.remedy) if fit.remedy else fit
    least = least_hill_loss(dose, response)
    converges = again.status == "converged"
    return Followed(bool(fit.remedy), converges, again.loss / least, again.loss / fit.loss)

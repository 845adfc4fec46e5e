"""Makes the seeded starts from which every trial of a comparison is run."""

from typing import NamedTuple

import numpy as np

from regjax.config.options import Init
from regjax.config.settings import Settings
from regjax.numerics.arrays import Params
from regjax.prepare.prepared import Prepared
from regjax.tuning.candidates import rounded

# The starts multiply the rate by these in turn, so any three in a row expose a rate that works only
# by luck.
FACTORS = (1.0, 1.05, 0.95)
_MOST_MOVED = 0.05  # the largest share by which a start moves a parameter of a nonlinear model
# Rounding may move a start by this share of its distance from the optimum.
_MOST_ROUNDED_AWAY = 0.01


class Start(NamedTuple):
    """One start, as an `init` option that repeats it and as the parameters that training steps."""

    init: Init
    params: Params
    factor: float  # multiplies the learning rate
    seed: int  # the seed of its mini-batches

    def rate(self, lr: float) -> float:
        return lr if self.factor == 1 else rounded(lr * self.factor, 4)

    def applied_to(self, trial: Settings) -> Settings:
        return trial._replace(lr=self.rate(trial.lr), init=self.init, seed=self.seed)


def _equally_far(prepared: Prepared, own: Params, exact: Params, draw: Params) -> Params:
    """Make coefficients whose fit is as far from the exact fit as that of `own` is.

    `draw` gives the direction. The coefficients are rounded to as few digits as keep the place.
    """
    coordinates = prepared.coordinates
    assert coordinates
    to_fit = coordinates.factor.r @ coordinates.mix
    optimum = coordinates.params(exact)
    distance = np.linalg.norm(to_fit @ (own - optimum))
    params = optimum + np.linalg.solve(to_fit, distance * draw / np.linalg.norm(draw))
    coefficients = coordinates.coefficients(params)
    for digits in range(3, 17):
        short = np.array([rounded(value, digits) for value in coefficients])
        moved = np.linalg.norm(to_fit @ (coordinates.params(short) - params))
        if moved <= _MOST_ROUNDED_AWAY * distance:
            return short
    return coefficients


def make_starts(run: Settings, prepared: Prepared, exact: Params, count: int) -> list[Start]:
    """Make `count` starts, the first of which is the run's own.

    For a linear model the others are as far from the optimum, whose coefficients are `exact`, in
    random directions. For any other model they lie near the first.
    """
    model = prepared.problem.model
    own = prepared.start(model.start(run.init))
    starts = [Start(run.init, own, 1.0, run.seed)]
    draws = np.random.default_rng([run.seed, 3]).standard_normal((count - 1, len(own)))
    # The seed also splits the rows, and all starts must train on the same ones.
    shuffles = run.shuffles and not run.test_size
    for index, draw in enumerate(draws, 1):
        factor = FACTORS[index % len(FACTORS)]
        if prepared.coordinates:
            coefficients = _equally_far(prepared, own, exact, draw)
            init: Init = tuple(coefficients.tolist())
            params = prepared.coordinates.params(coefficients)
        else:  # a far start may lead to another optimum
            moved = own * (1 + _MOST_MOVED * np.tanh(draw))
            params = np.array([rounded(value, 12) for value in moved])
            params = np.clip(params, *model.bounds) if model.bounds else params
            init = model.as_init(params)
        starts.append(Start(init, params, factor, run.seed + index * shuffles))
    return starts

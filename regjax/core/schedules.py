"""Schedules: the share of the learning rate that each step uses."""

import numpy as np


def share(name: str, step: np.ndarray, steps: int, end: float) -> np.ndarray:
    done = step / max(steps, 1)
    if name == "cosine":
        return np.cos(np.pi / 2 * done) ** 2
    if name == "exponential":
        return end**done
    if name == "restarts":
        # A subgradient does not shrink near the optimum, so the rate must: by 14 decades in each cycle, with most
        # steps in the first three, where the travelling is done. The cycles (500, 1,000, 2,000... steps) double,
        # because the travel needed is not known beforehand.
        length = 500 * 2.0 ** np.floor(np.log2(step / 500 + 1))
        done = (step + 500 - length) / length
        return 10.0 ** -(3 * done**2 + 11 * done**10)
    return np.ones(len(step))

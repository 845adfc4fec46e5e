"""The built-in losses. Each is a function of (prediction, y) that gives a mean over the rows."""

from regjax.core.losses.absolute import mae
from regjax.core.losses.huber_loss import huber
from regjax.core.losses.loss import Link, Loss, Slope, own_loss
from regjax.core.losses.pinball import quantile
from regjax.core.losses.squared import half_mse, mse

__all__ = ["Link", "Loss", "Slope", "half_mse", "huber", "mae", "mse", "own_loss", "quantile"]

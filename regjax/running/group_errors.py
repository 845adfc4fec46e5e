"""Gives each group of a batch the standard errors that it would get alone."""

import numpy as np

from regjax.exact.linear.leverage import InfluenceSums
from regjax.exact.local.polish import Optima
from regjax.exact.local.stack import Objectives
from regjax.inference.policy import ResidualEvidence, choose_errors, ordering_of
from regjax.inference.uncertainty import ErrorKind, breusch_pagan_p, fits_perfectly, is_uneven
from regjax.numerics.arrays import Flags, GroupFeatures
from regjax.numerics.stacks import take
from regjax.prepare.groups import PreparedGroups
from regjax.records.groups import GroupFits


def with_group_errors(
    fits: GroupFits, prepared: PreparedGroups, objectives: Objectives, optima: Optima, asked: str
) -> GroupFits:
    """Add the standard errors that the option `errors` asks for. Only least squares has any."""
    loss, stack, data = objectives.loss, prepared.stack, prepared.problem.data
    if not (loss and loss.is_quadratic):
        return fits
    counts, free = stack.counts, np.count_nonzero(optima.sides == 0, axis=1)
    dof = counts - free
    # As in a single fit, each group's weights have a mean of 1.
    root = optima.root / np.sqrt(loss.bend * counts)[:, None, None]
    residuals = (objectives.y - optima.fitted) * np.sqrt(stack.shares * counts[:, None])
    squares = np.vecdot(residuals, residuals)
    sigma = np.sqrt(squares / np.where(dof > 0, dof, np.nan))
    if data.is_absolute:
        sigma = stack.mean_weight**-0.5
    sigma = np.where(optima.is_confirmed, sigma, np.nan)
    has_errors = np.isfinite(sigma) & np.isfinite(squares) & (free > 0)

    # A group without errors may have values that are not finite, on which LAPACK would fail.
    residuals[~has_errors] = 0.0
    q = np.where(has_errors[:, None, None], optima.q, 0.0)
    noise = np.where(has_errors & (squares > 0), np.sqrt(squares), 1.0)
    to_user = prepared.bases.to_user @ root if prepared.bases else root
    sums = InfluenceSums.of_block(q, residuals / noise[:, None])
    influence = sums.influence(to_user, noise, counts)
    has_constant = prepared.problem.model.has_intercept and data.weights is None
    uneven_p = breusch_pagan_p(influence, free, has_constant)
    classical = sigma[:, None] * influence.unit_errors
    is_noisy = has_errors & ~fits_perfectly(squares / counts, optima.spread**2)
    uneven = is_noisy & is_uneven(uneven_p, classical, influence.robust_errors, dof)

    def features(groups: Flags) -> GroupFeatures:
        return np.where(has_errors[groups, None, None], optima.q[groups], 0.0)

    residuals[~is_noisy] = 0.0
    evidence = ResidualEvidence(residuals, counts, stack.x, uneven, data.is_absolute)
    choice = choose_errors(asked, evidence, ordering_of(data), features)
    is_hc3, is_newey_west = choice.kinds == ErrorKind.HC3, choice.kinds == ErrorKind.NEWEY_WEST
    error_root = sigma[:, None, None] * root
    error_root[is_hc3] = root[is_hc3] @ take(influence, is_hc3).robust_root
    if is_newey_west.any():
        error_root[is_newey_west] = root[is_newey_west] @ choice.newey_west_roots
    error_root[~has_errors] = np.nan
    return fits._replace(
        root=root,
        error_root=error_root,
        sigma=sigma,
        errors=np.where(has_errors, choice.kinds, ""),
        lacks_error=is_hc3[:, None] & np.isnan(influence.robust_errors),
        follows_table=choice.follows_table,
        uneven_p=np.where(has_errors, uneven_p, np.nan),
        is_uneven=uneven,
        autocorrelation=choice.serial.correlation,
        autocorrelation_p=choice.serial.p,
        lags=choice.serial.lags,
        along=choice.along,
    )

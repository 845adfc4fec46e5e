"""Looks for signs that the best fit of a model is still a poor one, as in Anscombe's quartet.

There are two: the residuals follow a curve, or a single row decides the fit. A note that is often
wrong is soon ignored, so each needs an effect that is both significant and large. A *bend* is a
polynomial shape that the model lacks, and that is tested as one more feature.
"""

from typing import NamedTuple

import numpy as np

from regjax.data.dataset import Dataset
from regjax.data.kinds import Kind
from regjax.exact.linear.leverage import held_out
from regjax.exact.losses import analytic_form
from regjax.models.curve import Curve
from regjax.models.user import evaluate
from regjax.numerics.arrays import Features, Indices, Inputs, PerRow
from regjax.numerics.spread import typical_size
from regjax.numerics.tolerances import NEGLIGIBLE, SUM_ROUNDING
from regjax.problem import Problem

_SAMPLE_ROWS = 2000  # the rows examined, which are enough to show any large effect
_MOST_TERMS = 100  # of a model that is examined: the work grows with their square
_FEWEST_DOF = 2  # that must be left to measure the noise, once a bend or a row has taken one
_SOLVER_ERROR = 1e-6  # residuals below this share of y's range may be the solver's error

_BY_CHANCE = 1e-3  # how often normal noise may pass a test, over all the bends or rows tried
_CONFIRMED = 0.02  # the p-value needed under HC3, whose errors are wide when rows are few
_PLAIN_SHARE = 0.1  # of the residuals' variance, that a bend must explain
_FEW_SIGNS = 100  # rows: the signs of no more residuals than this say little
_WILD = 4  # residuals are clipped at this many median distances: 2.7 sigma of normal noise

_LARGE_COOKS_DISTANCE = 1  # the customary limit
_OFF_THE_TREND = 10  # standard errors of the other rows' fit: heavy tails seldom reach so far
_VISIBLE_MOVE = 0.1  # of y's standard deviation, by which the row must move the fitted values
_FAR_OUT = 0.999  # a leverage at which the other rows have next to no say
_FEWEST_FOR_TREND = 10  # rows needed to say that there is no trend, since fewer often hide one
_NO_TREND = 0.5  # the other rows show little trend if their R² is below this
_RARE_LEVEL = 2  # a level with no more rows than this is always decided by each of them

_FITTED = "the fitted values"


class _Residuals(NamedTuple):
    """A sample of the rows, with their residuals under the exact fit."""

    rows: Indices
    stands_for: PerRow  # how many of all the rows each one represents
    x: Inputs
    y: PerRow
    weights: PerRow
    residuals: PerRow
    unit: float  # of y and the residuals, which keeps their squares in range


def misfit_notes(problem: Problem, curve: Curve) -> list[str]:
    """Return one note if the residuals are plainly curved or one row decides the fit, or none."""
    terms = len(curve.exact)
    has_residuals = problem.loss.is_analytic  # a user's own loss may predict anything
    if not has_residuals or terms > _MOST_TERMS or problem.count - terms - 1 < _FEWEST_DOF:
        return []
    with np.errstate(all="ignore"):
        sample = _sample(problem, curve.exact_curve())
        if sample is None:
            return []
        note = _curvature(problem, curve, sample) or _deciding_row(problem, curve, sample)
        return [note] if note and not _is_rounding(sample) else []


def _chosen_rows(data: Dataset) -> tuple[Indices, PerRow]:
    """Sample the rows, and say how many rows each stands for.

    The extremes of each column are always included, since a row that decides the fit is among them.
    """
    count = len(data.y)
    if count <= _SAMPLE_ROWS:
        return np.arange(count), np.ones(count)
    others = [data.y] + ([] if data.weights is None else [data.weights])
    extremes = [
        *data.extremes.rows,
        *(row for each in others for row in (each.argmin(), each.argmax())),
    ]
    rows = np.union1d(np.random.default_rng(0).integers(count, size=_SAMPLE_ROWS), extremes)
    is_extreme = np.isin(rows, extremes)
    others_each = (count - is_extreme.sum()) / (~is_extreme).sum()
    return rows, np.where(is_extreme, 1.0, others_each)


def _sample(problem: Problem, exact: Curve) -> _Residuals | None:
    """Compute the residuals on a sample of the rows, or return None for a perfect fit."""
    rows, stands_for = _chosen_rows(problem.data)
    x, y = problem.data.take(rows)
    weights = np.ones(len(rows)) if problem.weights is None else problem.weights[rows]
    residuals = y - exact(x)
    unit = np.abs(residuals).max()
    if not _SOLVER_ERROR * np.ptp(y) + SUM_ROUNDING * np.abs(y).max() < unit < np.inf:
        return None
    return _Residuals(rows, stands_for, x, y / unit, weights, residuals / unit, unit)


def _p_value(t: float, dof: int) -> float:
    """Return the p-value of Student's two-sided t test."""
    from scipy.special import stdtr

    return float(2 * stdtr(dof, -abs(t)))


def _is_rounding(sample: _Residuals) -> bool:
    """Say whether no residual exceeds the last decimal place that y is given to."""
    place = 10 ** np.ceil(np.log10(sample.unit))
    counts = sample.y * (sample.unit / place)
    return bool(np.abs(counts - counts.round()).max() < _SOLVER_ERROR)


def _degree(problem: Problem, column: int) -> int:
    """Return the model's degree in this column. A nonlinear model counts as degree 1."""
    terms = None if problem.model.basis else problem.model.terms
    return max(term.count(column) for term in terms or [(column,)])


def _next_polynomials(values: PerRow, degree: int) -> Features:
    """Evaluate the two Chebyshev polynomials above this degree, at the values and at their ranks.

    Those of the ranks suit values that span decades.
    """
    ordered = np.sort(values)
    ranks = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2
    shares = (values - ordered[0]) / (ordered[-1] - ordered[0] or 1.0)
    angles = np.arccos(2 * np.array([shares, ranks / len(ranks)]) - 1)
    return np.cos(np.concatenate([(degree + 1) * angles, (degree + 2) * angles]))


def _bends(problem: Problem, sample: _Residuals) -> tuple[list[str], Features]:
    """Return the name of what each bend runs along, and the bends.

    They run along each numeric x, and along the fitted values, which show what several x do
    together.
    """
    data = problem.data
    text, names = data.indicators, data.names
    numeric = [column for column in range(len(names)) if column not in text]
    along = [(names[column], sample.x[:, column], _degree(problem, column)) for column in numeric]
    if len(names) > 1:
        along.append((_FITTED, sample.y - sample.residuals, 1))
    bends = [_next_polynomials(values, degree) for _, values, degree in along]
    return [name for (name, _, _), own in zip(along, bends) for _ in own], np.concatenate(bends)


def _scores(problem: Problem, sample: _Residuals) -> PerRow:
    """Return how hard each row pulls on the fit: its residual, bounded under a kinked loss."""
    residuals = sample.residuals
    if problem.loss.is_quadratic:
        return residuals
    typical = typical_size(residuals, floor=_SOLVER_ERROR)
    if len(residuals) <= _FEW_SIGNS:
        middle = np.median(residuals)
        reach = _WILD * typical_size(residuals - middle, floor=_SOLVER_ERROR)
        return np.clip(residuals - middle, -reach, reach)
    off_the_fit = np.where(np.abs(residuals) > _SOLVER_ERROR * typical, residuals, 0.0)
    scores = analytic_form(problem.loss).slope(off_the_fit * sample.unit)
    return scores / np.abs(scores).max()


def _features(curve: Curve, x: Inputs) -> Features:
    """Return the derivatives of the exact fit's predictions by its parameters."""
    if curve.basis:
        return curve.basis.features(x)
    assert curve.function
    return evaluate(curve.function, curve.shapes, curve.exact, x, jacobian=True).T


def _orthonormal_features(problem: Problem, curve: Curve, sample: _Residuals) -> Features:
    """Orthonormalize the weighted features, with a constant so that an offset is no bend."""
    features = _features(curve, sample.x)
    is_offset_free = problem.model.terms is None and problem.loss.is_quadratic
    if not (problem.model.has_intercept or is_offset_free):
        features = np.vstack([features, np.ones(len(sample.y))])
    return np.linalg.qr((features * np.sqrt(sample.weights)[None]).T).Q.T


def _orthogonal_parts(vectors: Features, q: Features) -> Features:
    """Project the rows of q out of each vector, and scale what is left to length 1.

    A vector of which only rounding error is left becomes zeros.
    """
    parts = vectors - vectors @ q.T @ q
    left, whole = (parts**2).sum(axis=1), (vectors**2).sum(axis=1)
    return parts * np.where(left > NEGLIGIBLE * whole, left**-0.5, 0.0)[:, None]


def _is_significant(bend: PerRow, scores: PerRow, q: Features, tries: int) -> bool:
    """Say whether the bend, added to the model, is significant by two kinds of standard error.

    The classical one is safe with few rows, and HC3 with outliers and uneven noise. The classical
    test has Bonferroni's correction for the number of `tries`.
    """
    dof = len(scores) - len(q) - 1
    coefficient = float(bend @ scores)
    after = scores - coefficient * bend
    t = float(coefficient / np.sqrt(after @ after / dof))
    if dof < _FEWEST_DOF or not _p_value(t, dof) * tries < _BY_CHANCE:
        return False
    left_out = held_out(after, (q**2).sum(axis=0) + bend**2)
    robust = np.sqrt(np.sum((bend * left_out) ** 2, where=bend**2 > NEGLIGIBLE))
    return _p_value(coefficient / robust, dof) < _CONFIRMED


def _curvature(problem: Problem, curve: Curve, sample: _Residuals) -> str | None:
    """Return a note on the strongest bend that is large and significant, if there is one."""
    if all(variable.kind == Kind.LABEL for variable in problem.data.inputs):
        return None
    names, bends = _bends(problem, sample)
    q = _orthonormal_features(problem, curve, sample)
    weighted = np.vstack([_scores(problem, sample), bends]) * np.sqrt(sample.weights)[None]
    parts = _orthogonal_parts(weighted, q)
    scores, bends = parts[0], parts[1:]
    shares = (bends @ scores) ** 2
    for index in np.argsort(-shares):
        if shares[index] >= _PLAIN_SHARE and _is_significant(bends[index], scores, q, len(names)):
            return _curved_note(problem, names[index])
    return None


def _curved_note(problem: Problem, along: str) -> str:
    terms = problem.model.terms
    if terms is None:
        remedy = "another function"
    elif problem.model.basis:
        remedy = "a basis with more features, or another one"
    elif along == _FITTED:
        remedy = "data.log=y, or model=poly with model.interactions=true"
    else:
        remedy = f"model=poly model.degree={max(map(len, terms)) + 1}, data.log or a custom model"
    return f"The residuals are curved along {along}, so the model misses the shape. Try {remedy}."


def _is_of_rare_level(data: Dataset, row: int) -> bool:
    """Say whether the row has a rare level of a text column, or of a 0/1 column beside others."""
    first = 0
    for variable in data.inputs:
        columns = data.x[:, first : first + len(variable.names)]
        first += len(variable.names)
        is_dummy = len(data.inputs) > 1 and ((columns == 0) | (columns == 1)).all()
        is_category = variable.kind == Kind.LABEL or is_dummy
        if is_category and (columns == columns[None, row]).all(axis=1).sum() <= _RARE_LEVEL:
            return True
    return False


def _scatter(y: PerRow, weights: PerRow) -> float:
    """Return the weighted sum of squares about the mean."""
    return float(weights @ (y - weights @ y / weights.sum()) ** 2)


def _how_it_decides(
    problem: Problem, sample: _Residuals, leverage: float, index: int
) -> str | None:
    """Say how this row decides the fit, if it does, by least squares' leave-one-out formulas."""
    if leverage > 1 - NEGLIGIBLE:
        return "without it the data do not determine the model. Check it, and measure more near it"
    terms, weights = len(problem.model.names), sample.weights * sample.stands_for
    squares = weights @ sample.residuals**2
    own = sample.weights[index] * sample.residuals[index] ** 2 / (1 - leverage)
    others = max(squares - own, NEGLIGIBLE * squares)
    weights[index] = 0
    scatter = _scatter(sample.y, weights)

    move = own * leverage / (1 - leverage)  # of the fitted values, as a sum of squares
    dof = problem.count - terms
    cooks_distance = move / terms / (squares / dof)
    is_large = cooks_distance > _LARGE_COOKS_DISTANCE and move > _VISIBLE_MOVE**2 * scatter
    t = np.sqrt(own / others * (dof - 1))
    if is_large and t > _OFF_THE_TREND and _p_value(t, dof - 1) * problem.count < _BY_CHANCE:
        return (
            "it lies far from the trend of the others, and pulls the fit to itself. "
            "Check it, or try loss=mae, or data.weights if its noise is larger"
        )
    has_no_trend = problem.count >= _FEWEST_FOR_TREND and others > (1 - _NO_TREND) * scatter
    if leverage > _FAR_OUT and has_no_trend:
        return "its x is far from the others, which show little trend. Check it, or try data.log=x"
    return None


def _deciding_row(problem: Problem, curve: Curve, sample: _Residuals) -> str | None:
    """Return a note on a row that decides the fit. Only plain least squares has the formulas."""
    if curve.root is None or problem.penalty.is_active:
        return None
    leverage = sample.weights * curve.leverage(sample.x)
    moves = sample.weights * sample.residuals**2 * leverage / (1 - leverage) ** 2
    far_out = np.flatnonzero(leverage > _FAR_OUT).tolist()
    strongest_other = int(np.where(leverage > _FAR_OUT, 0, moves).argmax())
    for index in [*far_out, strongest_other]:
        how, row = _how_it_decides(problem, sample, leverage[index], index), sample.rows[index]
        if how and not _is_of_rare_level(problem.data, row):
            return f"Data row {problem.data.rows[row] + 1} decides the fit: {how}."
    return None

"""Offers regjax as a scikit-learn estimator. It needs pip install "regjax[sklearn]"."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from regjax import api
from regjax.errors import InputError, listed
from regjax.numerics.arrays import Flags, Inputs, PerRow
from regjax.numerics.tolerances import DEPENDENT
from regjax.results import Fit
from regjax.status import Status


def _independent_columns(x: Inputs) -> Flags:
    """Flags each column that lies outside the span of the columns before it."""
    remainders = np.asarray(np.linalg.qr(x, mode="r"))  # R keeps the columns' lengths and angles
    norms = np.linalg.norm(remainders, axis=0)
    is_independent = np.zeros(len(norms), bool)
    for index, column in enumerate(remainders.T):
        distance = np.linalg.norm(column)
        if distance > DEPENDENT * norms[index]:
            is_independent[index] = True
            direction = column / distance
            remainders -= np.outer(direction, direction @ remainders)
    return is_independent


class Regressor(RegressorMixin, BaseEstimator):
    """An estimator that wraps `regjax.fit`, for pipelines and searches.

    The parameters are its options, and None leaves one at its default. `options` is a dict of any
    others, such as {"model.formula": "a*exp(-k*x)"}. Where the data cannot tell columns apart, the
    later ones are left out with a warning, as in R's lm.

    After `fit` it has `fit_` (the `regjax.Fit`), `coef_`, `intercept_`, and `support_`, which
    flags the columns that were used.
    """

    def __init__(
        self,
        model: str | Callable[..., Any] = "linear",
        *,
        degree: int | None = None,
        interactions: bool | None = None,
        loss: str | Callable[..., Any] = "mse",
        delta: float | None = None,
        q: float | None = None,
        l2: float = 0.0,
        optimizer: object = None,
        lr: float | None = None,
        steps: int | None = None,
        init: object = None,
        options: Mapping[str, object] | None = None,
    ) -> None:
        self.model = model
        self.degree = degree
        self.interactions = interactions
        self.loss = loss
        self.delta = delta
        self.q = q
        self.l2 = l2
        self.optimizer = optimizer
        self.lr = lr
        self.steps = steps
        self.init = init
        self.options = options

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fits the model, and warns if it does not converge. A weight of 0 leaves its row out."""
        options = self._options()
        model = options.get("model")
        x, target = validate_data(
            self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2
        )
        used = x
        if sample_weight is not None:
            weights = _check_sample_weight(sample_weight, x, ensure_non_negative=True)
            options["weights"] = weights
            used = x[weights > 0]

        support = np.ones(x.shape[1], bool)
        try:
            fit = api.fit(self._named(x, support), target, **options)
        except InputError:
            support = self._determined_columns(used, model)
            if support.all() or not support.any():
                raise
            fit = api.fit(self._named(x, support), target, **options)
            warnings.warn(
                f"Left out {listed(self._named(x, ~support))}: in these rows, "
                "each is constant or a combination of earlier columns.",
                stacklevel=2,
            )
        self._keep(fit)
        if fit.status is not Status.CONVERGED:
            sentences = [f"The run did not converge ({fit.status}).", *fit.advice]
            warnings.warn(" ".join(sentences), ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: ArrayLike) -> PerRow:
        """Predicts y. For intervals, and for warnings of extrapolation, use `fit_.predict`."""
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        with warnings.catch_warnings():
            # Nearly every fold of a cross-validation has such a point.
            warnings.filterwarnings("ignore", ".* are extrapolated")
            return np.asarray(self.fit_.predict(self._named(x, self.support_)))

    def _options(self) -> dict[str, Any]:
        """Merges the estimator's parameters and its `options` into keywords for `regjax.fit`."""
        named = self.get_params(deep=False)
        others = named.pop("options") or {}
        if repeated := named.keys() & others.keys():
            raise InputError(f"Give {listed(sorted(repeated))} to Regressor, not in its options.")
        if self.model == "linear" and (others.get("formula") or others.get("model.formula")):
            del named["model"]  # a formula implies its model, as in regjax.fit
        return {name: value for name, value in named.items() if value is not None} | dict(others)

    def _names(self) -> list[str]:
        numbered = [f"x{index}" for index in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", numbered))

    def _named(self, x: Inputs, chosen: Flags) -> dict[str, PerRow]:
        """Returns the chosen columns of x by their names."""
        names = self._names()
        return {names[index]: x[:, index] for index in np.flatnonzero(chosen)}

    def _determined_columns(self, x: Inputs, model: object) -> Flags:
        """Flags the columns whose coefficients these rows can determine."""
        if model not in ("linear", "poly", "origin"):  # a formula or a function counts on them all
            return np.ones(x.shape[1], bool)
        origin = 0.0 if model == "origin" else x[0]  # an intercept takes up any shift
        if self.l2:  # a ridge shares an effect out among columns, but cannot scale a constant one
            return np.asarray((x != origin).any(axis=0))
        return _independent_columns(x - origin)

    def _keep(self, fit: Fit) -> None:
        """Sets the fitted attributes. If each column has one slope, those left out get 0."""
        names = self._names()
        inputs = [names.index(variable.name) for variable in fit.typed.model.inputs]
        support = np.isin(np.arange(len(names)), inputs)
        basis = fit.typed.model.curve.basis
        has_intercept = basis is not None and basis.terms[0] == ()
        slopes = fit.coefficients[1:] if has_intercept else fit.coefficients
        self.fit_ = fit
        self.support_ = support
        self.intercept_ = float(fit.coefficients[0]) if has_intercept else 0.0
        self.coef_ = slopes.copy()
        if basis is not None and len(slopes) == support.sum():  # one for each column
            self.coef_ = np.zeros(len(support))
            self.coef_[inputs] = slopes

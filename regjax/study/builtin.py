"""What a built-in model needs under any built-in loss."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from regjax.config.settings import Settings
from regjax.core import losses
from regjax.core.loop import Rows
from regjax.exact.losses import make_loss, typical_size
from regjax.models import functions
from regjax.models.curve import Curve
from regjax.study.factored import Factored
from regjax.study.gradient import GradientCheck, against_calculus
from regjax.study.problem import Exact, Judgement, Problem
from regjax.study.scaling import Scaling


class BuiltIn(Problem):
    y: np.ndarray  # in the training basis, for mini-batches
    weight: float = 1.0  # of the training loss
    penalty: np.ndarray | None = None

    def __init__(self, factored: Factored, run: Settings, spread: float, size: int = 0) -> None:
        self.factored, self.run, self.count = factored, run, len(factored.y)
        self.names = functions.term_names(factored.terms, factored.names)
        self.size = max(size, len(self.names))  # parameters beyond the names are padding
        self.scaling = Scaling(factored, run.scaling, spread)
        self.model, self.loss = functions.combine, getattr(losses, run.loss.name)
        self.loss_settings = dict(run.loss.settings)
        self.exact_loss = make_loss(run.loss.name, **self.loss_settings)
        self.base_loss = self.exact_loss.mean(factored.solution.residuals)

    @abstractmethod
    def _gaps(
        self, weights: np.ndarray, scores: np.ndarray, rounding: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gaps in NumPy, and whether the scores agree, given how far rounding can move the predictions."""

    def starts(self, run: Settings) -> np.ndarray:
        start = np.zeros((1, self.size))
        start[0, : len(self.names)] = self.scaling.params(run.init)
        return start

    @cached_property
    def _by_row(self) -> np.ndarray:
        """The training features with each row contiguous, which makes a random row one fetch."""
        x = np.empty((self.count, self.size))
        for rows in self.factored.parts:
            x[rows] = self.scaling.features(self.factored.x[rows]).T
        return x

    def mini_batches(
        self, order: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float, np.ndarray | None]:
        return (
            self._by_row.take(order, axis=0).swapaxes(1, 2),
            self.y[order],
            self.weight,
            self.penalty,
        )

    def coefficients(self, params: np.ndarray) -> np.ndarray:
        return self.scaling.coefficients(params[..., : len(self.names)])

    def judge(self, params: np.ndarray, scores: np.ndarray) -> list[Judgement]:
        factored, scaling, solution = self.factored, self.scaling, self.factored.solution
        params = params[:, : len(self.names)]
        summed = scaling.scale * np.abs(params) @ np.linalg.norm(factored.r @ scaling.mix, axis=0)
        rounding = 1e-13 * (summed + abs(factored.centre - scaling.offset))
        gaps, agree = self._gaps(scaling.weights(params), scores, rounding)
        # The reference must satisfy its own conditions, and the trained features must be able to express it.
        sound = solution.certificate <= 1e-8 and factored.spans_exact_fit
        exact = Exact(solution.coefficients, self.base_loss, solution.residuals, solution.influence)
        return [
            Judgement(
                gap,
                self.base_loss + gap * self.unit,
                exact,
                bool(sound and (ok or not gap < 1e100)),
                self.unit,
                self.threshold,
            )
            for gap, ok in zip(gaps.tolist(), agree.tolist())
        ]

    def curve(self, params: np.ndarray, exact: Exact) -> Curve:
        factored, weights = self.factored, self.scaling.weights(params[: len(self.names)])
        root = factored.inverse / np.sqrt(self.count) if exact.influence else None
        return Curve(weights, factored.weights[1], factored.centre, factored.basis, root)

    def user_loss(self, prediction: np.ndarray, y: np.ndarray) -> float:
        return self.exact_loss.mean(y - prediction)

    def probe(self) -> np.ndarray:
        """Each term is about as large as y, so that residuals fall on both sides of a kink."""
        params, rows = np.zeros(self.size), self.scoring
        sizes = np.abs(rows.x[0, : len(self.names)]).max(axis=1)
        draws = np.random.default_rng(0).uniform(-1, 1, len(sizes))
        params[: len(sizes)] = (
            draws * (typical_size(rows.y[0]) or 1.0) / np.where(sizes > 0, sizes, np.inf)
        )
        return params

    def check_gradient(self, found: np.ndarray, params: np.ndarray, rows: Rows) -> GradientCheck:
        return against_calculus(
            found, params, rows, make_loss(self.run.loss.name, **self.loss_settings)
        )

"""A built-in model and loss, set up in the basis that `scaling` asks for."""

import numpy as np

from regjax.blocks import slices
from regjax.core import losses
from regjax.core.loop import Rows
from regjax.exact.losses import make_loss
from regjax.models import functions
from regjax.models.curve import Curve
from regjax.settings import SQUARED, Settings
from regjax.study.factored import Factored
from regjax.study.gradient import analytic_error
from regjax.study.problem import Exact, Judgement, Problem

EPS = np.finfo(float).eps


class Scaling:
    """Training parameters p predict offset + scale × (N @ mix) @ p, N being the factored features."""

    def __init__(self, factored: Factored, name: str, spread: float) -> None:
        self.factored, self.name = factored, name
        basis, y, size = factored.basis, factored.y, len(factored.terms)
        self.raw = basis.shifted(0.0, 1.0)
        if name == "whiten":
            self.offset, self.scale, self.mix = factored.centre, spread, factored.inverse
            self.to_user = basis.into(self.raw) @ self.mix
        elif name == "standard":
            z = basis.shifted(*factored.column_moments())
            change = z.into(basis)
            means, deviations = factored.moments(change)
            if factored.intercept:
                means[0], deviations[0] = 0.0, 1.0
            standardize = np.diag(1 / deviations) - np.outer(np.eye(size)[0], means / deviations)
            self.offset, self.scale, self.mix = (
                0.0,
                float(np.sqrt(y @ y / len(y))) or 1.0,
                change @ standardize,
            )
            self.to_user = z.into(self.raw) @ standardize
        else:
            self.offset, self.scale, self.mix, self.to_user = 0.0, 1.0, self.raw.into(basis), np.eye(size)
        self.first = np.eye(size)[0]  # the intercept's place

    def coefficients(self, params: np.ndarray) -> np.ndarray:
        return self.scale * params @ self.to_user.T + self.offset * self.first

    def params(self, coefficients: tuple[float, ...]) -> np.ndarray:
        if not coefficients or self.name == "none":
            return np.array(coefficients or 0 * self.first)
        weights = self.raw.into(self.factored.basis) @ (coefficients - self.offset * self.first)
        return np.linalg.solve(self.mix, weights) / self.scale

    def features(self, x: np.ndarray) -> np.ndarray:
        return self.raw.features(x) if self.name == "none" else self.mix.T @ self.factored.basis.features(x)

    def weights(self, params: np.ndarray) -> np.ndarray:
        """In the factored basis, less the centre."""
        return self.scale * params @ self.mix.T + (self.offset - self.factored.centre) * self.first


def _padded(x: np.ndarray, y: np.ndarray, weight: float, size: int) -> Rows:
    """A few rows as one block, with zeros up to `size` parameters, so that smaller models share a compile."""
    extra = size - len(x)
    return Rows(np.pad(x, (0, extra))[None], np.pad(y, (0, extra))[None], weight * (size + 1))


class BuiltIn(Problem):
    def __init__(self, factored: Factored, run: Settings, size: int = 0) -> None:
        self.factored, self.run, self.count = factored, run, len(factored.y)
        self.names = functions.term_names(factored.terms, factored.names)
        self.size = max(size, len(self.names))
        self.model, self.loss = functions.combine, getattr(losses, run.loss.name)
        self.exact_loss, self.loss_settings = (
            make_loss(run.loss.name, **dict(run.loss.settings)),
            dict(run.loss.settings),
        )
        self.weight, self.compressed = 1.0, factored.squared
        solution = factored.solution
        self.base_loss = self.exact_loss.mean(solution.residuals)
        self._compress() if self.compressed else self._spell_out()
        self.exact = Exact(solution.coefficients, self.base_loss, solution.residuals, solution.influence)

    def _compress(self) -> None:
        """The factor of [X y] has the data's loss and gradient in p + 1 rows; that of [X, exact fit] has the gap."""
        factored, factor = self.factored, SQUARED[self.run.loss.name]
        mean_square = factored.unit if factored.intercept else float(np.mean(factored.y**2))
        self.scaling = scaling = Scaling(factored, self.run.scaling, np.sqrt(mean_square) or 1.0)
        # Without an intercept nothing is centred, so rounding is relative to y itself.
        self.unit = factor * max(factored.unit, 1e-12 * mean_square)
        self.base_loss += factor * self.run.l2 * float(np.sum(factored.solution.penalized**2))
        self.threshold, self.goal, self.baseline = 1e-16, 1e-26, 0.0

        x = np.pad((factored.r @ scaling.mix).T, ((0, 0), (0, 1)))
        weights = factored.weights + (factored.centre - scaling.offset) * scaling.first
        y, best = np.column_stack([weights @ factored.r.T, np.sqrt(factored.remainders)]) / scaling.scale
        self.rows = None if self.run.batch_size else _padded(x, y, 1.0, self.size)
        self.scoring = _padded(x, best, scaling.scale**2 / self.unit, self.size)
        sizes = np.linalg.svd(x, compute_uv=False)
        self.curvature = (2 * factor * sizes[-1] ** 2, 2 * factor * sizes[0] ** 2)
        self.y = (factored.y - scaling.offset) / scaling.scale if self.run.batch_size else y

    def _spell_out(self) -> None:
        """A kinked loss needs every row. They go in blocks, padded with rows of zeros, which add no loss."""
        factored, loss = self.factored, self.exact_loss
        y, residuals = factored.y - factored.centre, factored.solution.residuals
        sizes = np.abs(y[:: len(y) // 20_000 + 1])
        typical = (
            float(np.median(sizes[sizes > 0])) if sizes.any() else float(np.abs(y).max()) or abs(factored.centre) or 1.0
        )
        # A wild outlier pulls as hard from a million spreads away, and from there its loss drowns no other row's.
        far = 1e6 * max(typical, loss.bend * loss.high)
        y = np.where(np.abs(residuals) > far, factored.exact_fit + far * np.sign(residuals), y)
        spread = min(float(np.sqrt(np.mean(y**2))), 1e4 * typical) or typical
        self.scaling = scaling = Scaling(factored, self.run.scaling, spread)
        self.unit, self.near_loss = factored.unit, loss.mean(np.clip(residuals, -far, far))
        self.near_y = y

        size = loss.mean(np.array([-1.0, 1.0]) * np.abs(y).mean())
        perfect = np.abs(residuals).mean() <= 1e-12 * np.abs(y).mean() + 4 * EPS * abs(factored.centre)
        rounding = max(1e-12 * size, self.near_loss) if perfect else 16 * EPS * size
        self.threshold = min(1e-6, max(1e-3 * self.base_loss, rounding or self.unit * 1e-12) / self.unit)
        self.goal, self.baseline = 0.9 * self.threshold, self.near_loss / self.unit

        power = 1
        if loss.bend:
            power, self.loss_settings = 2, {"delta": loss.high / scaling.scale}
            if scaling.name != "none":  # or the gradient, and with it every step, would shrink with delta
                self.weight = 1 / min(1.0, self.loss_settings["delta"])
        self.y = (y + (factored.centre - scaling.offset)) / scaling.scale
        width = min(max(16, 1 << (self.count - 1).bit_length()), 512 if self.count < 8192 else 2048)
        blocks = slices(self.count, width)
        xs, ys = np.zeros((len(blocks), self.size, width)), np.zeros((len(blocks), width))
        for index, rows in enumerate(blocks):
            xs[index, :, : rows.stop - rows.start] = scaling.features(factored.x[rows])
        ys.reshape(-1)[: self.count] = self.y
        self.scoring = Rows(xs, ys, width / self.count * scaling.scale**power / self.unit)
        self.rows = None if self.run.batch_size else Rows(xs, ys, width / self.count * self.weight)

    def starts(self, run: Settings) -> np.ndarray:
        start = np.zeros((1, self.size))
        start[0, : len(self.names)] = self.scaling.params(run.init)
        return start

    def mini_batches(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, np.ndarray | None]:
        x = self.scaling.features(self.factored.x.T.take(order.ravel(), axis=1).T)
        penalty = self.factored.penalty
        if penalty is not None:
            penalty = np.sqrt(SQUARED[self.run.loss.name]) * penalty @ self.scaling.mix
        return x.reshape(-1, *order.shape).swapaxes(0, 1), self.y[order], self.weight, penalty

    def coefficients(self, params: np.ndarray) -> np.ndarray:
        return self.scaling.coefficients(params[..., : len(self.names)])

    def judge(self, params: np.ndarray, scores: np.ndarray) -> list[Judgement]:
        factored = self.factored
        weights = self.scaling.weights(params[:, : len(self.names)])
        # The size of the numbers that the loop summed, which bounds how far its score can be trusted.
        reach = (
            self.scaling.scale
            * np.abs(params[:, : len(self.names)])
            @ np.linalg.norm(factored.r @ self.scaling.mix, axis=0)
        )
        rounding = 1e-13 * (reach + abs(factored.centre - self.scaling.offset))
        if self.compressed:
            distance = np.sum(((weights - factored.weights[1]) @ factored.r.T) ** 2, axis=1) + factored.remainders[1]
            gaps = distance * SQUARED[self.run.loss.name] / self.unit
            agree = np.abs(np.sqrt(np.abs(scores)) - np.sqrt(gaps)) <= 1e-9 * (1 + np.sqrt(gaps)) + rounding / np.sqrt(
                self.unit
            )
        else:
            totals = np.zeros(len(weights))
            for rows in slices(self.count, 2048):
                totals += self.exact_loss.each(
                    self.near_y[rows] - weights @ factored.basis.features(factored.x[rows])
                ).sum(axis=1)
            gaps = totals / self.count / self.unit - self.baseline
            slack = (
                1e-9 * (1 + np.abs(gaps))
                + 1e-13 * self.baseline
                + rounding * min(self.exact_loss.high - self.exact_loss.low, 2 * reach.max() + 2) / self.unit
            )
            agree = (np.abs(scores - gaps) <= slack) & (gaps >= -slack)
            gaps = np.maximum(gaps, 0)
        spans = factored.remainders[1] <= 1e-14 * (np.mean(factored.exact_fit**2) + factored.unit * self.compressed)
        sound = factored.solution.certificate <= 1e-8 and (spans or not factored.exact_fit.any())
        return [
            Judgement(gap, self.base_loss + gap * self.unit, self.exact, bool(sound and (ok or not gap < 1e100)))
            for gap, ok in zip(gaps.tolist(), agree.tolist())
        ]

    def curve(self, params: np.ndarray, exact: Exact) -> Curve:
        factored = self.factored
        root = factored.inverse / np.sqrt(self.count) if self.compressed else None
        return Curve(
            self.scaling.weights(params[: len(self.names)]),
            factored.weights[1],
            factored.centre,
            factored.basis,
            root,
        )

    def user_loss(self, prediction: np.ndarray, y: np.ndarray) -> float:
        return self.exact_loss.mean(y - prediction)

    def gradient_error(self) -> tuple[float, bool]:
        error = analytic_error(self.factored.x, self.factored.y, self.factored.terms, self.run.loss)
        return error, error <= 1e-9

"""A fit with the user's own model or loss. It trains in the same loop; its optimum is a local one."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from regjax.config.groups import function_name, import_function
from regjax.config.settings import SQUARED, Settings
from regjax.core import losses
from regjax.core.compiled import compiled
from regjax.core.geometry import Geometry, Sample, row_derivatives, sample_loss, survey
from regjax.core.loop import Rows
from regjax.core.user import UserFunction, first_line, take_loss, take_model
from regjax.errors import InputError, Undetermined
from regjax.exact.losses import make_loss
from regjax.exact.squares import influence
from regjax.models import functions, user
from regjax.models.curve import Curve
from regjax.study.gradient import GradientCheck, against_differences
from regjax.study.problem import Exact, Judgement, Problem
from regjax.study.scaling import Scaling

if TYPE_CHECKING:  # SciPy's solvers are slow to import
    from regjax.exact.local import Derivatives, Objective, Optimum, Point

# The gaps that count as converged: fitted values within 1e-8 and 1e-6 of their spread, and the loss within 1e-6.
SQUARED_GAP, OWN_LOSS_GAP, KINKED_GAP = 1e-16, 1e-12, 1e-6
CANCELLING_GAP = 1e-10  # under this, the difference of two losses is mostly rounding


@compiled(static=2)
def _evaluate(model: Any, loss: Any, params: Any, sample: Sample) -> tuple[jax.Array, jax.Array]:
    prediction = model(params, sample.x)
    return prediction, sample_loss(loss, sample, prediction)


@compiled(static=1)
def _loss_of(loss: Any, prediction: Any, sample: Sample) -> jax.Array:
    return sample_loss(loss, sample, prediction)


@compiled(static=1)
def _jacobian(model: Any, params: Any, x: Any) -> jax.Array:
    return jax.jacfwd(model)(params, x)


@compiled(static=2)
def _derivatives(model: Any, loss: Any, params: Any, sample: Sample) -> tuple[jax.Array, ...]:
    def gradient(at: jax.Array) -> tuple[jax.Array, jax.Array]:
        found = jax.grad(lambda inner: sample_loss(loss, sample, model(inner, sample.x)))(at)
        return found, found

    hessian, found = jax.jacfwd(gradient, has_aux=True)(params)
    return found, hessian, *row_derivatives(loss, sample, model(params, sample.x))


def _padded(sample: Sample) -> Sample:
    """With copies of the last row, up to one of eight sizes for each doubling, so that sizes share a compile."""
    count = len(sample.y)
    extra = -count % max(8, 2 ** (count.bit_length() - 4))
    x, y = np.pad(sample.x, ((0, 0), (0, extra)), "edge"), np.pad(sample.y, (0, extra), "edge")
    return Sample(x, y, np.arange(count + extra) < count, sample.loss_settings)


def _refuse_start(name: str, where: str = "") -> InputError:
    return InputError(
        f"{name} is NaN or infinite at the start{where}. Give an init where it is finite."
    )


class Custom(Problem):
    """With a built-in model, `linear` supplies its features, and the parameters are their weights."""

    def __init__(self, x: np.ndarray, y: np.ndarray, run: Settings, linear: Scaling | None) -> None:
        self.run, self.y, self.linear, self.count = run, y, linear, len(y)
        self.loss_settings = {} if run.loss.name == "custom" else dict(run.loss.settings)
        self.exact_loss = (
            None if run.loss.name == "custom" else make_loss(run.loss.name, **self.loss_settings)
        )
        self.squared = run.loss.name in SQUARED
        self.threshold = (
            SQUARED_GAP if self.squared else KINKED_GAP if self.exact_loss else OWN_LOSS_GAP
        )
        own_model = None if linear else self._take_model(x)
        if linear:
            self._take_features(x, linear)
        own_loss = None if self.exact_loss else self._take_loss()
        self.own = (own_model, own_loss)
        # The final judgement is made on the user's functions as they were written, with no padding.
        self.plain = Sample(self.x, y, None, self.loss_settings)
        self.written = (
            own_model.as_written if own_model else functions.combine,
            own_loss.as_written if own_loss else getattr(losses, run.loss.name),
        )
        if linear and not run.init:
            self.init = self._flat_start()
        self.rowwise = self._is_rowwise()
        if not self.rowwise:
            self._train_on(self.plain)
        self._check_start(
            own_model.name if own_model else "The model", own_loss.name if own_loss else "The loss"
        )

        # Training's own sizes. A user's loss has them afresh at each survey.
        self.sizes = self.exact_loss and (
            self.exact_loss.spread(y),
            self.exact_loss.gap_unit(y, 0 * y),
        )
        self.weight = SQUARED.get(run.loss.name, 1.0) if run.scaling != "none" else 1.0
        self.rows = None if run.batch_size else self._as_rows(self.weight)

    def _take_features(self, x: np.ndarray, linear: Scaling) -> None:
        self.x, self.names = (
            linear.features(x),
            functions.term_names(linear.factored.terms, linear.factored.names),
        )
        self.init = np.zeros(len(self.names))
        if self.run.init:
            self.init = (
                np.array(self.run.init)
                if linear.name == "none"
                else linear.unscaled_params(self.run.init)
            )

    def _take_model(self, x: np.ndarray) -> UserFunction:
        self.function = import_function(self.run.model.get("function"))
        self.init, self.shapes, self.names = user.flatten_init(self.run.init)
        self.x = np.ascontiguousarray(x.T)
        if len(self.init) > self.count:
            raise Undetermined(
                f"Too few rows: {self.count} cannot determine {len(self.init)} parameters."
            )
        model = partial(user.call, self.function, self.shapes)
        return take_model(model, function_name(self.function), self.init, self.x)

    def _take_loss(self) -> UserFunction:
        function = import_function(self.run.loss.get("function"))
        return take_loss(function, function_name(function), self.y)

    def _train_on(self, sample: Sample) -> None:
        own_model, own_loss = self.own
        self.model = own_model.guarded(self.init, sample.x) if own_model else self.written[0]
        self.loss = own_loss.guarded(sample.y, sample.y) if own_loss else self.written[1]
        self.sample = jax.device_put(sample)

    def _is_rowwise(self) -> bool:
        """Whether padding leaves the fit as it is. It does not if a function has arrays of its own, or mixes rows."""
        rng = np.random.default_rng(0)
        # The start may be a special point, at which the rows are alike, so both it and y are also tried moved.
        jitter = rng.uniform(0.01, 0.02, len(self.init))
        moved = np.where(self.init == 0, jitter, self.init * (1 + jitter))
        scattered = self.plain._replace(y=self.y * rng.uniform(0.5, 1, self.count))
        try:
            self._train_on(_padded(self.plain))
        except Exception:  # whatever the function raises at another number of rows
            return False
        for params, sample in [(self.init, self.plain), (moved, scattered)]:
            prediction, loss = map(np.asarray, _evaluate(*self.written, params, sample))
            try:
                padded, padded_loss = map(
                    np.asarray, _evaluate(self.model, self.loss, params, _padded(sample))
                )
            except Exception:  # or on a single row
                return False
            found, expected = (
                np.append(padded[: self.count], padded_loss),
                np.append(prediction, loss),
            )
            if not np.allclose(found, expected, rtol=1e-12, atol=0, equal_nan=True):
                return False
        return True

    @cached_property
    def _flat(self) -> np.ndarray:
        """The parameters of a built-in model that come nearest to predicting 1 everywhere."""
        norms = np.linalg.norm(self.x, axis=1)
        if self.linear and self.linear.factored.intercept:
            return self.linear.first / self.x[0, 0]
        return np.linalg.lstsq(self.x.T / norms, np.ones(self.count))[0] / norms

    def _flat_start(self) -> np.ndarray:
        """The flat line with the least loss. The mean of y may be absurd, as it is for a Poisson loss."""

        def value(params: np.ndarray) -> float:
            return float(_evaluate(*self.written, params, self.plain)[1])

        if self.run.scaling != "whiten" and np.isfinite(value(self.init)):
            return self.init  # the textbook's zeros
        powers = 4.0 ** np.arange(-16, 17)
        levels = np.array([self.y.mean(), np.median(self.y), 0.0, *powers, *-powers])
        values = np.array([value(level * self._flat) for level in levels])
        return levels[np.argmin(np.where(np.isfinite(values), values, np.inf))] * self._flat

    def _check_start(self, model: str, loss: str) -> None:
        finite = np.isfinite(self.predict(self.init))
        if not finite.all():
            raise _refuse_start(model, f" at row {np.argmin(finite) + 1}")
        if not np.isfinite(self.value(self.init)):
            raise _refuse_start(loss)
        if not np.isfinite(self.derivatives(self.init).gradient).all():
            raise _refuse_start(f"The derivative of {loss if self.linear else model}")
        try:
            self.jacobian(self.init)
        except TypeError as error:
            raise InputError(
                f"{model} has no Jacobian ({first_line(error)}). Write its rule with jax.custom_jvp."
            ) from error
        if self.run.batch_size:
            x, y = self.x[:, : self.run.batch_size], self.y[: self.run.batch_size]
            try:
                jax.eval_shape(lambda: self.loss(self.model(self.init, x), y, **self.loss_settings))
            except Exception as error:
                raise InputError(
                    f"The model or the loss works only on all {self.count:,} rows ({first_line(error)}). "
                    "Use batch_size=null."
                ) from error

    def _as_rows(self, weight: float) -> Rows:
        x, y, mask, _ = jax.tree.map(np.asarray, self.sample)
        return Rows(
            x[None], y[None], weight * len(y) / self.count, None if mask is None else mask[None]
        )

    def predict(self, params: np.ndarray) -> np.ndarray:
        return np.asarray(_evaluate(self.model, self.loss, params, self.sample)[0])[: self.count]

    def value(self, params: np.ndarray) -> float:
        return float(_evaluate(self.model, self.loss, params, self.sample)[1])

    def jacobian(self, params: np.ndarray) -> np.ndarray:
        return (
            self.x.T
            if self.linear
            else np.asarray(_jacobian(self.model, params, self.sample.x))[: self.count]
        )

    def derivatives(self, params: np.ndarray) -> "Derivatives":
        from regjax.exact.local import Derivatives

        gradient, hessian, slopes, curvatures = map(
            np.asarray, _derivatives(self.model, self.loss, params, self.sample)
        )
        return Derivatives(gradient, hessian, slopes[: self.count], curvatures[: self.count])

    def geometry(self, points: np.ndarray) -> Geometry:
        return jax.tree.map(
            np.asarray, survey(self.model, self.loss, points, self.sample, self.sizes)
        )

    def _loss_of(self, prediction: np.ndarray) -> float:
        padded = np.pad(prediction, (0, len(self.sample.y) - self.count), "edge")
        return float(_loss_of(self.loss, padded, self.sample))

    def user_loss(self, prediction: np.ndarray, y: np.ndarray) -> float:
        if self.exact_loss:
            return self.exact_loss.mean(y - prediction)
        return float(_loss_of(self.written[1], prediction, Sample(None, y, None, {})))

    @property
    def _objective(self) -> "Objective":
        from regjax.exact.local import Objective

        parts = (self.predict, self.jacobian, self.value, self._loss_of, self.derivatives)
        return Objective(self.y, *parts, self.exact_loss)

    def optimum_from(self, start: np.ndarray, search: bool = True) -> "Optimum":
        from regjax.exact.local import local_optimum

        return local_optimum(self._objective, start, search)

    @cached_property
    def first(self) -> "Optimum":
        """The reference from `init`."""
        return self.optimum_from(self.init)

    @property
    def base_loss(self) -> float:  # type: ignore[override]
        return self.first.point.loss

    @property
    def unit(self) -> float:  # type: ignore[override]
        return self.first.point.unit

    @property
    def baseline(self) -> float:  # type: ignore[override]
        return self.base_loss / self.unit

    @cached_property
    def scoring(self) -> Rows:  # type: ignore[override]
        return self._as_rows(1 / self.unit)

    @property
    def score_rounding(self) -> float:
        return CANCELLING_GAP + 1e3 * self.first.point.loss_rounding / self.unit

    def allowed_gap(self, best: "Point") -> float:
        """Under `tol=auto`. A kinked loss must also come within 0.1% of the least."""
        if (
            self.run.smooth
        ):  # no fit is closer than its parameters' rounding allows, but it must be close
            return max(self.threshold, min(best.distance(4 * best.rounding) / best.unit, 1e-8))
        return min(self.threshold, max(1e-3 * best.loss / best.unit, 1e-12))

    def nearest_best(self, params: np.ndarray, scores: np.ndarray) -> int:
        """Of the starts with the least loss, the one that ended nearest to `init`: a wave has many aliases."""
        scores = np.nan_to_num(scores, nan=np.inf)
        tied = np.flatnonzero(
            scores <= scores.min() + 1e-11 * abs(scores.min() + self.baseline) + 1e-24
        )
        distances = np.abs(params[tied] - self.init) / np.where(
            self.init == 0, 1, np.abs(self.init)
        )
        return int(tied[np.nan_to_num(distances.sum(axis=1), nan=np.inf).argmin()])

    def starts(self, run: Settings) -> np.ndarray:
        """`init`, and then each parameter times a log-normal factor; one that is 0 gets a normal value."""
        draws = np.random.default_rng([run.seed, 2]).standard_normal((run.starts, len(self.init)))
        draws[0] = 0
        if (
            self.linear and run.starts > 1
        ):  # its parameters are regjax's own, so they move the fit by its spread
            spread = np.nan_to_num(self.geometry(self.init[None]).spread[0], nan=1.0)
            reach = np.exp(2 * np.roll(draws[:, :1], 1))  # some stay near, and some go far
            return self.init + draws * reach * spread / np.sqrt(np.mean(self.x**2, axis=1))
        return np.where(self.init == 0, draws, self.init * np.exp(draws))

    def mini_batches(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, None]:
        return self.x[:, order].swapaxes(0, 1), self.y[order], self.weight, None

    def coefficients(self, params: np.ndarray) -> np.ndarray:
        return params @ self.linear.to_user.T if self.linear else params

    def _exact(self, optimum: "Optimum") -> Exact:
        point, found = optimum.point, None
        residuals = self.y - point.fitted
        if self.squared and optimum.confirmed:
            q, r = np.linalg.qr(point.jacobian)
            found = influence([(q.T, residuals)], np.linalg.inv(r), np.abs(residuals).max() or 1.0)
        weak = tuple(self.names[index] for index in optimum.weak)
        return Exact(
            self.coefficients(point.params),
            point.loss,
            residuals,
            found,
            weak,
            optimum.confirmed,
            point.params,
        )

    def _best_optimum(self, params: np.ndarray, score: float) -> "Optimum":
        """The better of the references from `init` and from the trained point; the latter wins a tie."""
        first = self.first
        if not score < 1e12 * max(1.0, (self.value(self.init) - self.base_loss) / self.unit):
            return first
        nearby = self.optimum_from(params)
        tie = (
            1e-12 * abs(first.point.loss)
            + 1e-24 * self.unit
            + 16 * np.nan_to_num(first.point.loss_rounding)
        )
        handicap = tie if nearby.confirmed >= first.confirmed else -tie
        return nearby if nearby.point.loss <= first.point.loss + handicap else first

    def _gap(self, prediction: np.ndarray, loss: float, optimum: "Optimum") -> float:
        """A small gap is always measured between the two fits, so that it cannot come from the losses' rounding."""
        best, rise = optimum.point, loss - optimum.point.loss
        shift = prediction - best.fitted
        if self.exact_loss and not self.squared:
            return max(self.exact_loss.change(self.y - best.fitted, shift) / best.unit, 0.0)
        distance, hidden = (
            best.distance(shift),
            CANCELLING_GAP * best.unit + 1e3 * best.loss_rounding,
        )
        near = optimum.confirmed and (distance <= hidden or rise <= hidden)
        return (distance if near else max(rise, 0.0)) / best.unit

    def judge(self, params: np.ndarray, scores: np.ndarray) -> list[Judgement]:
        judgements = []
        for point, score in zip(params, scores):
            prediction, found = _evaluate(*self.written, point, self.plain)
            optimum, loss = self._best_optimum(point, score), float(found)
            gap, best = self._gap(np.asarray(prediction), loss, optimum), optimum.point
            slack = 1e-8 * (self.unit + abs(loss) + abs(self.base_loss)) + 100 * np.nan_to_num(
                best.loss_rounding
            )
            agree = abs(score * self.unit + self.base_loss - loss) <= slack or not gap < 1e12
            judgements.append(
                Judgement(
                    gap, loss, self._exact(optimum), bool(agree), best.unit, self.allowed_gap(best)
                )
            )
        return judgements

    def curve(self, params: np.ndarray, exact: Exact) -> Curve:
        if self.linear:
            return Curve(
                self.linear.mix @ params,
                self.linear.mix @ exact.params,
                0.0,
                self.linear.factored.basis,
            )
        root = (
            np.linalg.inv(np.linalg.qr(self.jacobian(exact.coefficients), mode="r"))
            if exact.influence
            else None
        )
        return Curve(
            params, exact.coefficients, root=root, shapes=self.shapes, function=self.function
        )

    def _steps(self, params: np.ndarray) -> np.ndarray:
        """For each parameter, a move that shifts the fit by a tenth of its spread, unless it has no effect."""
        effects = np.sqrt(np.mean(self.jacobian(params) ** 2, axis=0))
        most = np.where(
            (params == 0) | bool(self.linear), np.where(effects > 0, np.inf, 1.0), np.abs(params)
        )
        return np.fmin(self.first.point.spread / effects, most) / 10

    def probe(self) -> np.ndarray:
        """Beside the optimum: at the start a parameter may have no effect, and at the optimum the gradient is 0."""
        centre = self.first.point.params if self.first.confirmed else self.init
        shifted = centre + self._steps(centre) * np.random.default_rng(0).uniform(
            0.5, 1, len(centre)
        )
        return shifted if np.isfinite(self.value(shifted)) else self.init

    def check_gradient(self, found: np.ndarray, params: np.ndarray, rows: Rows) -> GradientCheck:
        value: Callable[[np.ndarray], float] = self.value
        weight = self.weight
        if self.run.batch_size:
            batch = Sample(
                rows.x[0], rows.y[0], None, self.loss_settings
            )  # the first batch is always full

            def value(at: np.ndarray) -> float:
                return float(_evaluate(self.model, self.loss, at, batch)[1])

        slopes = self.derivatives(params).slopes
        rounding = np.finfo(float).eps * (
            abs(value(params)) + np.mean(np.abs(slopes * self.predict(params)))
        )
        return against_differences(found / weight, params, value, self._steps(params), rounding)

    def optima(
        self, params: np.ndarray, scores: np.ndarray, most: int = 10
    ) -> list[dict[str, Any]]:
        """The distinct local optima where these runs ended, best first. Equal losses count as one optimum."""
        order = np.argsort(scores)[: np.isfinite(scores).sum()]
        apart = np.diff(scores[order]) > (1e-9 if self.squared else 2e-6) * (
            1 + np.abs(scores[order][1:])
        )
        groups = np.split(order, np.flatnonzero(apart) + 1) if len(order) else []
        found = []
        for group in groups[:1] + sorted(groups[1:], key=len, reverse=True)[: most - 1]:
            optimum = self.optimum_from(
                params[group[self.nearest_best(params[group], scores[group])]], search=False
            )
            point = optimum.point
            if (
                optimum.confirmed
                and abs(point.loss / self.unit - self.baseline - scores[group[0]]) <= 2e-6
            ):
                found.append(
                    {
                        "loss": point.loss,
                        "starts": len(group),
                        "coefficients": self.coefficients(point.params),
                    }
                )
        return sorted(found, key=lambda optimum: optimum["loss"])

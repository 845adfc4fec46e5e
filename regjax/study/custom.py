"""A fit with the user's own model or loss. It trains in the same loop; its optimum is a local one."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from regjax.configs import function_name, import_function
from regjax.core import losses
from regjax.core.functions import Keyed, fingerprint
from regjax.core.loop import Rows
from regjax.errors import InputError, Undetermined
from regjax.exact.losses import make_loss
from regjax.exact.squares import influence
from regjax.models import functions, user
from regjax.models.curve import Curve
from regjax.settings import SQUARED, Settings
from regjax.study.gradient import finite_difference_error
from regjax.study.problem import Exact, Judgement, Problem
from regjax.study.scaling import Scaling


def _checked(function: Callable[..., Any], name: str, shapes: list[tuple[int, ...]], wanted: str, *args: Any) -> Keyed:
    """Try a user's function on the starting point, and explain what is wrong with it."""
    try:
        key, shape = fingerprint(function, *args)
    except jax.errors.TracerBoolConversionError:
        raise InputError(f"{name} uses `if` on an array, which JAX cannot trace. Use jax.numpy.where.") from None
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError):
        raise InputError(f"{name} uses NumPy or math where JAX is needed. Use jax.numpy: jnp.exp for np.exp.") from None
    except Exception as error:
        raise InputError(
            f"{name} failed ({type(error).__name__}: {str(error).splitlines()[0]}). It must {wanted}."
        ) from error
    if shape not in shapes:
        raise InputError(f"{name} returned shape {shape}, not {shapes[0]}. It must {wanted}.")
    return Keyed(function, key)


def _mean(loss: Callable[..., Any], prediction: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.mean(loss(prediction, y))


def _value(model: Any, loss: Any, params: jax.Array, x: jax.Array, y: jax.Array, settings: dict[str, Any]) -> jax.Array:
    return loss(model(params, x), y, **settings)


@partial(jax.jit, static_argnums=0)
def _predict(model: Any, params: jax.Array, x: jax.Array) -> jax.Array:
    return model(params, x)


@partial(jax.jit, static_argnums=0)
def _jacobian(model: Any, params: jax.Array, x: jax.Array) -> jax.Array:
    return jax.jacfwd(model)(params, x)


@partial(jax.jit, static_argnums=(0, 1))
def _derivatives(model: Any, loss: Any, params: jax.Array, *data: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
    def both(at: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        value, gradient = jax.value_and_grad(partial(_value, model, loss))(at, *data)
        return gradient, (value, gradient)

    hessian, (value, gradient) = jax.jacfwd(both, has_aux=True)(params)
    return value, gradient, hessian


class Custom(Problem):
    """With a built-in model, `linear` supplies its features, and the parameters are their weights."""

    def __init__(self, x: np.ndarray, y: np.ndarray, run: Settings, linear: Scaling | None) -> None:
        self.run, self.y, self.linear, self.count = run, y, linear, len(y)
        self.loss_settings = {} if run.loss.name == "custom" else dict(run.loss.settings)
        self.exact_loss = None if run.loss.name == "custom" else make_loss(run.loss.name, **self.loss_settings)
        self.spread = float(y.std() or abs(y[0]) or 1.0)
        if linear:
            self.model, self.x = functions.combine, linear.scale * linear.features(x)
            self.names = functions.term_names(linear.factored.terms, linear.factored.names)
            self._shift = np.linalg.solve(linear.mix, linear.offset * linear.first) / linear.scale
            # The flat line at the mean is a start that any loss can take, a logarithm's too.
            self.init = linear.params(run.init) + self._shift
        else:
            self._take_model(x)
        self.data = jax.device_put((self.x, y, self.loss_settings), jax.devices("cpu")[0])
        start = self.predict(self.init)
        if not np.isfinite(start).all():
            self._refuse_start(function_name(run.model.get("function")), f"at row {np.argmin(np.isfinite(start)) + 1}")
        self.loss = getattr(losses, run.loss.name) if self.exact_loss else self._take_loss(start)
        try:
            value, gradient, _ = _derivatives(self.model, self.loss, self.init, *self.data)
        except (ValueError, TypeError, NotImplementedError) as error:
            raise InputError(f"JAX cannot differentiate the model and loss: {str(error).splitlines()[0]}") from error
        if not np.isfinite(value):
            self._refuse_start(function_name(run.loss.get("function") or "The loss"), "")
        if not np.isfinite(gradient).all():
            self._refuse_start(
                f"The derivative of {function_name(run.model.get('function') or run.loss.get('function'))}", ""
            )

        if self.exact_loss:
            self.unit = self.exact_loss.gap_unit(y)
        else:  # a user's loss need not be 0 at a perfect fit
            flat, perfect = self.user_loss(np.full_like(y, y.mean()), y), np.nan_to_num(self.user_loss(y, y))
            self.unit = next(abs(v) for v in (flat - perfect, float(value), 1.0) if np.isfinite(v) and v)
        self.squared = run.loss.name in SQUARED
        self.threshold = 1e-16 if self.squared else 1e-6
        # One weight for any units of y: the loss falls by about 1 as the fit goes from flat to perfect.
        self.weight = 1.0 if run.scaling == "none" else SQUARED.get(run.loss.name, 1.0) / self.unit
        self.rows = None if run.batch_size else Rows(self.x[None], y[None], self.weight)
        self.scoring = Rows(self.x[None], y[None], 1 / self.unit)

    def _take_model(self, x: np.ndarray) -> None:
        self.function = import_function(self.run.model.get("function"))
        self.init, self.shapes, self.names = user.flatten_init(self.run.init)
        self.x, name = np.ascontiguousarray(x.T), function_name(self.function)
        if len(self.init) > self.count:
            raise Undetermined(f"Too few rows: {self.count} cannot determine {len(self.init)} parameters.")
        model = partial(user.call, self.function, self.shapes)
        wanted = "take (params, x) and return one prediction a row; params is like init, and x is (n,) or (n, k)"
        self.model = _checked(model, name, [self.y.shape], wanted, self.init, self.x)
        try:  # JAX reads past the end of an array without a word; NumPy does not
            with np.errstate(all="ignore"):
                model(self.init, self.x)
        except IndexError as error:
            raise InputError(f"{name} reads past the end of init or of x's columns ({error}). Lengthen it.") from None
        except (AttributeError, TypeError):
            pass  # it uses what only JAX arrays have, such as .at

    def _take_loss(self, start: np.ndarray) -> Keyed:
        function = import_function(self.run.loss.get("function"))
        wanted = "take (prediction, y) and return the mean loss, or one loss a row"
        keyed = _checked(function, function_name(function), [(), self.y.shape], wanted, start, self.y)
        return Keyed(partial(_mean, function), keyed.key)

    def _refuse_start(self, name: str, where: str) -> None:
        raise InputError(
            f"{name} is NaN or infinite at the start{' ' * bool(where)}{where}. Give an init where it is finite."
        )

    def predict(self, params: np.ndarray) -> np.ndarray:
        return np.asarray(_predict(self.model, params, self.data[0]))

    def jacobian(self, params: np.ndarray) -> np.ndarray:
        return np.asarray(_jacobian(self.model, params, self.data[0]))

    def value(self, params: np.ndarray) -> float:
        return self.user_loss(self.predict(params), self.y)

    def user_loss(self, prediction: np.ndarray, y: np.ndarray) -> float:
        return self.exact_loss.mean(y - prediction) if self.exact_loss else float(_predict(self.loss, prediction, y))

    def _second_order(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, gradient, hessian = _derivatives(self.model, self.loss, params, *self.data)
        return np.asarray(gradient), np.asarray(hessian)

    def optimum_from(self, start: np.ndarray, search: bool = True) -> Any:
        from regjax.exact.local import Objective, local_optimum  # SciPy's solvers are slow to import

        parts = (self.predict, self.jacobian, self.value, self._second_order)
        return local_optimum(Objective(self.y, *parts, self.exact_loss, self.unit), start, search)

    @cached_property
    def first(self) -> Any:
        """The reference from `init`."""
        return self.optimum_from(self.init)

    @property
    def base_loss(self) -> float:  # type: ignore[override]
        return float(self.first.loss)

    @property
    def baseline(self) -> float:  # type: ignore[override]
        return self.base_loss / self.unit

    def allowed_gap(self, least: float) -> float:
        """Under `tol=auto`. Other losses than squared ones must also come within 0.1% of the least."""
        return self.threshold if self.squared else min(self.threshold, max(1e-3 * abs(least) / self.unit, 1e-12))

    def nearest_best(self, params: np.ndarray, scores: np.ndarray) -> int:
        """Of the starts with the least loss, the one that ended nearest to `init`: a wave has many aliases."""
        scores = np.nan_to_num(scores, nan=np.inf)
        tied = np.flatnonzero(scores <= scores.min() + 1e-11 * abs(scores.min() + self.baseline) + 1e-24)
        distances = np.abs(params[tied] - self.init) / np.where(self.init == 0, 1, np.abs(self.init))
        return int(tied[np.nan_to_num(distances.sum(axis=1), nan=np.inf).argmin()])

    def starts(self, run: Settings) -> np.ndarray:
        """`init`, and then each parameter times a log-normal factor; one that is 0 gets a normal value."""
        draws = np.random.default_rng([run.seed, 2]).standard_normal((run.starts, len(self.init)))
        draws[0] = 0
        return np.where(self.init == 0, draws, self.init * np.exp(draws))

    def mini_batches(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, None]:
        return self.x[:, order].swapaxes(0, 1), self.y[order], self.weight, None

    def coefficients(self, params: np.ndarray) -> np.ndarray:
        return self.linear.coefficients(params - self._shift) if self.linear else params

    def _exact(self, optimum: Any) -> Exact:
        residuals, found = self.y - optimum.fitted, None
        if self.squared and optimum.confirmed:
            q, r = np.linalg.qr(self.jacobian(optimum.params))
            found = influence([(q.T, residuals)], np.linalg.inv(r), np.abs(residuals).max() or 1.0)
        weak = tuple(self.names[index] for index in optimum.weak)
        return Exact(
            self.coefficients(optimum.params), optimum.loss, residuals, found, weak, optimum.confirmed, optimum.params
        )

    def judge(self, params: np.ndarray, scores: np.ndarray) -> list[Judgement]:
        """By the better of the references from `init` and from the trained point; the latter wins a tie."""
        judgements = []
        for point, score in zip(params, scores):
            loss, best = self.value(point), self.first
            if score < 1e12 * max(1.0, self.value(self.init) / self.unit):
                nearby = self.optimum_from(point)
                tie = 1e-12 * abs(best.loss) + 1e-24 * self.unit
                best = (
                    nearby
                    if nearby.loss <= best.loss + tie * (1 if nearby.confirmed >= best.confirmed else -1)
                    else best
                )
            gap = (loss - best.loss) / self.unit
            agree = abs(score + self.baseline - loss / self.unit) <= 1e-8 * (1 + abs(loss) / self.unit)
            if self.squared and gap < 1e-12:  # under here the losses cancel, but the fits do not
                gap = self.user_loss(self.predict(point), best.fitted) / self.unit
            judgements.append(Judgement(max(gap, 0.0), loss, self._exact(best), bool(agree or not gap < 1e100)))
        return judgements

    def curve(self, params: np.ndarray, exact: Exact) -> Curve:
        if self.linear:
            trained, best = (self.linear.weights(each - self._shift) for each in (params, exact.params))
            return Curve(trained, best, self.linear.factored.centre, self.linear.factored.basis)
        root = np.linalg.inv(np.linalg.qr(self.jacobian(exact.coefficients), mode="r")) if exact.influence else None
        return Curve(params, exact.coefficients, root=root, shapes=self.shapes, function=self.function)

    def gradient_error(self) -> tuple[float, bool]:
        point = self.init * np.random.default_rng(0).uniform(0.99, 1.01, len(self.init))  # init may be the optimum
        point = point if np.isfinite(self.value(point)) else self.init
        error = finite_difference_error(self.value, self._second_order(point)[0], point)
        return error, error <= 1e-4

    def optima(self, params: np.ndarray, scores: np.ndarray, most: int = 10) -> list[dict[str, Any]]:
        """The distinct local optima where these runs ended, best first. Equal losses count as one optimum."""
        order = np.argsort(scores)[: np.isfinite(scores).sum()]
        apart = np.diff(scores[order]) > (1e-9 if self.squared else 2e-6) * (1 + np.abs(scores[order][1:]))
        groups = np.split(order, np.flatnonzero(apart) + 1) if len(order) else []
        found = []
        for group in groups[:1] + sorted(groups[1:], key=len, reverse=True)[: most - 1]:
            optimum = self.optimum_from(params[group[self.nearest_best(params[group], scores[group])]], search=False)
            if optimum.confirmed and abs(optimum.loss / self.unit - self.baseline - scores[group[0]]) <= 2e-6:
                found.append(
                    {"loss": optimum.loss, "starts": len(group), "coefficients": self.coefficients(optimum.params)}
                )
        return sorted(found, key=lambda optimum: optimum["loss"])

"""The reference for a problem that is not convex: a second-order solver, and its tests."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from regjax.exact.kinked import robust
from regjax.exact.linear.squares import Influence, influence
from regjax.exact.local import trust
from regjax.exact.local.plateaus import FLAT, flattest, weak_parameters
from regjax.exact.local.point import (
    KINKED_DONE,
    KINKED_SETTLED,
    NO_RISE,
    SETTLED,
    Objective,
    Point,
    Restriction,
    measure,
    whitening,
)
from regjax.exact.local.runaway import Escape, find_escape
from regjax.exact.local.separation import Separation, separation_from
from regjax.exact.losses import ExactLoss
from regjax.exact.optimum import Optimum
from regjax.numerics.arrays import Flags, Params, Square
from regjax.numerics.stacks import DEPENDENT

# The unit of the gap is at most this many times the cost of the cheapest way to move the fit by its
# spread. A small gap then means a close fit even on rows that the loss cares little for.
_UNEVEN = 100.0

_NEWTON_STEPS, _HALVINGS = 20, 40
_TIGHTEST = 1e-15  # the tolerance that SciPy's least_squares accepts
_ROUNDED_KINK = 0.01  # in spreads: where a kink is smoothed, for a start
_TOUCHING = 1e-7  # in spreads: a fit this close to the one on a bound is put there


class _Limits(NamedTuple):
    evaluations: int  # of least squares
    trust_steps: int  # under a user's loss
    attempts: int  # a solver's coordinates suit its start, so from far away it must start anew
    linear_programs: int


# Most fits need no more than the first, and one that runs away would use up any.
_BRIEF, _FULL = _Limits(150, 50, 2, 20), _Limits(3000, 200, 5, 200)


class Minimum(NamedTuple):
    point: Point
    weak: list[int]  # parameters that the data do not determine here
    is_confirmed: bool  # by the first- and second-order conditions
    escape: Escape | None = None  # if there is no minimum, since parameters run away
    separation: Separation | None = None  # or since the model separates the rows


def _negligible(point: Point) -> float:
    """The gain that a smooth loss may still promise at its optimum."""
    return SETTLED * point.unit + point.distance(4 * point.rounding)


def _meets_bound(objective: Objective, before: Params, after: Params) -> bool:
    return bool((objective.box.touches(after) & (after != before)).any())


def _newton(objective: Objective, start: Point) -> tuple[Params, bool]:
    """Solvers stop with the loss, at half of float64's digits. The gradient gives the rest."""
    frame, params = whitening(start.weighted_jacobian), start.params
    best, least_promise = params, np.inf
    ceiling = start.loss + NO_RISE * (abs(start.loss) + start.unit) + 16 * start.loss_rounding
    for _ in range(_NEWTON_STEPS):
        found = objective.derivatives(params)
        gradient, hessian = frame.T @ found.gradient, frame.T @ found.hessian @ frame
        if not (np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian)[0] > FLAT):
            break
        step = np.linalg.solve(hessian, gradient)
        if not (gradient @ step < least_promise and objective.value(params) <= ceiling):
            break
        best, least_promise = params, float(gradient @ step)
        params = objective.box.advance(best, -frame @ step)
        if _meets_bound(objective, best, params) and objective.value(params) <= ceiling:
            return params, False
    return best, least_promise <= _negligible(start)


def _kinked_step(objective: Objective, loss: ExactLoss, point: Point) -> tuple[Params, float]:
    """To the optimum of the linearized fit, and the gain that it promises."""
    r, frame = objective.y - point.fitted, whitening(point.jacobian)
    step = frame @ robust.minimize((point.jacobian @ frame).T, r, loss, objective.weights)[0]
    return step, -loss.change(r, point.jacobian @ step, objective.weights)


def _linear_programs(
    objective: Objective, loss: ExactLoss, params: Params, effort: _Limits
) -> tuple[Params, bool]:
    """Gauss-Newton for a kinked loss: solve the linearized fit, and halve until the loss falls."""
    for _ in range(effort.linear_programs):
        point = measure(objective, params)
        if weak_parameters(objective, point):
            break
        r, (step, promised) = objective.y - point.fitted, _kinked_step(objective, loss, point)
        for share in 0.5 ** np.arange(_HALVINGS):
            moved = objective.box.advance(params, share * step)
            if loss.change(r, objective.predict(moved) - point.fitted, objective.weights) < 0:
                params = moved
                break
        if _meets_bound(objective, point.params, params):
            break
        if promised <= KINKED_DONE * point.unit or params is point.params:
            return params, promised <= KINKED_SETTLED * point.unit
    return params, False


def _descend_residuals(
    objective: Objective, loss: ExactLoss, start: Params, effort: _Limits
) -> Params:
    """Trust-region least squares, with any kink smoothed."""
    spread = loss.spread(objective.y)
    scale = np.sqrt(objective.weights) / spread
    robust_form = {}
    if not loss.is_quadratic:
        reach = min(loss.curved_reach / spread, 1e9) or _ROUNDED_KINK
        robust_form = {"loss": "soft_l1", "f_scale": reach}
    return least_squares(
        lambda params: scale * (objective.predict(params) - objective.y),
        start,
        lambda params: scale[:, None] * objective.jacobian(params),
        bounds=objective.box,
        x_scale=np.where(start == 0, 1.0, np.abs(start)),
        ftol=_TIGHTEST,
        xtol=_TIGHTEST,
        gtol=_TIGHTEST,
        max_nfev=effort.evaluations,
        **robust_form,
    ).x


def _trust_frame(objective: Objective, params: Params) -> Square:
    """Coordinates in which a step of 1 moves the fit by about its own spread."""
    jacobian, fitted = objective.jacobian(params), objective.predict(params)
    norms = np.sqrt(np.mean(jacobian**2, axis=0))
    norms = np.where(norms > 0, norms, 1.0)
    triangle = np.linalg.qr(jacobian / norms / np.sqrt(len(fitted)), mode="r")
    _, sizes, directions = np.linalg.svd(triangle)
    return (fitted.std() or 1.0) * directions.T / np.maximum(sizes, DEPENDENT) / norms[:, None]


def _trust_newton(objective: Objective, start: Params, effort: _Limits) -> Params:
    """A parameter that steps beyond a bound counts as on it, and there the loss is flat in it."""
    frame, box = _trust_frame(objective, start), objective.box

    def value(step: Params) -> float:
        return objective.value(box.clip(start + frame @ step))

    def derivatives(step: Params) -> tuple[Params, Square]:
        moved = start + frame @ step
        found = objective.derivatives(box.clip(moved))
        inside = frame * (box.clip(moved) == moved)[:, None]
        return inside.T @ found.gradient, inside.T @ found.hessian @ inside

    step = trust.minimize(value, derivatives, len(start), effort.trust_steps)
    return box.clip(start + frame @ step)


def _descend_own_loss(objective: Objective, start: Params, effort: _Limits) -> Params:
    """In the parameters that no bound holds back."""
    sides = objective.box.sides(start)
    is_held = sides * objective.derivatives(start).gradient < 0
    if is_held.all():
        return start
    free = Restriction(objective, start, ~is_held)
    return free.placed(_trust_newton(free.objective, free.start, effort))


def _descend(objective: Objective, start: Params, effort: _Limits) -> Params:
    try:
        if objective.loss:
            ended = _descend_residuals(objective, objective.loss, start, effort)
        else:
            ended = _descend_own_loss(objective, start, effort)
    except ValueError:  # SciPy refuses a point where the model or its derivative is not finite
        return start
    return min(ended, start, key=objective.value)  # smoothing a kink can lead away from it


def _onto_bounds(objective: Objective, params: Params) -> Params:
    """Solvers only approach a bound. Put each parameter on one that it has all but reached."""
    low, high = objective.box
    nearest = np.where(params - low < high - params, low, high)
    if np.isinf(nearest).all():
        return params
    point = measure(objective, params)
    for index in np.flatnonzero(np.isfinite(nearest)):
        moved = np.where(np.arange(len(params)) == index, nearest, params)
        if np.abs(objective.predict(moved) - point.fitted).max() <= _TOUCHING * point.spread:
            params = moved
    return params


def _polish_free(objective: Objective, params: Params, effort: _Limits) -> Minimum:
    """It ends early, and unconfirmed, where a parameter meets a bound."""
    has_settled = False
    if not len(params):
        has_settled = True
    elif objective.loss and not objective.loss.is_quadratic:
        params, has_settled = _linear_programs(objective, objective.loss, params, effort)
    else:
        point = measure(objective, params)
        if point.curvatures.any() and not weak_parameters(objective, point):
            params, has_settled = _newton(objective, point)
    point = measure(objective, params)
    weak = weak_parameters(objective, point)
    is_confirmed = bool(has_settled and not weak)
    if is_confirmed and len(params) and not objective.loss:
        point = point._replace(unit=min(point.unit, _UNEVEN * flattest(point)[0]))
    return Minimum(point, weak, is_confirmed)


def _pulls_inwards(objective: Objective, params: Params, is_free: Flags, index: int) -> bool:
    """Whether the loss would fall if this parameter left its bound, and the free ones followed."""
    released = Restriction(objective, params, is_free | (np.arange(len(params)) == index))
    point, position = measure(released.objective, released.start), int(is_free[:index].sum())
    loss, side = objective.loss, objective.box.sides(params)[index]
    if loss and not loss.is_quadratic:  # on a kink, the slope by one parameter says nothing
        try:
            step, promised = _kinked_step(released.objective, loss, point)
        except np.linalg.LinAlgError:  # the parameter has no effect
            return False
        return bool(side * step[position] < 0 and promised > KINKED_DONE * point.unit)
    slope = side * objective.derivatives(params).gradient[index]
    if weak_parameters(released.objective, point) or not point.curvatures.any():
        return bool(slope * np.abs(params[index] or 1.0) > KINKED_SETTLED * point.unit)
    promised = np.sum((slope * whitening(point.weighted_jacobian)[position]) ** 2)
    return bool(slope > 0 and promised > _negligible(point))


def _polish(objective: Objective, params: Params, effort: _Limits) -> Minimum:
    """At an optimum the free parameters are level, and each of the others presses on its bound."""
    params = _onto_bounds(objective, params)
    is_free = ~objective.box.touches(params)
    for _ in range(2 * len(params) + 1):  # enough for each to meet a bound and to leave one
        free = Restriction(objective, params, is_free)
        found = _polish_free(free.objective, free.start, effort)
        params, is_confirmed = free.placed(found.point.params), False
        if _meets_bound(objective, free.params, params):
            is_free = ~objective.box.touches(params)
            continue
        held = np.flatnonzero(~is_free).tolist() if found.is_confirmed else []
        leaving = [index for index in held if _pulls_inwards(objective, params, is_free, index)]
        if not leaving:
            is_confirmed = found.is_confirmed
            break
        is_free = is_free | (np.arange(len(params)) == leaving[0])
    point = found.point._replace(params=params, jacobian=objective.jacobian(params))
    return Minimum(point, np.flatnonzero(free.is_free)[found.weak].tolist(), is_confirmed)


def _search(objective: Objective, start: Params, effort: _Limits) -> Minimum:
    for _ in range(effort.attempts):
        ended = _descend(objective, start, effort)
        minimum = _polish(objective, ended, effort)
        if minimum.is_confirmed or objective.loss or np.array_equal(ended, start):
            break
        start = ended
    return minimum


def brief_minimum(objective: Objective, start: Params) -> Minimum:
    """Search with little effort, from a start that is already near."""
    return _search(objective, start, _BRIEF)


def brief_solver(objective: Objective, start: Params) -> Params:
    return brief_minimum(objective, start).point.params


def escape_from(objective: Objective, params: Params) -> Escape | None:
    """If the valley that this point lies in falls for ever."""
    with np.errstate(all="ignore"):
        try:
            return find_escape(objective, params, brief_solver)
        except np.linalg.LinAlgError:  # the profile has left the range of float64
            return None


def local_minimum(objective: Objective, start: Params, search: bool = True) -> Minimum:
    """Without `search`, only polish a point that should already be at one."""
    start = objective.box.clip(start)
    with np.errstate(all="ignore"):
        if not search:
            return _polish(objective, start, _FULL)
        for effort in (_BRIEF, _FULL):
            minimum = _search(objective, start, effort)
            # This comes first, since a slope that has rounded to 0 can pass for an optimum.
            if separation := separation_from(objective, minimum.point.params):
                point = minimum.point._replace(unit=separation.fall)  # no curvature is left
                return Minimum(point, minimum.weak, is_confirmed=False, separation=separation)
            if minimum.is_confirmed:
                break
            if escape := escape_from(objective, minimum.point.params):
                return minimum._replace(escape=escape)
        return minimum


def _influence(objective: Objective, point: Point, is_free: Flags) -> tuple[Influence, Square]:
    """From the free parameters. The others have no error, and add none to a prediction."""
    scale = np.sqrt(objective.weights)
    q, r = np.linalg.qr(scale[:, None] * point.jacobian[:, is_free])
    root, weighted = np.zeros((len(is_free), len(r))), scale * (objective.y - point.fitted)
    root[is_free] = np.linalg.inv(r)
    found = influence([(q.T, weighted)], root[is_free], np.abs(weighted).max() or 1.0)
    errors = np.full((2, len(is_free)), np.nan)
    errors[:, is_free] = found.unit_errors, found.robust_errors
    return found._replace(unit_errors=errors[0], robust_errors=errors[1]), root


def as_optimum(
    objective: Objective, minimum: Minimum, names: Sequence[str], coefficients: Params
) -> Optimum:
    """Under a squared loss, its uncertainty comes from the Jacobian."""
    point, found, root = minimum.point, None, None
    sides = objective.box.sides(point.params)
    if objective.loss and objective.loss.is_quadratic and minimum.is_confirmed and not sides.all():
        found, root = _influence(objective, point, sides == 0)
    return Optimum(
        coefficients=coefficients,
        loss=point.loss,
        unit=point.unit,
        level=0.0,
        fitted=point.fitted,
        residuals=objective.y - point.fitted,
        is_global=False,
        is_confirmed=minimum.is_confirmed,
        influence=found,
        weak=tuple(names[index] for index in minimum.weak),
        params=point.params,
        root=root,
        on_bounds={
            name: "lower" if side < 0 else "upper" for name, side in zip(names, sides) if side
        },
        runaway=minimum.escape.named(names) if minimum.escape else None,
    )

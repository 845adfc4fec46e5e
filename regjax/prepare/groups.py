"""Prepares a stack of groups for the training loop, and converts back to each group's own units.

The basis, the centre, the spread and the flat start are those of a single fit, with a first axis
for the groups.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np

from regjax.core.functions import Keyed
from regjax.core.geometry import Function, Sample
from regjax.core.lanes import Tiles
from regjax.core.singular import guard_singularities
from regjax.core.stacked import StackedFunctions
from regjax.errors import InputError
from regjax.models.basis import FittedBasis
from regjax.models.formula_function import FormulaFunction
from regjax.models.newton import NewtonBasis, newton_basis
from regjax.models.user import FlatModel
from regjax.numerics.arrays import (
    Flags,
    Floats,
    GroupFeatures,
    GroupParams,
    GroupSquares,
    Indices,
    Params,
    PerGroup,
)
from regjax.numerics.stacks import Sizes, is_own_row, orthonormal, sizes_of
from regjax.prepare import surface
from regjax.prepare.flat import flat_start
from regjax.prepare.scales import centre_of, loss_scale, step_spread
from regjax.prepare.stack import Stack
from regjax.problem import Problem

# Takes some groups and their parameters, and says whether an optimum lies near each.
HasOptimum = Callable[[Indices, GroupParams], Flags]


class TracedFunctions(NamedTuple):
    """The model and the loss that all the groups share, in the form that the loop compiles."""

    model: Function
    loss: Function
    is_rowwise: bool  # whether rows can be padded, and weighted


def _guarded(model: FlatModel, key: object) -> Function:
    return Keyed(guard_singularities(model, quick_powers=True), ("for groups", key))


def trace_functions(example: Problem) -> TracedFunctions:
    """Trace the model and the loss on one group, to explain a mistake in them before training."""
    model, loss, predict = example.model, example.loss, example.model.predict
    if loss.is_analytic and not isinstance(predict, FlatModel):
        return TracedFunctions(predict, loss.function, True)
    if (
        loss.is_analytic
        and isinstance(predict, FlatModel)
        and isinstance(predict.function, FormulaFunction)
    ):
        return TracedFunctions(_guarded(predict, repr(predict)), loss.function, True)
    if model.terms:  # only the loss is the user's, so any features serve
        features = np.random.default_rng(0).random((example.count, len(model.terms)))
        example = replace(example, data=replace(example.data, x=features))
    near = np.zeros(len(model.names)) if model.init is None else np.nan_to_num(model.init, nan=1.0)
    fast, is_rowwise = surface.trial_functions(example, near)
    is_rowwise = is_rowwise and surface.ignores_other_rows(fast, near, example.count)
    if example.data.weights is not None and not (is_rowwise or loss.is_analytic):
        raise InputError("A loss must be a mean of one loss a row, for rows to have weights.")
    if isinstance(predict, FlatModel) and isinstance(fast.model, Keyed):
        return TracedFunctions(_guarded(predict, fast.model.key), fast.loss, is_rowwise)
    return TracedFunctions(predict, fast.loss, is_rowwise)


class Whitened(NamedTuple):
    """A linear model's features, and the matrix that whitens them.

    The training parameters p predict levels + (mix @ p) @ features.
    """

    features: GroupFeatures  # in each group's basis
    mix: GroupSquares
    is_dependent: Annotated[Flags, "groups terms"]  # the terms that the rows do not determine


@dataclass(frozen=True)
class PreparedGroups:
    """A stack of groups, ready to train. It is to groups what `Prepared` is to a single fit."""

    problem: Problem  # with the rows of all the groups
    stack: Stack
    functions: StackedFunctions
    tiles: Tiles
    sample: Sample  # what trains: a linear model's whitened features, and y less the levels
    sizes: Sizes  # of y, which gaps are measured against
    levels: PerGroup  # what is subtracted from y
    scale: PerGroup  # what the loss is multiplied by
    bases: NewtonBasis | None = None
    whitened: Whitened | None = None

    def weights(self, groups: np.ndarray | slice, params: GroupParams) -> GroupParams:
        """Turn the training parameters of these groups into the weights of their curves."""
        return np.matvec(self.whitened.mix[groups], params) if self.whitened else params

    def linear_starts(
        self, given: Params | None, evaluate: Callable[[Indices, GroupParams], tuple[Any, PerGroup]]
    ) -> GroupParams:
        """Return the training parameters that a linear model starts from, in each group.

        They are those of the `given` coefficients, or else of a flat line. `evaluate` takes some
        groups and their weights, and returns their fitted values and their losses.
        """
        assert self.bases and self.whitened
        count, size = self.whitened.is_dependent.shape
        if given is not None:
            coefficients = given - np.outer(self.levels, np.eye(size)[0])
            weights = np.matvec(self.bases.raw.into(self.bases), coefficients)
            is_singular = np.reshape(self.whitened.is_dependent.any(axis=1), (count, 1, 1))
            mix = np.where(is_singular, np.eye(size), self.whitened.mix)
            return np.asarray(np.linalg.solve(mix, weights[..., None]))[..., 0]
        if self.problem.is_analytic:
            return np.zeros((count, size))
        everyone, has_intercept = np.arange(count), self.problem.model.has_intercept

        def loss_at(params: GroupParams) -> PerGroup:
            return evaluate(everyone, self.weights(everyone, params))[1]

        return flat_start(self.sample.x, self.stack.y, loss_at, has_intercept, self.stack.counts)


def _fit_basis(problem: Problem, stack: Stack) -> tuple[FittedBasis | None, Floats]:
    """Fit any `Basis` to each group's own rows, and compute the (groups, rows, columns)."""
    basis, shared = problem.model.basis, problem.fitted_basis
    if basis is None or shared is None:
        return None, stack.x.mT
    # A group whose rows the basis cannot take keeps columns of zeros, which make it undetermined.
    learned = np.full((len(stack.y), len(shared.learned)), np.nan)
    columns = np.zeros((*stack.y.shape, shared.width))
    for group, (x, count) in enumerate(zip(stack.x.mT, stack.counts)):
        try:
            own = basis.fitted_to(x[:count], shared.indicators, shared.width)
            found = own.columns(x)
        except InputError:
            continue
        if own.shapes != shared.shapes:
            raise InputError(f"What {own.name} learns must have the same shapes in every group.")
        if np.isfinite(found).all():
            learned[group], columns[group] = own.learned, found
    return replace(shared, learned=learned), columns


def blank_bases(problem: Problem, count: int) -> NewtonBasis | None:
    """Make the bases of `count` groups that did not train, with NaN for every number."""
    terms, source = problem.model.terms, problem.fitted_basis
    if terms is None:
        return None
    blank = np.full((count, len(problem.column_names), max(map(len, terms))), np.nan)
    source = source and replace(source, learned=np.full((count, len(source.learned)), np.nan))
    return NewtonBasis(terms, blank, blank, source)


def prepare_groups(
    problem: Problem, stack: Stack, traced: TracedFunctions, tiles: Tiles
) -> PreparedGroups:
    """Centre, whiten and scale each group by the rules of a single fit."""
    loss, (count, length) = problem.loss, stack.y.shape
    shares = stack.shares
    if problem.data.weights is not None and not problem.is_linear:
        shares = is_own_row(stack.y, stack.counts) / stack.counts[:, None]  # as in a `LossSurface`
    sizes = sizes_of(stack.y, shares, robust=loss.is_kinked)
    # A user's loss may want logarithms, or odds, so y's sizes say nothing of its predictions.
    scale = loss.multiple / (loss.of_size(sizes.spread) if loss.is_analytic else np.ones(count))
    x, levels, bases, whitened = stack.x, centre_of(problem, stack), None, None
    if problem.model.terms:
        source, columns = _fit_basis(problem, stack)
        bases = newton_basis(columns, problem.model.terms, source, stack.counts)
        features = bases.of_columns(columns)
        # A single fit finds the same root, as the inverse of its `Factor`, in blocks of rows.
        found = orthonormal(features * np.sqrt(stack.shares)[:, None])
        spread = step_spread(problem, levels, columns, stack)
        mix = found.root * spread[:, None, None]
        x, whitened = mix.mT @ features, Whitened(features, mix, found.is_dependent)
        if loss.is_analytic:
            scale = loss_scale(loss, spread)
    has_weights = traced.is_rowwise or problem.data.weights is not None
    weights = stack.shares * length if has_weights else None
    sample = Sample(x, stack.y - levels[:, None], weights, loss.traced_settings)
    functions = StackedFunctions(traced.model, traced.loss, loss.shape)
    return PreparedGroups(
        problem, stack, functions, tiles, sample, sizes, levels, scale, bases, whitened
    )

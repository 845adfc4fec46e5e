"""A stack of groups as the loop sees it, with the way back to each group's own units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np

from regjax.core.functions import Keyed
from regjax.core.geometry import Function, Sample
from regjax.core.lanes import Tiles
from regjax.core.singular import guard_singularities
from regjax.core.stacked import StackedFunctions
from regjax.errors import InputError
from regjax.models.basis import GroupBases
from regjax.models.formula_function import FormulaFunction
from regjax.models.functions import features
from regjax.models.user import FlatModel
from regjax.numerics.arrays import (
    Flags,
    GroupFeatures,
    GroupParams,
    GroupSquares,
    Indices,
    PerGroup,
)
from regjax.numerics.stacks import Sizes, orthonormal, sizes_of
from regjax.prepare import surface
from regjax.prepare.stack import Stack
from regjax.problem import Problem

HasOptimum = Callable[[Indices, GroupParams], Flags]  # whether one lies near these groups' points


class TracedFunctions(NamedTuple):
    model: Function
    loss: Function
    is_rowwise: bool  # whether rows can be padded, and weighted


def _guarded(model: FlatModel, key: object) -> Function:
    return Keyed(guard_singularities(model, quick_powers=True), ("for groups", key))


def trace_functions(example: Problem) -> TracedFunctions:
    """On one group, so that a mistake in a user's function is explained before any training."""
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
        example = replace(
            example, data=replace(example.data, x=features(example.data.x, model.terms).T)
        )
    near = np.zeros(len(model.names)) if model.init is None else np.nan_to_num(model.init, nan=1.0)
    fast, is_rowwise = surface.trial_functions(example, near)
    is_rowwise = is_rowwise and surface.ignores_other_rows(fast, near, example.count)
    if example.data.weights is not None and not (is_rowwise or loss.is_analytic):
        raise InputError("A loss must be a mean of one loss a row, for rows to have weights.")
    if isinstance(predict, FlatModel) and isinstance(fast.model, Keyed):
        return TracedFunctions(_guarded(predict, fast.model.key), fast.loss, is_rowwise)
    return TracedFunctions(predict, fast.loss, is_rowwise)


class Whitened(NamedTuple):
    """A linear model's training parameters p predict levels + (mix @ p) @ features."""

    features: GroupFeatures  # in each group's basis
    mix: GroupSquares
    is_dependent: Annotated[Flags, "groups terms"]


@dataclass(frozen=True)
class PreparedGroups:
    problem: Problem  # of all the groups' rows
    stack: Stack
    functions: StackedFunctions
    tiles: Tiles
    sample: Sample  # what trains: a linear model's whitened features, and y less the levels
    sizes: Sizes
    levels: PerGroup
    scale: PerGroup  # of the loss, which makes that of a flat line about 1
    bases: GroupBases | None = None
    whitened: Whitened | None = None

    def weights(self, groups: np.ndarray | slice, params: GroupParams) -> GroupParams:
        """Of these groups' curves, from their training parameters."""
        return np.matvec(self.whitened.mix[groups], params) if self.whitened else params


def group_bases(problem: Problem, stack: Stack) -> GroupBases | None:
    """Without an intercept, no term could make up for a shift."""
    if problem.model.terms is None:
        return None
    centres = np.matvec(stack.x, stack.shares) * problem.model.has_intercept
    reach = np.abs(stack.x - centres[..., None]).max(axis=2)
    return GroupBases(problem.model.terms, centres, np.where(reach > 0, reach, 1.0))


def prepare_groups(
    problem: Problem, stack: Stack, traced: TracedFunctions, tiles: Tiles
) -> PreparedGroups:
    loss, (count, length) = problem.loss, stack.y.shape
    sizes = sizes_of(stack.y, stack.shares, robust=loss.is_kinked)
    # A user's loss may want logarithms, or odds, so y's sizes say nothing of its predictions.
    scale = loss.multiple / loss.of_size(sizes.spread) if loss.is_analytic else np.ones(count)
    x, levels, whitened = stack.x, np.zeros(count), None
    if bases := group_bases(problem, stack):
        powers = bases.features(stack.x)
        found = orthonormal(powers * np.sqrt(stack.shares)[:, None])
        mix = found.root * (sizes.spread[:, None, None] if loss.is_analytic else 1.0)
        x, whitened = mix.mT @ powers, Whitened(powers, mix, found.is_dependent)
        if loss.is_analytic and problem.model.has_intercept:
            levels = sizes.centre
    has_weights = traced.is_rowwise or problem.data.weights is not None
    weights = stack.shares * length if has_weights else None
    sample = Sample(x, stack.y - levels[:, None], weights, loss.traced_settings)
    functions = StackedFunctions(traced.model, traced.loss, loss.shape)
    return PreparedGroups(
        problem, stack, functions, tiles, sample, sizes, levels, scale, bases, whitened
    )

"""The record of a fit of groups. There may be millions of groups, so each fact is an array."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regjax.config.options import checked
from regjax.data.join_report import JoinReport
from regjax.data.labels import Names
from regjax.inference.uncertainty import USUAL_LEVEL, ErrorKind, t_multiplier
from regjax.models.newton import NewtonBasis
from regjax.numerics.arrays import Flags, Floats, GroupParams, GroupSquares, Indices, PerGroup
from regjax.records.fit import FitRecord, FittedModel, Options, RowCounts
from regjax.status import Cause, Status

Words = NDArray[np.str_]
PerInput = Annotated[Floats, "groups columns"]

# A run ties with its reference if their fitted values are further `apart` than this...
_TIED_APART = 1e-5
# ...while the gap between their losses is below this.
_TIED_GAP = 1e-11
# A standard error is loose only if it is more than this many times the groups' median one.
_LOOSE_FACTOR = 10


class GroupFits(NamedTuple):
    """The numbers of every group's fit, which groups.npz holds.

    Each array's first axis is the group, and what a group lacks is NaN. A new field also needs a
    value in `unfitted` unless that is one NaN for each group. Older files get that value too.
    """

    status: Words
    cause: Words  # empty if it converged
    involved: Annotated[Flags, "groups parameters"]  # which parameters the cause concerns
    rows: Indices
    steps: Indices
    loss: PerGroup
    exact_loss: PerGroup
    gap: PerGroup
    threshold: PerGroup  # the gap that counts as converged
    apart: PerGroup  # the fitted values' distance from the optimum's, relative to their spread
    is_confirmed: Flags  # whether the reference found an optimum
    is_consistent: Flags  # whether it and the loop agree about the loss
    gradient_error: PerGroup
    gradient_passed: Flags
    mse: PerGroup
    mae: PerGroup
    r2: PerGroup
    # The next three are as in a `Curve`. A linear model's weights are in each group's own basis.
    weights: GroupParams
    exact: GroupParams
    level: PerGroup
    nodes: Annotated[Floats, "groups columns degree"]  # as in a `NewtonBasis`
    scales: Annotated[Floats, "groups columns degree"]
    learned: Annotated[Floats, "groups values"]  # as in a `FittedBasis`
    origins: PerInput  # what is taken from each input first: a date starts at the group's first
    low: PerInput  # the range of each input
    high: PerInput
    sides: GroupParams  # -1 for a parameter that its lower bound holds, and 1 for its upper one
    twin: GroupParams  # other values that give the same curve, as the search found them
    # The rest applies only under least squares.
    root: GroupSquares  # a point's leverage is |slopes @ root|²
    error_root: GroupSquares  # of the covariance of the weights, by the group's kind of errors
    sigma: PerGroup  # the noise's standard deviation, on a row of the mean weight
    mean_weight: PerGroup
    errors: Words  # the ErrorKind; empty for a group that has none
    lacks_error: Annotated[Flags, "groups parameters"]  # under HC3, since it rests on a single row
    follows_table: Flags  # whether its residuals follow the table's order, which its errors ignore
    # The tests of the residuals that chose the kind of errors, as in an `Uncertainty`.
    uneven_p: PerGroup
    is_uneven: Flags
    autocorrelation: PerGroup
    autocorrelation_p: PerGroup
    lags: Indices
    along: Words

    def with_bases(self, bases: NewtonBasis | None) -> "GroupFits":
        """Add the numbers of each group's basis, if the model is linear."""
        if bases is None:
            return self
        learned = bases.source.learned if bases.source else self.learned
        return self._replace(nodes=bases.nodes, scales=bases.scales, learned=learned)


def unfitted(rows: Indices, parameters: int, columns: int, cause: Cause) -> GroupFits:
    """Return the fits of groups that did not train, for the given cause."""
    count, nothing = len(rows), np.full(len(rows), np.nan)
    by_parameter, by_column = (np.full((count, size), np.nan) for size in (parameters, columns))
    square = np.full((count, parameters, parameters), np.nan)
    return GroupFits(*[nothing] * len(GroupFits._fields))._replace(
        status=np.full(count, str(Status.UNDETERMINED)),
        cause=np.full(count, str(cause)),
        involved=np.zeros((count, parameters), bool),
        rows=rows,
        steps=np.zeros(count, int),
        is_confirmed=np.zeros(count, bool),
        is_consistent=np.ones(count, bool),
        gradient_passed=np.ones(count, bool),
        weights=by_parameter,
        exact=by_parameter,
        twin=by_parameter,
        nodes=np.zeros((count, 0, 0)),
        scales=np.zeros((count, 0, 0)),
        learned=np.zeros((count, 0)),
        origins=by_column,
        low=by_column,
        high=by_column,
        sides=np.zeros((count, parameters)),
        root=square,
        error_root=square,
        errors=np.full(count, ""),
        lacks_error=np.zeros((count, parameters), bool),
        follows_table=np.zeros(count, bool),
        is_uneven=np.zeros(count, bool),
        lags=np.ones(count, int),
        along=np.full(count, ""),
    )


@dataclass(frozen=True)
class GroupsRecord:
    """The account of a fit of groups, and the values that follow from its arrays."""

    names: Names
    terms: tuple[str, ...]
    fits: GroupFits
    model: FittedModel  # what the groups share; each group's own numbers are in `fits`
    is_local: bool  # whether the optima are local ones
    is_least_squares: bool
    is_rowwise: bool  # whether each prediction depends on its own row alone
    rows: RowCounts
    schedule: str
    notes: tuple[str, ...]
    join: JoinReport | None
    settings: Options
    command: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
    predicts_y: bool = True  # False if a user's loss puts the predictions on another scale
    # Whether the gradient was checked by finite differences, although the optima are global.
    is_checked_by_differences: bool = False

    @cached_property
    def bases(self) -> NewtonBasis | None:
        basis, fits = self.model.curve.basis, self.fits
        if basis is None:
            return None
        source = basis.source and replace(basis.source, learned=fits.learned)
        return NewtonBasis(basis.terms, fits.nodes, fits.scales, source)

    @cached_property
    def _to_user(self) -> GroupSquares | None:
        return self.bases.to_user if self.bases else None

    def _in_user_units(self, weights: GroupParams) -> GroupParams:
        if self._to_user is None:
            return weights
        with np.errstate(all="ignore"):  # a diverged run has weights that are not finite
            coefficients = np.matvec(self._to_user, weights)
        coefficients[:, 0] += self.fits.level
        return coefficients

    @cached_property
    def coefficients(self) -> GroupParams:
        return self._in_user_units(self.fits.weights)

    @cached_property
    def exact_coefficients(self) -> GroupParams:
        return self._in_user_units(self.fits.exact)

    def errors_from(self, roots: GroupSquares, groups: int | slice = slice(None)) -> GroupParams:
        """Return the coefficients' standard errors, from roots of the weights' covariance."""
        roots = roots if self._to_user is None else self._to_user[groups] @ roots
        lengths = np.hypot.reduce(roots, axis=-1, initial=0)  # a sum of squares could overflow
        return np.where(self.fits.sides[groups] == 0, lengths, np.nan)

    @cached_property
    def stderr(self) -> GroupParams:
        """The coefficients' standard errors, each group's being of its own kind."""
        return np.where(self.fits.lacks_error, np.nan, self.errors_from(self.fits.error_root))

    @cached_property
    def classical_stderr(self) -> GroupParams:
        return self.errors_from(self.fits.sigma[:, None, None] * self.fits.root)

    @cached_property
    def is_robust(self) -> Flags:
        """Whether a group's errors are of another kind than the classical."""
        return (self.fits.errors != "") & (self.fits.errors != ErrorKind.CLASSICAL)

    @property
    def level(self) -> float:
        return self.level_or(None)

    def level_or(self, asked: object) -> float:
        """Return the confidence level that was asked for, or else the result's own."""
        levels = (
            checked("level", each) for each in (asked, self.settings["level"]) if each is not None
        )
        return next((level for level in levels if level != "auto"), USUAL_LEVEL)

    def multipliers(self, level: float, classical: bool = False) -> PerGroup:
        """Return each group's t quantile, which turns a standard error into half an interval.

        It is for the group's own kind of errors, or for its `classical` ones.
        """
        is_normal = self.has_known_noise & (classical | ~self.is_robust)
        dofs, own = np.unique(np.where(is_normal, np.inf, self.dof), return_inverse=True)
        return np.array([t_multiplier(dof, level) for dof in dofs.tolist()])[own]

    @cached_property
    def intervals(self) -> Annotated[Floats, "2 groups parameters"]:
        """The lower and the upper ends for the exact coefficients, within their bounds."""
        margins = self.stderr * self.multipliers(self.level)[:, None]
        return self.model.curve.bounded(self.exact_coefficients + np.array([-margins, margins]))

    @cached_property
    def chi_squares(self) -> PerGroup:
        return self.fits.mse * self.fits.rows * self.fits.mean_weight

    @cached_property
    def dof(self) -> Indices:
        return self.fits.rows - np.count_nonzero(self.fits.sides == 0, axis=1)

    @property
    def has_known_noise(self) -> bool:
        return bool(self.model.weighting and self.model.weighting.is_absolute)

    @cached_property
    def is_checked(self) -> Flags:
        """Whether both checks passed."""
        return self.fits.is_consistent & self.fits.gradient_passed

    @cached_property
    def has_converged(self) -> Flags:
        return self.fits.status == Status.CONVERGED

    @cached_property
    def is_tied(self) -> Flags:
        """Whether the run and the reference found different fits of the same loss."""
        return self.has_converged & (self.fits.apart > _TIED_APART) & (self.fits.gap < _TIED_GAP)

    @cached_property
    def is_interpolated(self) -> Flags:
        """Whether a group has as many free parameters as rows, so that its noise is unknown."""
        return self.has_converged & (self.dof == 0) & (not self.has_known_noise)

    @cached_property
    def is_loose(self) -> Annotated[Flags, "groups parameters"]:
        """Whether a standard error exceeds its coefficient and dwarfs those of most groups."""
        is_known = self.has_converged[:, None] & np.isfinite(self.stderr)
        is_large = is_known & (self.stderr > np.abs(self.coefficients))
        for errors, known, large in zip(self.stderr.T, is_known.T, is_large.T):
            if large.any():
                large &= errors > _LOOSE_FACTOR * np.median(errors[known])
        return is_large

    @cached_property
    def has_remarks(self) -> Flags:
        has_odd_parameter = (self.is_loose | (self.fits.sides != 0)).any(axis=1)
        return ~self.is_checked | has_odd_parameter | self.is_tied | self.is_interpolated

    @cached_property
    def worst_first(self) -> Indices:
        """The groups' positions in the order that reports show them.

        Those that did not converge come first, then those with a remark, and then the rest. Within
        each of the three, the lowest R² comes first.
        """
        r2 = np.nan_to_num(self.fits.r2, nan=-np.inf)
        return np.lexsort([r2, ~self.has_remarks & self.has_converged, self.has_converged])

    @cached_property
    def stamp(self) -> int:
        """A checksum, which ties the saved names to the saved numbers."""
        of_names = zlib.crc32(
            repr([list(each) for each in self.names.labels]).encode(errors="replace")
        )
        return zlib.crc32(self.fits.weights.astype("<f8").tobytes(), of_names)


AnyRecord = FitRecord | GroupsRecord  # both have a model, its terms, rows, notes and settings

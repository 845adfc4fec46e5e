"""Builds a run's model, and decides which columns of the table it takes."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from regjax.config.groups import Choice
from regjax.config.settings import BY_PARAMETER, Settings, Source, named
from regjax.data.dataset import Dataset, make_dataset
from regjax.data.formula_columns import formula_dataset
from regjax.data.table import Table, fold
from regjax.errors import InputError
from regjax.models.families import Family, Model, NamedCurve, TypedFormula
from regjax.models.formula import Equation


def _declared(run: Settings) -> frozenset[str]:
    """Return the names that init, bounds or fixed treat as parameters."""
    return frozenset(name for key in BY_PARAMETER for name in named(run, key))


class DataKey(NamedTuple):
    """All that decides which columns a run takes from its table, and how."""

    source: Source
    intercept: bool
    equation: Equation | None = None  # a typed formula
    parameters: frozenset[str] = frozenset()  # its names that are known to be no columns

    def dataset(self, table: Table) -> Dataset:
        if self.equation:
            return formula_dataset(table, self.source, self.equation, self.parameters)
        return make_dataset(table, self.source, self.intercept)


def data_key(run: Settings, family: Family) -> DataKey:
    if isinstance(family, TypedFormula):
        return DataKey(run.data, family.intercept, family.equation, _declared(run))
    return DataKey(run.data, family.intercept)


def _refuse_y_as_parameter(run: Settings, family: TypedFormula, model: Model) -> None:
    for name in ("y", family.equation.left):
        if name in model.names and name not in _declared(run):
            raise InputError(
                f"model.formula uses {name}, which is what it must predict. Write only what "
                f"{name} is equal to. If it is meant as a parameter, rename it."
            )


def make_model(run: Settings, family: Family, data: Dataset) -> Model:
    """Build the family's model for these columns, with the run's bounds and fixed values."""
    model = family.for_columns(data.names, data.indicators, run.init)
    if isinstance(family, TypedFormula):
        _refuse_y_as_parameter(run, family, model)
    return model.constrained(run.bounds, run.fixed)


def namesake_notes(run: Settings, model: Model, data: Dataset) -> list[str]:
    """Warn of each parameter of a typed formula whose name differs from a column's only by case."""
    if not run.model.get("formula"):
        return []
    others = {fold(name): name for name in (*data.unused, data.target.name)}
    return [
        f"{name} is fitted as a parameter, and is not the column '{others[fold(name)]}'."
        for name in model.names
        if fold(name) in others and name not in _declared(run)
    ]


def _names_of(run: Settings, family: Family) -> Collection[str]:
    """Return the names that may be parameters of the run's model."""
    if isinstance(family, TypedFormula | NamedCurve):
        return family.equation.right.names
    return () if family.is_linear else named(run, "init")


def with_own_parameters(
    runs: Sequence[Settings], family_of: Callable[[Choice], Family]
) -> list[Settings]:
    """In a sweep over models, give each run only its own model's entries of init, bounds and fixed.

    A name that no model has stays, so that it is refused when the model is made.
    """
    if len({run.model for run in runs}) == 1:
        return list(runs)
    own_names = [set(_names_of(run, family_of(run.model))) for run in runs]
    all_names = set().union(*own_names)

    def without(run: Settings, names: set[str]) -> Settings:
        for key in BY_PARAMETER:
            if given := named(run, key):
                kept = tuple(entry for entry in given.items() if entry[0] not in names)
                run = run._replace(**{key: kept})  # type: ignore[arg-type]
        return run

    return [without(run, all_names - own) for run, own in zip(runs, own_names)]

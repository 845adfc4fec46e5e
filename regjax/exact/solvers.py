"""The table of reference solvers. A problem goes to the first one whose needs it meets."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from regjax.errors import InputError
from regjax.exact.kinked.robust import robust_fit
from regjax.exact.linear.design import Design
from regjax.exact.linear.proximal import penalized_least_squares
from regjax.exact.linear.squares import Solution, least_squares
from regjax.exact.losses import analytic_form
from regjax.exact.optimum import Optimum, as_global_optimum, design_of
from regjax.traits import Traits

if TYPE_CHECKING:
    from regjax.problem import Problem


class Solver(NamedTuple):
    """A reference solver, with the traits that it needs a problem to have."""

    needs: Traits
    # None for Newton's method in `local`, which needs a start and derivatives as well.
    solve: Callable[["Problem", Design], Solution] | None


def _least_squares(problem: "Problem", design: Design) -> Solution:
    return least_squares(design, problem.data.y)


def _kinked(problem: "Problem", design: Design) -> Solution:
    return robust_fit(design, problem.data.y, analytic_form(problem.loss))


def _proximal(problem: "Problem", design: Design) -> Solution:
    return penalized_least_squares(design, problem.data.y, problem.penalty.proximal_step)


SOLVERS = (
    Solver(Traits.LINEAR_MODEL | Traits.QUADRATIC_LOSS | Traits.QUADRATIC_PENALTY, _least_squares),
    Solver(Traits.LINEAR_MODEL | Traits.KINKED_LOSS | Traits.NO_PENALTY, _kinked),
    Solver(Traits.LINEAR_MODEL | Traits.QUADRATIC_LOSS | Traits.SMOOTH_PENALTY, _proximal),
    Solver(Traits.NO_PENALTY, None),
)


def solver_for(traits: Traits) -> Solver:
    """Return the first solver whose needs are met, or refuse a problem that none can judge."""
    for solver in SOLVERS:
        if solver.needs in traits:
            return solver
    if Traits.SMOOTH_PENALTY not in traits:
        raise InputError("A penalty must be smooth, since training steps by its gradient.")
    penalty = "l2" if Traits.QUADRATIC_PENALTY in traits else "A penalty"
    raise InputError(f"{penalty} needs a built-in model, and loss=mse or half_mse.")


def solve(problem: "Problem") -> Optimum:
    """Find the global optimum of an analytic problem."""
    solver = solver_for(problem.traits)
    assert solver.solve
    return as_global_optimum(problem, solver.solve(problem, design_of(problem)))

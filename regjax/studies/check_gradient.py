"""The recipe behind `regjax.check_gradient`."""

from collections.abc import Callable

from regjax.errors import InputError
from regjax.results.checked_gradient import CheckedGradient
from regjax.running.gradient_check import compare_gradients
from regjax.running.plan import Cache
from regjax.running.request import Request
from regjax.running.runs import expand


def check_gradient(gradient: Callable[..., object], request: Request) -> CheckedGradient:
    """Compare a hand-written gradient with jax.grad, on the problem that the request describes."""
    if not callable(gradient):
        raise InputError(
            f"gradient must be a function of (params, x, y), not {type(gradient).__name__}."
        )
    if request.saves:
        raise InputError("A gradient check writes no files, so it takes no out.")
    (run,), _ = expand(request.run_options)
    return CheckedGradient(compare_gradients(gradient, run, Cache(request.table)))

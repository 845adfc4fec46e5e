"""Derivatives of functions that pass through infinity on the way to a finite value.

At a dose of x = 0, 1 / (1 + (c / x)^h) is 0 for every c and h, so its derivatives are 0. The chain
rule multiplies infinity by 0 instead, and that one NaN spoils the whole gradient. An overflow in
1 / (1 + exp(z)), and the branch that `jnp.where` does not take, do the same.

Such an intermediate value no longer responds to the parameters. So the operation that makes it is
treated as a constant, on that row alone. Values are untouched, and so is every finite derivative
but one: a real exponent of exactly 1 on a base of 0 gives a derivative by the base of 0, not 1.
"""

from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Var, jaxpr_as_fun

# These primitives can have a finite value and an infinite derivative.
_ROOTS = {"sqrt", "cbrt", "pow"}
# These can make an infinity, or multiply a derivative by one.
_SINGULAR = {"mul", "div", "integer_pow", "square", "rsqrt", "log", "log1p", "lgamma"}
_SINGULAR |= {"exp", "exp2", "expm1", "sinh", "cosh"}
# These neither make an infinity nor turn one back into a number.
_NEUTRAL = {"add", "sub", "neg", "mul", "dot_general", "convert_element_type"}
_NEUTRAL |= {"slice", "split", "squeeze", "reshape", "transpose", "broadcast_in_dim"}
_HUGE = 1e290  # values this large count as infinite, since their derivatives overflow


@jax.custom_jvp
def _quick_power(base: Array, exponent: Array) -> Array:
    """Compute base^exponent as exp(exponent × log |base|), with the sign of a negative base.

    That is four times as fast as XLA's power, and its error is no more than rounding the exponent
    would cause.
    """
    logarithm = exponent * jnp.log(jnp.abs(base))
    is_one = (exponent == 0) | (jnp.abs(base) == 1)
    is_odd, is_whole = jnp.round(exponent / 2) != exponent / 2, jnp.round(exponent) == exponent
    of_negative = jnp.where(is_whole, jnp.where(is_odd, -1.0, 1.0), jnp.nan)
    return jnp.where(base < 0, of_negative, 1.0) * jnp.exp(jnp.where(is_one, 0.0, logarithm))


@_quick_power.defjvp
def _quick_power_rule(at: tuple[Array, Array], moves: tuple[Array, Array]) -> tuple[Array, Array]:
    base, exponent = at
    value = _quick_power(base, exponent)
    regular = (jnp.abs(value) < _HUGE) & (jnp.abs(base) < _HUGE) & (base != 0)
    by_base = jnp.where(regular, value * exponent / base, 0.0)
    by_exponent = jnp.where(regular, value * jnp.log(jnp.abs(base)), 0.0)
    return value, by_base * moves[0] + by_exponent * moves[1]


@jax.custom_jvp
def _quick_quotient(above: Array, below: Array) -> Array:
    return above / below


@_quick_quotient.defjvp
def _quick_quotient_rule(
    at: tuple[Array, Array], moves: tuple[Array, Array]
) -> tuple[Array, Array]:
    above, below = at
    value = _quick_quotient(above, below)
    regular = (jnp.abs(value) < _HUGE) & (jnp.abs(below) < _HUGE)
    by_above = jnp.where(regular, 1 / below, 0.0)
    return value, by_above * (moves[0] - jnp.where(regular, value, 0.0) * moves[1])


# These have derivative rules that apply the guard once, and not once for each direction.
_QUICK = {"pow": _quick_power, "div": _quick_quotient}


def _guarded_operation(equation: JaxprEqn, is_quick: bool, *inputs: Array) -> Array:
    """Apply one primitive, with a derivative of 0 for each element at which it is singular."""
    operation, name = partial(equation.primitive.bind, **equation.params), equation.primitive.name
    if is_quick and name in _QUICK:
        return _QUICK[name](*jnp.broadcast_arrays(*(array.astype(float) for array in inputs)))
    plain = jax.lax.stop_gradient(inputs)
    value = operation(*plain)
    regular = reduce(jnp.logical_and, (jnp.abs(array) < _HUGE for array in (value, *plain)))
    if name in _ROOTS:  # at 0, a power below 2 can have an infinite first or second derivative
        regular &= (plain[0] != 0) | (name == "pow" and plain[1] >= 2)
    # The inner `where` keeps the NaN out of reverse mode, and the outer one out of forward mode.
    inner = [jnp.where(regular, array, constant) for array, constant in zip(inputs, plain)]
    return jnp.where(regular, operation(*inner), value)


def _guarded_equation(equation: JaxprEqn, is_quick: bool) -> JaxprEqn:
    """Replace an equation by a call of its guarded form, on the same variables."""
    guarded = jax.jit(partial(_guarded_operation, equation, is_quick))
    with jax.disable_jit(False):  # or the guarded form would be several equations
        (call,) = jax.make_jaxpr(guarded)(*(atom.aval for atom in equation.invars)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)


def _inputs(equation: JaxprEqn) -> set[Var]:
    return {atom for atom in equation.invars if isinstance(atom, Var)}


def _at_risk(program: Jaxpr, nested: bool) -> set[Var]:
    """Find the variables that may be infinite and yet lead to a finite result.

    A forward pass finds those that may be infinite, and a backward pass those that a later
    operation may turn back into a number. In a `nested` program, any input may be infinite and any
    output may be turned back. Only these variables get a guard, since guards are slow to compile.
    """
    unbounded = set(program.invars) if nested else set()
    for equation in program.eqns:
        if equation.primitive.name not in _NEUTRAL or _inputs(equation) & unbounded:
            unbounded.update(equation.outvars)
    absorbed = {atom for atom in program.outvars if nested and isinstance(atom, Var)}
    for equation in reversed(program.eqns):
        if equation.primitive.name not in _NEUTRAL or absorbed.intersection(equation.outvars):
            absorbed |= _inputs(equation)
    return unbounded & absorbed


def _is_real_by_row(value: ShapedArray, nested: bool) -> bool:
    """Whether a value is a float64 array that may hold an entry for each row.

    A scalar at the top level, such as sqrt(p) at p = 0, belongs to no one row. Its derivative
    really is infinite, so it gets no guard.
    """
    return bool(value.dtype == jnp.float64 and (nested or value.ndim > 0))


def _guarded_program(program: ClosedJaxpr, is_quick: bool, nested: bool) -> ClosedJaxpr:
    """Rewrite a traced program, and those nested in it, with a guard on each singular operation."""

    def guarded_setting(setting: object) -> object:
        if isinstance(setting, ClosedJaxpr):
            return _guarded_program(setting, is_quick, nested=True)
        return setting

    at_risk, equations = _at_risk(program.jaxpr, nested), []
    for equation in program.eqns:
        name = equation.primitive.name
        singular = name in _ROOTS or (name in _SINGULAR and equation.outvars[0] in at_risk)
        if singular and _is_real_by_row(equation.outvars[0].aval, nested):
            equations.append(_guarded_equation(equation, is_quick))
        else:  # it may hold programs of its own, as `jit`, `scan` and `cond` do
            settings = jax.tree.map(guarded_setting, equation.params)
            equations.append(equation.replace(params=settings))
    return ClosedJaxpr(program.jaxpr.replace(eqns=equations), program.consts)


def guard_singularities(
    function: Callable[..., Array], quick_powers: bool = False
) -> Callable[..., Array]:
    """Wrap a function of arrays so that its derivative is 0 through each value that is not finite.

    `quick_powers` uses a faster power, which changes the last digits of the result.
    """

    @jax.jit  # so that it is traced and rewritten once for each shape
    def guarded(*arrays: Array) -> Array:
        program = jax.make_jaxpr(lambda *inner: function(*inner))(*arrays)
        return jaxpr_as_fun(_guarded_program(program, quick_powers, nested=False))(*arrays)[0]

    return guarded

"""Finds each parameter's units by dimensional analysis of the traced model.

The terms of a sum have the same size, the argument of a function such as exp has a size of 1, and
the prediction has the size of y. In logarithms these rules are linear equations. For
exp(-E / (1.38e-23 T)) they say that E has the size of 1.38e-23 T, which the data alone do not show.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from regjax.core.geometry import Function
from regjax.numerics.arrays import Flags, Floats, Params

# The weight of a rule that yields to the others. A constant in a sum may only guard against a
# division by zero, and a logarithm takes an argument of any size.
_WEAK = 1e-4
_NO_RULE = 1e-10  # a singular value under this share of the largest is rounding
# The names of JAX's primitives, by the rule that they give. These need operands of one size.
_SUMS = {"add", "sub", "max", "min", "lt", "le", "gt", "ge"}
# These raise a size to a power.
_POWERS = {"neg": 1, "abs": 1, "square": 2, "sqrt": 1 / 2, "rsqrt": -1 / 2, "cbrt": 1 / 3}
# These take and give a size of 1.
_OF_PURE_NUMBERS = {"exp", "exp2", "expm1", "log1p", "logistic", "erf", "erfc"} | {
    f"{arc}{name}{h}" for name in ("sin", "cos", "tan") for arc in ("", "a") for h in ("", "h")
}
_KEEP_SIZES = {"convert_element_type", "broadcast_in_dim", "squeeze", "reshape", "transpose"}
# Arithmetic on constants alone is carried out, so that the exponent in 10^-23 is known.
_ON_CONSTANTS: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide},
    **{"neg": np.negative, "pow": np.power, "exp": np.exp},
}
_CALLS = {"jit", "pjit", "custom_jvp_call"}  # these hold a program, which is followed too


class Units(NamedTuple):
    """A parameter's size is its factor times its powers of the sizes of the x columns and of y."""

    factors: Params  # from the constants in the model; 1 where they say nothing
    powers: Floats  # (parameters, columns + 1)
    is_known: Flags  # whether the rules determine them


class _Size(NamedTuple):
    """The logarithm of a value's size, as a linear form, or NaN if it is unknown.

    The coefficients are those of the log sizes of the parameters, the x columns and y, and then a
    constant. There is a form for each entry of a vector of parameters or columns, or one for all.
    """

    forms: Floats


class _Analysis:
    """Follows a traced model, in which each value is a `_Size` or a constant, and gathers rules."""

    def __init__(self, parameters: int, columns: int) -> None:
        self.parameters, self.width = parameters, parameters + columns + 2
        self.one, self.unknown = np.zeros((1, self.width)), np.full((1, self.width), np.nan)
        self.rules = [self.one]  # forms that should be 0

    def forms(self, value: Any) -> Floats:
        """Return the linear forms of a value's log size. A constant has its largest magnitude."""
        if isinstance(value, _Size):
            return value.forms
        size = np.abs(np.asarray(value)).max(initial=0)
        return np.log(size) * np.eye(self.width)[-1:] if 0 < size < np.inf else self.unknown

    def follow(self, program: ClosedJaxpr, inputs: Sequence[Any]) -> list[Any]:
        """Interpret a traced program on sizes, and return those of its outputs."""
        jaxpr = program.jaxpr
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*program.consts, *inputs]))

        def read(atoms: Sequence[Any]) -> list[Any]:
            return [atom.val if isinstance(atom, Literal) else values[atom] for atom in atoms]

        for step in jaxpr.eqns:
            values.update(zip(step.outvars, self._outputs(step, read(step.invars))))
        return read(jaxpr.outvars)

    def _outputs(self, step: JaxprEqn, inputs: list[Any]) -> list[Any]:
        """Interpret one operation, and return a size or a constant for each of its outputs."""
        name, count = step.primitive.name, len(step.outvars)
        if name in _CALLS:
            return self.follow(step.params.get("jaxpr") or step.params["call_jaxpr"], inputs)
        if name in _KEEP_SIZES:
            return inputs[:1]
        try:
            if name in _ON_CONSTANTS and not any(isinstance(each, _Size) for each in inputs):
                return [_ON_CONSTANTS[name](*(1.0 * np.asarray(each) for each in inputs))]
            forms = self._result(step, inputs)
        except (ValueError, TypeError):  # its arrays are not plain vectors of numbers
            forms = self.unknown
        if count == 1:
            return [_Size(forms)]
        return [_Size(form[None]) for form in forms * np.ones((count, 1))]

    def _result(self, step: JaxprEqn, inputs: list[Any]) -> Floats:
        """Return the forms of an operation's result, and add any rule that it implies."""
        name, forms = step.primitive.name, [self.forms(each) for each in inputs]
        shapes = [getattr(each.aval, "shape", ()) for each in step.invars]
        if name in ("mul", "div"):
            return forms[0] + forms[1] if name == "mul" else forms[0] - forms[1]
        if name in _SUMS or name == "select_n":
            return self._sum(*forms[-2:])
        if name in _POWERS or name == "integer_pow":
            return forms[0] * (_POWERS.get(name) or step.params["y"])
        if name == "pow" and not isinstance(inputs[1], _Size):
            return forms[0] * np.asarray(inputs[1]).item()
        if name == "pow":  # an exponent that is fitted counts as 1
            self.rules.append(forms[1])
            return forms[0] if isinstance(inputs[0], _Size) else self.one
        if name in _OF_PURE_NUMBERS or name == "log":
            self.rules.append(forms[0] * (_WEAK if name == "log" else 1))
            return self.one
        if name == "slice":
            axis = shapes[0].index(len(forms[0])) if len(forms[0]) > 1 else 0
            start, limit = step.params["start_indices"][axis], step.params["limit_indices"][axis]
            stride = step.params["strides"][axis] if step.params["strides"] else 1
            return np.broadcast_to(forms[0], (shapes[0][axis], self.width))[start:limit:stride]
        if name == "concatenate" and len(shapes[0]) == 1:
            return np.vstack([each * np.ones((*shape, 1)) for each, shape in zip(forms, shapes)])
        if name in ("unstack", "split") and len(forms[0]) == len(step.outvars):
            return forms[0]
        return self.unknown

    def _sum(self, first: Floats, second: Floats) -> Floats:
        """Adds the rule that two terms have one size, and returns that of the more telling one."""

        def rank(forms: Floats) -> tuple[bool, bool, bool]:
            is_constant, has_parameter = not forms[:, :-1].any(), forms[:, : self.parameters].any()
            return bool(np.isnan(forms).any()), is_constant, bool(has_parameter)

        has_constant = rank(first)[1] or rank(second)[1]
        self.rules.append((first - second) * (_WEAK if has_constant else 1))
        return min(first, second, key=rank)


def units_of(model: Function, parameters: int, x: Floats) -> Units:
    """Find the units of a model's parameters, by solving its rules in the least-squares sense.

    `x` has the shape (columns, rows). A part of the model that cannot be followed gives no rule.
    """
    analysis = _Analysis(parameters, len(x))
    of_parameters, of_x, of_y, _ = np.split(np.eye(analysis.width), [parameters, -2, -1])
    program = jax.make_jaxpr(lambda *inner: model(*inner))(np.ones(parameters), x)
    (prediction,) = analysis.follow(program, [_Size(of_parameters), _Size(of_x)])
    rules = np.vstack([*analysis.rules, analysis.forms(prediction) - of_y])
    rules = rules[np.isfinite(rules).all(axis=1)]
    of_sizes, inverse = rules[:, :parameters], np.linalg.pinv(rules[:, :parameters], _NO_RULE)
    solved = inverse @ -rules[:, parameters:]
    is_determined = np.isclose(np.diag(inverse @ of_sizes), 1)
    return Units(factors=np.exp(solved[:, -1]), powers=solved[:, :-1], is_known=is_determined)

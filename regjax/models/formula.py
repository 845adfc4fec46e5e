"""Parses and evaluates a formula that a user types, such as a*exp(-k*t) + c.

The text becomes a small tree of numbers, names and known functions. It is never run as Python.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple, TypeGuard, cast

from regjax.errors import InputError, listed, unknown

# The most characters in a formula.
MAX_LENGTH = 2000
# How deep brackets, functions and powers may lie inside one another.
MAX_DEPTH = 100
CONSTANTS = {"pi": math.pi, "π": math.pi}

_PLAIN = "exp expm1 log log1p log2 log10 sqrt cbrt abs sign sin cos tan sinh cosh tanh erf erfc"
_INVERSE = "sin cos tan sinh cosh tanh"
# For each function that a formula may use: its name in NumPy and JAX, and its count of arguments.
FUNCTIONS = {
    **{name: (name, 1) for name in _PLAIN.split()},
    **{f"{arc}{name}": (f"arc{name}", 1) for name in _INVERSE.split() for arc in ("a", "arc")},
    **{"ln": ("log", 1), "atan2": ("arctan2", 2), "min": ("minimum", 2), "max": ("maximum", 2)},
}
_SPECIAL = {"numpy": "scipy.special", "jax.numpy": "jax.scipy.special"}  # which have erf and erfc
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?:`(?P<quoted>[^`]+)` | (?P<name>[^\W\d][\w.]*))
        (?:\[(?P<level>`[^`]+` | [^][`]+)\])?
      | (?P<sign>\*\*|[-+*/^(),])
      | (?P<other>\S)""",
    re.VERBOSE,
)
_VERBATIM = re.compile(r"(`[^`]*`|\[[^][`]*\])")  # a name in backquotes, or a level in brackets
_SIDES = re.compile(rf"(?P<left>(?:{_VERBATIM.pattern}|[^`=~[])*)[=~](?P<right>.*)", re.DOTALL)
_LEFT = re.compile(r"(?P<name>`[^`]+`|[^\W\d][\w.]*)(?P<arguments>\([\w, ]+\))?")
_AS_TYPESET = str.maketrans({"−": "-", "×": "*", "·": "*", "÷": "/"})
_POWERS = {"²": "^2", "³": "^3"}
# A whole power up to this is computed as a product, which works for a negative base too.
_MOST_MULTIPLIED = 64
# How many characters of a formula an error repeats.
_SHOWN = 80


class Operation(NamedTuple):
    """A function or an operator, applied to its arguments."""

    function: str | Callable[..., Any]  # a name in NumPy, or an operator
    arguments: tuple["Node", ...]


class Chain(NamedTuple):
    """Operators applied from left to right, as in a + b - c. Its length adds no depth."""

    first: "Node"
    steps: tuple[tuple[Callable[..., Any], "Node"], ...]


Node = float | str | Operation | Chain  # a str is a name


def _function(name: str, xp: ModuleType) -> Callable[..., Any]:
    """Find a function in NumPy or jax.numpy, or else among that library's special functions."""
    return getattr(xp if hasattr(xp, name) else import_module(_SPECIAL[xp.__name__]), name)


def _evaluate(node: Node, values: Mapping[str, Any], xp: ModuleType) -> Any:
    if isinstance(node, float):
        return xp.asarray(node)
    if isinstance(node, str):
        return values[node]
    if isinstance(node, Chain):
        result = _evaluate(node.first, values, xp)
        for apply, operand in node.steps:
            result = apply(result, _evaluate(operand, values, xp))
        return result
    function, power = node.function, node.arguments[-1]
    is_whole = isinstance(power, float) and power.is_integer() and power <= _MOST_MULTIPLIED
    if function is operator.pow and is_whole:
        return _evaluate(node.arguments[0], values, xp) ** int(cast(float, power))
    arguments = [_evaluate(argument, values, xp) for argument in node.arguments]
    return (_function(function, xp) if isinstance(function, str) else function)(*arguments)


@dataclass(frozen=True)
class Formula:
    """A parsed formula, which can be evaluated in NumPy or in JAX."""

    text: str
    names: tuple[str, ...]  # of its variables, in the order of their first use
    tree: Node
    key: str  # the option that gave it
    bases: frozenset[str] = frozenset()  # the names that are raised to a power other than a number

    def among(self, names: Collection[str]) -> "Formula":
        """Return the formula as it reads beside these column names, which may hide pi.

        The new text has such a name in backquotes, so it means the same wherever it is read again.
        """

        def quoted(token: re.Match[str]) -> str:
            return f"`{token[0]}`" if token[0] in CONSTANTS and token[0] in names else token[0]

        plain = _plain(self.text)
        text = _TOKEN.sub(quoted, plain)
        return self if text == plain else parse(text, self.key)

    def evaluate(self, values: Mapping[str, Any], xp: ModuleType) -> Any:
        """Compute the formula. `xp` is numpy or jax.numpy, and `values` has each name's floats."""
        return _evaluate(self.tree, values, xp)


class Equation(NamedTuple):
    left: str | None  # the name before the =, if there is one
    right: Formula


def _is_chained(node: ast.expr) -> TypeGuard[ast.BinOp]:
    return isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Pow)


class _Parser:
    """Builds the tree of one formula, and collects its names.

    Python's parser gives the precedence. It sees only placeholders, brackets and operators.
    """

    def __init__(self, text: str, key: str) -> None:
        shown = text if len(text) <= _SHOWN else text[:_SHOWN] + "..."
        self.opening = f"Cannot read {key}={shown}:"
        self.leaves: list[re.Match[str]] = []
        self.names: dict[str, None] = {}
        self.bases: set[str] = set()

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.opening} {problem}")

    def placeholders(self, text: str) -> str:
        """Replace each number and name with _0, _1 and so on, and keep the originals as leaves."""
        words: list[str] = []
        for token in _TOKEN.finditer(text):
            if token["other"]:
                raise self.error(
                    f"'{token[0]}' has no place in a formula, which has numbers, names, + - * / ^ "
                    "and brackets. Put a name with other characters in backquotes."
                )
            if token["sign"]:
                words.append("**" if token[0] == "^" else token[0])
                continue
            if words and (words[-1] == ")" or words[-1].startswith("_")):
                raise self.error(f"an operator such as * is missing before '{token[0]}'.")
            words.append(f"_{len(self.leaves)}")
            self.leaves.append(token)
        return " ".join(words)

    def leaf(self, node: ast.Name) -> re.Match[str]:
        return self.leaves[int(node.id[1:])]

    def value(self, token: re.Match[str]) -> Node:
        """Turn a token into a number, or into the name of a variable."""
        if token["number"]:
            if not math.isfinite(float(token[0])):
                raise self.error(f"{token[0]} is too large.")
            return float(token[0])
        if token[0] in CONSTANTS:
            return CONSTANTS[token[0]]
        name = token["name"] or token["quoted"]
        if token["level"]:
            name += f"[{token['level'].strip('` ')}]"
        self.names[name] = None
        return name

    def call(self, node: ast.Call, depth: int) -> Node:
        name = self.leaf(node.func)[0] if isinstance(node.func, ast.Name) else ""
        if not name[:1].isidentifier():
            raise self.error("an operator such as * is missing before a bracket.")
        if name not in FUNCTIONS:
            choices = f"To multiply, write {name}*(...). The functions are {listed(FUNCTIONS, 50)}."
            raise self.error(str(unknown("function", name, FUNCTIONS, choices)))
        function, count = FUNCTIONS[name]
        if len(node.args) != count or node.keywords:
            raise self.error(f"{name} takes {'one argument' if count == 1 else 'two arguments'}.")
        return Operation(function, tuple(self.tree(each, depth + 1) for each in node.args))

    def chain(self, node: ast.expr, depth: int) -> Chain:
        """Flatten a + b + c, which Python nests to the left, without recursing down that side."""
        links = []
        while _is_chained(node):
            links.append(node)
            node = node.left
        first = self.tree(node, depth + 1)
        steps = [
            (_OPERATORS[type(link.op)], self.tree(link.right, depth + 1))
            for link in reversed(links)
        ]
        return Chain(first, tuple(steps))

    def tree(self, node: ast.expr, depth: int = 0) -> Node:
        """Convert a node of Python's syntax tree, and refuse any that is not arithmetic."""
        if depth > MAX_DEPTH:
            raise self.error(f"it is nested deeper than the limit of {MAX_DEPTH}.")
        if isinstance(node, ast.Name):
            return self.value(self.leaf(node))
        if isinstance(node, ast.Call):
            return self.call(node, depth)
        if _is_chained(node):
            return self.chain(node, depth)
        if not isinstance(node, ast.BinOp | ast.UnaryOp):
            raise self.error("a comma, a * or a pair of brackets is out of place.")
        operands = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
        arguments = tuple(self.tree(each, depth + 1) for each in operands)
        match arguments:
            case (str(base), power) if not isinstance(power, float):
                self.bases.add(base)
        return Operation(_OPERATORS[type(node.op)], arguments)


def _plain(text: str) -> str:
    """Replace typeset signs such as × and ² with a keyboard's, except inside names and levels."""

    def plain(piece: str) -> str:
        return re.sub("[²³]", lambda sign: _POWERS[sign[0]], piece.translate(_AS_TYPESET))

    pieces = _VERBATIM.split(text)
    pieces[::2] = map(plain, pieces[::2])
    return "".join(pieces)


@lru_cache(maxsize=256)
def parse(text: str, key: str) -> Formula:
    """Parse a formula. An error names `key`, the option that gave the text."""
    parser = _Parser(text, key)
    if len(text) > MAX_LENGTH:
        raise parser.error(f"it is longer than the limit of {MAX_LENGTH:,} characters.")
    try:
        expression = ast.parse(parser.placeholders(_plain(text)), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise parser.error(
            "a bracket or a value is missing, or brackets are nested too deeply."
        ) from None
    tree = parser.tree(expression)
    return Formula(text, tuple(parser.names), tree, key, frozenset(parser.bases))


def parse_equation(text: str, key: str) -> Equation:
    """Parse a formula that may begin with `y =` or `f(x) =`."""
    sides = _SIDES.fullmatch(text)
    if not sides:
        return Equation(None, parse(text.strip(), key))
    left = _LEFT.fullmatch(sides["left"].strip())
    if not left or (left["arguments"] and left["name"] in FUNCTIONS):
        raise _Parser(text, key).error(
            "only the name of y can stand before the =. For its logarithm, set data.log=y."
        )
    return Equation(left["name"].strip("`"), parse(sides["right"].strip(), key))

"""Compiles functions as `jax.jit` does, but keeps only a bounded number of programs.

A compiled program holds megabytes and hundreds of memory maps, and JAX keeps thousands of programs.
A process that fits many shapes or functions would run out of maps, and crash.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial, wraps
from typing import Any, ParamSpec, TypeVar, cast

import jax
import numpy as np

# The most programs that are kept. A default comparison needs 13, and a custom fit 7.
MAX_PROGRAMS = 64
# On this many numbers, even unoptimized code takes less time than Python takes to call it.
_FEW_NUMBERS = 5000

Options = Mapping[str, Any]  # XLA's compiler options
# These options compile five times as fast, into code that is half as fast.
FOR_BRIEF_WORK: dict[str, Any] = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11, 1):  # which removed this option
    FOR_BRIEF_WORK["xla_cpu_use_fusion_emitters"] = False

Arguments = ParamSpec("Arguments")
Output = TypeVar("Output")


@dataclass(eq=False)
class _Slot:
    """A place in the cache. Its lock is held while its program compiles."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    program: jax.stages.Compiled | None = None


_programs: OrderedDict[Hashable, _Slot] = OrderedDict()  # the least recently used comes first
_lock = threading.Lock()


def _program(key: Hashable, compile_it: Callable[[], jax.stages.Compiled]) -> jax.stages.Compiled:
    """Return the cached program for this key, and compile it first if there is none.

    Threads compile different programs at the same time. Threads that need the same program wait for
    one compile.
    """
    with _lock:
        slot = _programs.setdefault(key, _Slot())
        _programs.move_to_end(key)
        if len(_programs) > MAX_PROGRAMS:
            _programs.popitem(last=False)
    with slot.lock:
        slot.program = slot.program or compile_it()
        return slot.program


def forget_programs() -> None:
    with _lock:
        _programs.clear()


@cache
def is_accepted(option: str, value: Any) -> bool:
    """Whether XLA compiles with this option. It may drop one in any release."""
    try:
        jax.jit(lambda: 0).lower().compile({option: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _compile(lowered: jax.stages.Lowered, options: Options | None) -> jax.stages.Compiled:
    """Compile with each of the options that XLA accepts."""
    if not options:
        return lowered.compile()
    try:
        return lowered.compile(dict(options))
    except jax.errors.JaxRuntimeError:
        accepted = {name: value for name, value in options.items() if is_accepted(name, value)}
        return lowered.compile(accepted or None)


def brief_if_small(*arguments: object) -> Options | None:
    """Choose the quick compile if the arguments hold few numbers, and otherwise XLA's default."""
    numbers = sum(getattr(leaf, "size", 1) for leaf in jax.tree.leaves(arguments))
    return FOR_BRIEF_WORK if numbers <= _FEW_NUMBERS else None


def compiled(
    static: int, options: Callable[..., Options | None] = lambda *arguments: None
) -> Callable[[Callable[Arguments, Output]], Callable[Arguments, Output]]:
    """Make a decorator that compiles a function once for each set of shapes and static arguments.

    The first `static` arguments are compiled in and must be hashable. The rest must be trees of
    arrays. `options` is called with all the arguments and returns the compiler options. It may
    depend only on the static arguments and on the shapes of the others.
    """

    def decorate(function: Callable[Arguments, Output]) -> Callable[Arguments, Output]:
        @wraps(function)
        def call(*arguments: Any) -> object:
            leaves, tree = jax.tree.flatten(arguments[static:])
            leaves = [leaf if isinstance(leaf, jax.Array) else np.asarray(leaf) for leaf in leaves]
            arrays = jax.tree.unflatten(tree, leaves)
            layout = (tree, *((leaf.shape, leaf.dtype) for leaf in leaves))
            key = (function, arguments[:static], layout, jax.default_device.value)

            def compile_it() -> jax.stages.Compiled:
                lowered = jax.jit(partial(function, *arguments[:static])).lower(*arrays)
                return _compile(lowered, options(*arguments))

            with jax.disable_jit(False):  # or JAX would refuse to call a compiled program
                return _program(key, compile_it)(*arrays)

        return cast(Callable[Arguments, Output], call)

    return decorate

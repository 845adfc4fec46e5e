"""Where the work runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import jax
import numpy as np

from regjax.core.rows import Tree
from regjax.errors import InputError

# From this many numbers in a lane's step, arithmetic outweighs the loop's overhead.
HEAVY = 20_000
# From this many in a step of all lanes, an accelerator pays for launching it.
_ACCELERATED = 2_000_000


class Devices(NamedTuple):
    light: jax.Device
    heavy: jax.Device

    def for_work(self, numbers: int) -> jax.Device:
        return self.heavy if numbers >= _ACCELERATED else self.light


def find_devices() -> Devices:
    """The caller's `jax.default_device`; or else the CPU for light work, if JAX has one."""
    if chosen := jax.default_device.value:
        device = jax.devices(chosen)[0] if isinstance(chosen, str) else chosen
        return Devices(device, device)
    try:
        best = jax.devices()[0]
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"JAX has no device to run on. Check JAX_PLATFORMS and JAX's installation. {error}"
        ) from None
    try:
        return Devices(jax.devices("cpu")[0], best)
    except RuntimeError:  # as under JAX_PLATFORMS=cuda
        return Devices(best, best)


def on_device(arrays: Tree, device: jax.Device) -> Tree:
    """Each array once, though it may stand in several places."""
    distinct = {id(leaf): leaf for leaf in jax.tree.leaves(arrays) if np.ndim(leaf)}
    placed = jax.device_put(distinct, device)
    return jax.tree.map(lambda leaf: placed.get(id(leaf), leaf), arrays)


@contextmanager
def computing_on(device: jax.Device) -> Iterator[None]:
    """In float64, and with overflow expected. These settings are per thread."""
    with jax.enable_x64(True), jax.default_device(device), np.errstate(all="ignore"):
        yield

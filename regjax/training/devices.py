"""Chooses the device that work runs on, and sets JAX up for it."""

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
    """The device for light work and the one for heavy work, which may be the same."""

    light: jax.Device
    heavy: jax.Device

    def for_work(self, numbers: int) -> jax.Device:
        """Return the device for a step that reads this many numbers, over all lanes."""
        return self.heavy if numbers >= _ACCELERATED else self.light


def find_devices() -> Devices:
    """Find the devices to use.

    If the caller has set `jax.default_device`, all work runs there. Otherwise light work runs on
    the CPU, if JAX has one, and heavy work on JAX's first device.
    """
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
    """Copy a tree's arrays to a device. An array that appears twice is copied once."""
    distinct = {id(leaf): leaf for leaf in jax.tree.leaves(arrays) if np.ndim(leaf)}
    placed = jax.device_put(distinct, device)
    return jax.tree.map(lambda leaf: placed.get(id(leaf), leaf), arrays)


@contextmanager
def computing_on(device: jax.Device) -> Iterator[None]:
    """Compute on this device in float64, without NumPy's warnings of overflow.

    These settings hold for the calling thread only.
    """
    with jax.enable_x64(True), jax.default_device(device), np.errstate(all="ignore"):
        yield

"""Lets Hydra find regjax's sweeper.

Every Hydra app imports this, so it imports regjax only when it is used.
"""

from hydra.core.config_store import ConfigStore
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class RegjaxSweeper(Sweeper):
    def __init__(self, params: object = None) -> None:
        """The params are read from the config that `setup` gets."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.context = hydra_context
        self.task = task_function
        self.config = config

    def sweep(self, arguments: list[str]) -> None:
        from regjax.cli.sweeper import run_sweep

        run_sweep(self.context, self.task, self.config)  # whose overrides are these arguments


_NODE = {"_target_": f"{__name__}.RegjaxSweeper", "params": None}
ConfigStore.instance().store(group="hydra/sweeper", name="regjax", node=_NODE, provider="regjax")

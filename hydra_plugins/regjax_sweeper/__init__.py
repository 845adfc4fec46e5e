"""Lets Hydra find regjax's sweeper. Every Hydra app imports this, so it imports regjax only when it is used."""

from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.plugins.sweeper import Sweeper


class RegjaxSweeper(Sweeper):
    def __init__(self, params: Any = None) -> None:
        """The params are read from the config that `setup` gets."""

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.context, self.task, self.config = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> None:
        from regjax.cli.sweeper import run_sweep

        run_sweep(self.context, self.task, self.config, arguments)


_NODE = {"_target_": f"{__name__}.RegjaxSweeper", "params": None}
ConfigStore.instance().store(group="hydra/sweeper", name="regjax", node=_NODE, provider="regjax")

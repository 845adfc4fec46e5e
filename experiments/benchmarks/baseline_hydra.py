"""Baseline A: the usual Hydra app. One job and one jitted scan for each run, on z-scored powers."""

import json
from pathlib import Path

import hydra
import jax
import jax.numpy as jnp
import optax
from baseline_vmap import LOSSES, cubic, powers
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig

ConfigStore.instance().store(
    "app", {"rows": 500, "degree": 1, "lr": 0.1, "optimizer": "sgd", "steps": 1000}
)


@hydra.main(config_name="app", version_base="1.3")
def main(config):
    x, y = cubic(config.rows)
    x, optimizer = powers(x, config.degree), getattr(optax, config.optimizer)(config.lr)

    @jax.jit
    def train(x, y):
        def step(carry, _):
            loss, grads = jax.value_and_grad(lambda w: LOSSES["mse"](x @ w - y))(carry[0])
            updates, state = optimizer.update(grads, carry[1])
            return (carry[0] + updates, state), loss

        start = jnp.zeros(x.shape[1])
        return jax.lax.scan(step, (start, optimizer.init(start)), length=config.steps)[1]

    loss = float(train(x, y)[-1])
    Path(HydraConfig.get().runtime.output_dir, "result.json").write_text(json.dumps(loss))
    print(loss)


if __name__ == "__main__":
    main()

"""The cost of y = mx is a parabola in m, and descent walks down it."""

from common import save

import regjax

data = {"x": [1, 2, 3], "y": [1, 2, 3], "model": "origin", "loss": "half_mse", "scaling": "none"}
for row in regjax.sweep(**data, init=[[0], [0.5], [1], [1.5], [2]], steps=0).table.itertuples():
    print(f"J({row.init[0]}) = {row.final_loss:.4f}")
fit = regjax.fit(**data, init=[-0.5], lr=0.05)
print(f"From m = -0.5: {fit.status} at m = {fit.coefficients[0]:.6f} after {fit.steps} steps")
save(fit.plot("bowl"))

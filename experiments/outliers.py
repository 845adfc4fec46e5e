"""One wild point drags the MSE line. MAE ignores it, and IQR fences drop it."""

import numpy as np
from common import panels, save

import regjax

x = np.arange(1.0, 21)
y = 2 * x + 3 + np.random.default_rng(0).normal(size=20)
y[-2] = 150
figure, ax = panels()
ax.plot(x, y, "o", color="black")
print("The true line is 3 + 2 x")
ways = {"MSE": {}, "MAE": {"loss": "mae"}, "MSE after IQR removal": {"outliers": "iqr"}}
for (name, options), dashes in zip(ways.items(), ["-", "-", "--"]):
    fit = regjax.fit(x, y, **options)
    intercept, slope = fit.coefficients
    print(f"{name}: {intercept:.2f} + {slope:.2f} x, {fit.status} on {fit.rows['train']} rows")
    ax.plot(x, fit.predict(x), dashes, lw=2, label=name)
ax.set(title="Three answers to one outlier", xlabel="x", ylabel="y")
ax.legend()
save(figure)

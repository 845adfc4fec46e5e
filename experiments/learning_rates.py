"""A rate that is too small crawls, and one that is too large diverges."""

from common import panels, save

import regjax

figure, axes = panels(3)
for ax, (name, lr) in zip(axes, {"Too small": 0.002, "Right": 0.3, "Too large": 1.05}.items()):
    fit = regjax.fit(lr=lr, steps=40, tol=1e-16)
    print(
        f"{name}, lr={lr}: {fit.status} after {fit.steps} steps, gap {fit.gap:.1e}",
        *fit.advice,
        sep="\n  ",
    )
    ax.plot(fit.history.step, fit.history.loss, ".-", label="cost")
    ax.axhline(fit.exact.loss, color="black", ls="--", label="least possible")
    ax.set(
        title=f"{name}: lr={lr}, {fit.status}", xlabel="step", ylabel="cost (MSE)", ylim=(0, None)
    )
axes[0].legend(loc="lower left")
save(figure)

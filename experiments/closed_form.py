"""Descent arrives where the closed form is, for a line and for a cubic."""

from common import panels, save

import regjax

figure, axes = panels(2)
for ax, (name, options) in zip(axes, {"A line": {}, "A cubic": {"model": "poly"}}.items()):
    fit = regjax.fit(scaling="standard", **options)
    difference = abs(fit.coefficients - fit.exact.coefficients).max()
    print(
        f"{name}: {fit.status} in {fit.steps} steps; "
        f"the coefficients differ by at most {difference:.1e}"
    )
    for term, exact in zip(fit.terms, fit.exact.coefficients):
        print(f"  {term:<9} descent {fit.params[term]:13.10f}   closed form {exact:13.10f}")
        (line,) = ax.plot(fit.history.step + 1, fit.history[term], label=term)
        ax.axhline(exact, color=line.get_color(), ls=":")
    ax.set(
        title=f"{name}: descent (solid), closed form (dotted)",
        xlabel="step + 1",
        ylabel="coefficient",
        xscale="log",
    )
    ax.legend()
save(figure)

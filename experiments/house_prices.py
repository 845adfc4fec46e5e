"""The price of 1,800 square feet: by the per-point update, and by a quartic through five homes."""

import warnings

import numpy as np
from common import panels, save

import regjax

warnings.filterwarnings("ignore", "This run had not converged")
figure, (left, right) = panels(2)
for name, options in {"one home a step": {"batch_size": 1}, "all homes a step": {}}.items():
    fit = regjax.fit(
        data="house", scaling="standard", schedule="constant", lr=0.05, steps=300, **options
    )
    print(
        f"{name}: {fit.status}, gap {fit.gap:.1e}; 1,800 sq ft cost {fit.predict([1800])[0]:,.0f}"
    )
    left.semilogy(fit.history.step, fit.history.gap, label=name)
left.set(title="The per-point update meets a noise floor", xlabel="step", ylabel="gap")
left.legend()

sizes = np.linspace(1000, 2000, 200)
for degree in (1, 2, 3, 4):
    fit = regjax.fit(data="house", model="poly", degree=degree)
    held_out = (
        f"{fit.record['loo_loss']:.3g}"
        if fit.record["loo_loss"]
        else "undefined, as every home is needed"
    )
    print(
        f"degree {degree}: 1,800 sq ft cost {fit.predict([1800])[0]:,.0f}; "
        f"MSE {fit.loss:.3g}; left-out MSE {held_out}"
    )
    if degree in (1, 4):
        (line,) = right.plot(sizes, fit.predict(sizes), label=f"degree {degree}")
        right.plot(1800, fit.predict([1800]), "D", color=line.get_color())
right.plot(
    [1000, 1500, 2000, 1200, 1300], fit.diagnostics().actual, "o", color="black", label="homes"
)
right.set(title="A perfect fit is a poor guess at 1,800", xlabel="size", ylabel="price")
right.legend()
save(figure)

"""A new penalty, a new basis and a new convex loss are each one file outside the engine."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog, minimize
from scipy.stats import t as student

import regjax

SOFT_NORM = """
import jax.numpy as jnp
import numpy as np
from regjax.core.penalties import Penalty

def soft_norm(beta, strength):
    size = jnp.sqrt(jnp.maximum(beta @ beta, 1.0))
    return strength * jnp.where(beta @ beta <= 1, beta @ beta / 2, size - 0.5)

def shrink(beta, step, strength):
    return beta * (1 - step * strength / max(np.linalg.norm(beta), 1 + step * strength))

def make(strength, is_smooth=True, slip=1.0):
    def proximal(beta, step, strength):
        return shrink(beta, slip * step, strength)

    return Penalty(soft_norm, proximal, {"strength": strength}, is_smooth)
"""

LOG_COSH = """
import jax.numpy as jnp
from regjax.core.losses import Link, Loss

def log_cosh(prediction, y, scale):
    return jnp.logaddexp((y - prediction) / scale, (prediction - y) / scale)

def make(scale):
    return Loss(log_cosh, {"scale": scale}, link=Link.IDENTITY, is_convex=True)
"""

BUMPS = """
import numpy as np
from regjax.models.basis import Basis

def bumps(x, count, centres, width):
    return np.exp(-(((x[:, None] - centres) / width) ** 2))

def place(x, count):
    return {"centres": np.quantile(x, np.linspace(0, 1, count)), "width": np.ptp(x) / count}

def make(count, **options):
    def names(columns):
        return [f"bump{k}({columns[0]})" for k in range(count)]

    return Basis(bumps, names, {"count": count}, place, **options)

def products():
    def multiplied(x):
        return np.column_stack([x, x[:, 0] * x[:, 1]])

    return Basis(multiplied, lambda names: [*names, ":".join(names)], takes_indicators=True)

def faulty(fault):
    functions = {
        "centred": lambda x: (x - x.mean())[:, None],
        "turned": lambda x: x[None, :],
        "log": lambda x: np.log(x - 5)[:, None],
        "single": lambda x: x[:, None].astype(np.float32),
        "raises": lambda x: x.nothing,
    }
    return Basis(functions[fault], lambda columns: ["f"])
"""


@pytest.fixture(autouse=True)
def _own_files(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("soft_norm.py").write_text(SOFT_NORM)
    Path("soft_norm.yaml").write_text("_target_: soft_norm.make\nstrength: 0.7\n")
    Path("bumps.py").write_text(BUMPS)
    Path("bumps.yaml").write_text("_target_: bumps.make\ncount: 5\n")
    Path("log_cosh.py").write_text(LOG_COSH)
    Path("log_cosh.yaml").write_text("_target_: log_cosh.make\nscale: 1.0\n")


def with_soft_norm(x, y, strength, l2=0.0):
    """The fitted values and the least objective, by SciPy on z-scored columns."""
    z = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)

    def objective(beta):
        size = np.linalg.norm(beta)
        penalty = strength * (size**2 / 2 if size <= 1 else size - 0.5) + l2 * size**2
        return np.mean((y - y.mean() - z @ beta) ** 2) + penalty

    best = minimize(objective, np.zeros(x.shape[1]), method="BFGS", jac="3-point", tol=1e-12)
    return y.mean() + z @ best.x, best.fun


@pytest.mark.parametrize(
    "options",
    [{}, {"l2": 0.3}, {"optimizer": "sgd"}, {"optimizer": "lbfgs", "scaling": "standard"}],
)
def test_a_new_penalty_trains_to_its_exact_optimum(plane, options):
    x, y = plane
    fit = regjax.fit(x, y, penalty="soft_norm.yaml", **options)
    fitted, least = with_soft_norm(x, y, 0.7, options.get("l2", 0.0))
    assert fit.status == "converged"
    assert fit.failed_checks == []
    assert fit.exact.loss == pytest.approx(least, rel=1e-12)
    assert_allclose(fit.predict(x), fitted, atol=1e-6)
    assert_allclose(fit.coefficients, fit.exact.coefficients, rtol=1e-6)


def test_a_new_penalty_takes_mini_batches(plane):
    fit = regjax.fit(*plane, penalty="soft_norm.yaml", batch_size=20, lr=0.05, steps=3000)
    assert fit.failed_checks == []
    assert fit.gap < 1e-4


def test_a_new_penalty_sweeps_saves_and_loads(plane, cli):
    x, y = plane
    strengths = [0.1, 2.0, 40.0]
    regjax.sweep(x, y, penalty="soft_norm.yaml", strength=strengths, out="sweep", plots=False)
    swept = regjax.load("sweep")
    assert list(swept.table.status) == ["converged"] * 3
    assert_allclose(swept.table.final_loss, [with_soft_norm(x, y, s)[1] for s in strengths], 1e-10)

    out = cli("train", "model=poly", "penalty=soft_norm.yaml", "penalty.strength=2", "out=fit")
    assert "+ penalty" in out
    assert "std err" not in out
    assert regjax.load("fit").status == "converged"


def test_a_wrong_proximal_step_fails_a_check(plane):
    Path("slip.yaml").write_text("_target_: soft_norm.make\nstrength: 0.7\nslip: 2.0\n")
    assert "optimum" in regjax.fit(*plane, penalty="slip.yaml").failed_checks


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "soft_norm.yaml", "loss": "mae"}, "A penalty needs a built-in model"),
        ({"l2": 0.1, "loss": "mae"}, "l2 needs a built-in model"),
        ({"penalty": "rough.yaml"}, "must be smooth"),
        ({"penalty": "soft_norm.yaml", "bootstrap": 100}, "bootstrap"),
    ],
)
def test_parts_that_do_not_go_together_are_refused(plane, options, message):
    Path("rough.yaml").write_text("_target_: soft_norm.make\nstrength: 1\nis_smooth: false\n")
    with pytest.raises(regjax.InputError, match=message):
        regjax.fit(*plane, **options)


def test_a_new_convex_loss_is_judged_against_the_global_optimum(plane):
    x, y = plane
    z = np.column_stack([np.ones(len(y)), (x - x.mean(axis=0)) / x.std(axis=0)])
    scales = [0.5, 2.0]
    least = [
        minimize(
            lambda w, s=s: np.mean(np.logaddexp((y - z @ w) / s, (z @ w - y) / s)),
            np.linalg.lstsq(z, y)[0],
            jac="3-point",
            tol=1e-12,
        ).fun
        for s in scales
    ]
    regjax.sweep(x, y, loss="log_cosh.yaml", scale=scales, out="sweep", plots=False)
    swept = regjax.load("sweep")
    assert list(swept.table.status) == ["converged"] * 2
    assert_allclose(swept.table.final_loss, least, rtol=1e-10)
    assert "matches the exact answer" in str(swept.best)
    assert "finite differences" in str(swept.best)


@pytest.fixture
def wave():
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 10, 90)
    return x, 4 + np.sin(x) + rng.normal(0, 0.2, 90)


def bump_design(x, trained_on, count=5):
    centres = np.percentile(trained_on, np.linspace(0, 100, count))
    width = (trained_on.max() - trained_on.min()) / count
    return np.column_stack([np.ones(len(x)), *(np.exp(-(((x - c) / width) ** 2)) for c in centres)])


def bump_predictions(x, y, at, count=5):
    return bump_design(at, x, count) @ np.linalg.lstsq(bump_design(x, x, count), y)[0]


AT = np.array([1.5, 2.5, 7.0])


@pytest.mark.parametrize("scaling", ["whiten", "standard", "none"])
def test_a_new_basis_trains_to_least_squares(wave, scaling):
    x, y = wave
    fit = regjax.fit(x, y, model="bumps.yaml", scaling=scaling, optimizer="lbfgs")
    assert fit.status == "converged"
    assert fit.failed_checks == []
    assert fit.terms[:2] == ["intercept", "bump0(x)"]
    assert_allclose(fit.coefficients, np.linalg.lstsq(bump_design(x, x), y)[0], rtol=1e-6)
    assert_allclose(fit.predict(AT), bump_predictions(x, y, AT), rtol=1e-6)


def test_a_new_basis_has_errors_and_bands(wave):
    x, y = wave
    fit = regjax.fit(x, y, model="bumps.yaml", errors="classical")
    design, at = bump_design(x, x), bump_design(AT, x)
    covariance = np.linalg.inv(design.T @ design) * np.linalg.lstsq(design, y)[1] / (90 - 6)
    margins = student.ppf(0.975, 90 - 6) * np.sqrt(np.diag(at @ covariance @ at.T))
    band = fit.predict(AT, interval="confidence")
    assert_allclose(fit.exact.stderr, np.sqrt(np.diag(covariance)), rtol=1e-9)
    assert_allclose((band.upper - band.lower) / 2, margins, rtol=1e-9)


def test_a_new_basis_takes_a_ridge(wave):
    x, y = wave
    features = bump_design(x, x)[:, 1:]
    z = (features - features.mean(axis=0)) / features.std(axis=0, ddof=1)
    beta = np.linalg.solve(z.T @ z / 90 + 0.1 * np.eye(5), z.T @ y / 90)
    assert_allclose(regjax.fit(x, y, model="bumps.yaml", l2=0.1).predict(x), y.mean() + z @ beta)


def test_a_new_basis_has_the_global_optimum_of_a_kinked_loss(wave):
    x, y = wave
    program = linprog(-y, A_eq=bump_design(x, x).T, b_eq=np.zeros(6), bounds=(-1, 1))  # the dual
    fit = regjax.fit(x, y, model="bumps.yaml", loss="mae")
    assert fit.status == "converged"
    assert fit.exact.loss == pytest.approx(-program.fun / 90, rel=1e-9)


def test_a_new_basis_learns_from_the_training_rows_alone(wave):
    x, y = wave[0][:20], wave[1][:20]
    misses = [
        y[row] - bump_predictions(np.delete(x, row), np.delete(y, row), x[[row]], count=3)
        for row in range(20)
    ]
    swept = regjax.sweep(x, y, model="bumps.yaml", count=[3], folds=20)
    assert swept.table.cv_loss[0] == pytest.approx(np.mean(np.square(misses)), rel=1e-6)


def test_a_new_basis_sweeps_saves_and_loads(wave, cli):
    x, y = wave
    counts = [1, 6]
    regjax.sweep(x, y, model="bumps.yaml", count=counts, out="sweep")
    least = [np.mean((y - bump_predictions(x, y, x, count)) ** 2) for count in counts]
    without = regjax.load("sweep")
    assert_allclose(without.table.final_loss, least, rtol=1e-10)
    assert "bump5(x)" in str(without.best)
    with pytest.raises(regjax.InputError, match=r"model\.function=bumps\.bumps"):
        without.best.predict(AT)

    expected = bump_predictions(x, y, AT, count=6)
    assert_allclose(regjax.load("sweep", model="bumps.bumps").best.predict(AT), expected)
    out = cli("predict", "run=sweep/best", "model.function=bumps.bumps", "at=[2.5]")
    assert f"{expected[1]:.5f}"[:4] in out


def test_each_group_fits_a_new_basis_to_its_own_rows(wave):
    x, y = wave
    x[80:88] = 1.0  # which leaves the bumps no width
    labels = np.repeat(["a", "b", "flat", "few"], [50, 30, 8, 2])
    data = pd.DataFrame({"x": x, "y": y, "g": labels})
    regjax.fit_groups(data=data, x="x", y="y", by="g", model="bumps.yaml", out="groups")
    groups = regjax.load("groups", model="bumps.bumps")
    expected = [bump_predictions(x[labels == g], y[labels == g], AT) for g in "ab"]
    points = pd.DataFrame({"x": np.repeat(AT, 2), "g": ["a", "b"] * 3})
    assert regjax.load("groups").counts == {"converged": 2, "undetermined": 2}
    assert_allclose(groups["b"].predict(AT), expected[1])
    assert_allclose(groups.predict(points), np.transpose(expected).ravel())


def test_indicators_bypass_a_basis_unless_it_takes_them(wave):
    x, y = wave
    is_b = np.arange(90) % 2
    data = pd.DataFrame({"x": x, "kind": np.where(is_b, "b", "a"), "y": y + is_b})
    Path("products.yaml").write_text("_target_: bumps.products\n")
    designs = {
        "bumps.yaml": np.column_stack([bump_design(x, x), is_b]),
        "products.yaml": np.column_stack([np.ones(90), x, is_b, x * is_b]),
    }
    for model, design in designs.items():
        fit = regjax.fit(data=data, x=["x", "kind"], y="y", model=model)
        assert_allclose(fit.coefficients, np.linalg.lstsq(design, data.y)[0])


def test_a_basis_may_have_no_intercept(wave):
    x, y = wave
    Path("bare.yaml").write_text("_target_: bumps.make\ncount: 5\nintercept: false\n")
    fit = regjax.fit(x, y, model="bare.yaml")
    assert_allclose(fit.coefficients, np.linalg.lstsq(bump_design(x, x)[:, 1:], y)[0])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("centred", "depend on the other rows"),
        ("turned", r"shape \(90, 1\)"),
        ("log", "'f' is NaN or infinite at x = "),
        ("single", "returned float32"),
        ("raises", "failed as part of a basis"),
    ],
)
def test_a_faulty_basis_is_refused(wave, fault, message):
    Path("faulty.yaml").write_text(f"_target_: bumps.faulty\nfault: {fault}\n")
    with pytest.raises(regjax.InputError, match=message):
        regjax.fit(*wave, model="faulty.yaml")

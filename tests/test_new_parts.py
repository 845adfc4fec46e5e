"""A new penalty and a new convex loss are each one file outside the engine."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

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


@pytest.fixture(autouse=True)
def _own_files(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("soft_norm.py").write_text(SOFT_NORM)
    Path("soft_norm.yaml").write_text("_target_: soft_norm.make\nstrength: 0.7\n")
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

"""The reference against rational arithmetic, SciPy's linear programs and statsmodels."""

from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import linprog, minimize

import regjax
from regjax.exact import robust
from regjax.exact.design import Design
from regjax.exact.losses import make_loss
from regjax.exact.squares import least_squares
from regjax.models.functions import make_terms


def rational_least_squares(x, y, terms):
    a = np.array(
        [[np.prod([Fraction(row[c]) for c in term] + [Fraction(1)]) for term in terms] for row in x]
    )
    system = np.column_stack([a.T @ a, a.T @ np.array([Fraction(value) for value in y])])
    for i in range(len(terms)):
        system[i] /= system[i, i]
        for j in set(range(len(terms))) - {i}:
            system[j] -= system[j, i] * system[i]
    return system[:, -1].astype(float)


@pytest.mark.parametrize("seed", range(40))
def test_least_squares_equals_rational_arithmetic(seed):
    rng = np.random.default_rng(seed)
    columns = int(rng.integers(1, 3))
    terms = make_terms(
        columns,
        1 if seed % 5 == 0 else int(rng.integers(1, 7 // columns)),
        seed % 2 == 0,
        seed % 5 > 0,
    )
    x = (rng.lognormal(size=(18, columns)) + rng.choice([0, 2000])) * 10.0 ** rng.integers(-6, 6)
    y = rng.normal(rng.choice([0, 1e6]), size=18)
    found = least_squares(Design(x, terms, "ab"), y).coefficients
    assert_allclose(found, rational_least_squares(x, y, terms), 1e-13)


def hard_problem(seed):
    rng, rows = np.random.default_rng(seed), [12, 50, 400, 9000][seed // 5 % 4]
    x = rng.integers(0, 4, (rows, 2)) * 1.0 if seed % 2 else rng.lognormal(size=(rows, 2))
    noise = [
        rng.normal(size=rows),
        rng.integers(-1, 2, rows),
        rng.standard_cauchy(rows),
        np.zeros(rows),
        1e4 * (rng.random(rows) < 0.2),
    ]
    return np.tile(x, (2, 1)), np.tile(x.sum(1) + noise[seed % 5], 2)  # every row twice


@pytest.mark.parametrize("seed", range(20))
def test_quantile_fits_equal_the_linear_program(seed):
    (x, y), q = hard_problem(seed), [0.5, 0.1, 0.75][seed % 3]
    a, loss = sm.add_constant(x), make_loss("quantile", q=q)
    dual = linprog(-y, A_eq=a.T, b_eq=np.zeros(3), bounds=(q - 1, q), method="highs-ipm")
    found = robust.robust_fit(Design(x, make_terms(2), "ab"), y, loss)
    assert loss.mean(y - a @ found.coefficients) == pytest.approx(
        -dual.fun / len(y), rel=1e-9, abs=1e-12
    )


@pytest.mark.parametrize("seed", range(20))
def test_huber_fits_have_no_gradient(seed):
    (x, y), delta = hard_problem(seed), [1.0, 1e-3, 30][seed % 3]
    a, found = (
        sm.add_constant(x),
        robust.robust_fit(Design(x, make_terms(2), "ab"), y, make_loss("huber", delta=delta)),
    )
    assert (
        np.abs(np.clip(y - a @ found.coefficients, -delta, delta) @ a / len(y)).max() < 1e-9 * delta
    )


def test_the_certificate_rejects_a_wrong_solution():
    q, y, loss, duals = (
        np.ones((1, 3)),
        np.array([0.0, 1, 5]),
        make_loss("mae"),
        np.array([-1.0, 0, 1]),
    )
    assert robust.violation(q, y, np.array([1.0]), duals, loss) <= robust.CERTIFIED
    assert robust.violation(q, y, np.array([1 + 1e-8]), duals, loss) > robust.CERTIFIED
    assert robust.violation(q, y, np.array([2.0]), np.array([-1.0, -1, 1]), loss) > robust.CERTIFIED


@pytest.mark.parametrize("loss", ["mse", "mae", "huber", "quantile"])
@pytest.mark.parametrize("seed", range(4))
def test_invariance_and_no_run_beats_the_reference(loss, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(41, 2))
    y, order = x @ [1, -2] + rng.standard_t(2, 41), rng.permutation(41)
    fit = regjax.fit(x, y, loss=loss, tol=0, steps=3500)
    exact = make_loss(loss)
    assert exact.mean(y - sm.add_constant(x) @ fit.coefficients) >= fit.exact.loss * (1 - 1e-14)
    other = regjax.fit(
        x[order] * [1e5, 1e-3],
        y[order] * 7,
        loss=loss,
        steps=0,
        **{"delta": 7} if loss == "huber" else {},
    )
    assert_allclose(other.exact.coefficients * [1, 1e5, 1e-3] / 7, fit.exact.coefficients, 1e-10)


@pytest.mark.parametrize("model", ["linear", "origin"])
def test_uncertainty_equals_statsmodels(plane, model):
    x, y = plane
    a = x if model == "origin" else sm.add_constant(x)
    fit, ols = regjax.fit(x, y, model=model), sm.OLS(y, a).fit()
    for prefix, theirs in (("", ols), ("robust_", ols.get_robustcov_results("HC3"))):
        for name, expected in {
            "stderr": theirs.bse,
            "t": theirs.tvalues,
            "p": theirs.pvalues,
            "interval": theirs.conf_int(),
        }.items():
            assert_allclose(getattr(fit.exact, prefix + name), expected, 1e-8)
    assert_allclose(
        fit.predict(x, interval=True)[["lower", "upper"]],
        ols.get_prediction(a).conf_int(obs=True),
        1e-9,
    )
    influence, rows = ols.get_influence(), fit.diagnostics()
    assert_allclose(
        rows[["residual", "leverage", "cooks_distance"]].T,
        [ols.resid, influence.hat_matrix_diag, influence.cooks_distance[0]],
        1e-8,
    )
    if model == "linear":
        assert fit.exact.adjusted_r2 == pytest.approx(ols.rsquared_adj)
        assert fit.exact.uneven_p == pytest.approx(
            sm.stats.diagnostic.het_breuschpagan(ols.resid, a)[1]
        )


@pytest.mark.parametrize(
    "options", [{"loss": "mae"}, {"l2": 0.1}, {"model": "poly", "degree": 4}, {"outliers": "iqr"}]
)
def test_no_uncertainty_where_it_is_not_valid(options):
    fit = regjax.fit(data="house", **options)
    assert fit.exact.stderr is None and "lower" not in fit.predict([1250], interval=True)


@pytest.mark.parametrize("loss", ["mse", "half_mse"])
@pytest.mark.parametrize(("scaling", "lr"), [("whiten", 0.1), ("standard", 0.1), ("none", 0.02)])
def test_ridge_has_its_closed_form_in_every_scaling(cubic, loss, scaling, lr):
    x, y = (
        np.column_stack([cubic[0], 2 * cubic[0], np.cos(cubic[0])]),
        cubic[1],
    )  # two are collinear
    z = (x - x.mean(0)) / x.std(0, ddof=1)
    beta = np.linalg.solve(z.T @ z / 60 + 0.3 * np.eye(3), z.T @ y / 60)
    slopes = beta / x.std(0, ddof=1)
    fit = regjax.fit(x, y, l2=0.3, loss=loss, scaling=scaling, lr=lr)
    assert (fit.status, fit.failed_checks) == ("converged", [])
    assert_allclose(
        [fit.coefficients, fit.exact.coefficients],
        [[y.mean() - x.mean(0) @ slopes, *slopes]] * 2,
        1e-9,
    )
    objective = np.mean((y - y.mean() - z @ beta) ** 2) + 0.3 * beta @ beta
    assert fit.loss == pytest.approx(objective / (1 + (loss == "half_mse")))
    assert (
        regjax.fit(
            x, y, l2=0.3, loss=loss, scaling=scaling, lr=lr / 2, batch_size=20, steps=3000, tol=1e-4
        ).status
        == "converged"
    )


def test_ridge_on_a_polynomial_penalizes_standardized_powers():
    x, y = np.array([1.0, 2, 4, 4, 7]), np.array([3.0, 1, 4, 1, 9])
    z = np.vander(x - x.mean(), 7, True)[:, 1:]
    z = (z - z.mean(0)) / z.std(0, ddof=1)
    best = minimize(
        lambda b: np.mean((y - y.mean() - z @ b) ** 2) + 0.05 * b @ b, np.zeros(6), tol=1e-12
    )
    fit = regjax.fit(x, y, model="poly", degree=6, l2=0.05)
    assert fit.status == "converged"
    assert_allclose(np.polyval(fit.coefficients[::-1], x), y.mean() + z @ best.x, 1e-5)

"""The reference against rational arithmetic, SciPy's linear programs and statsmodels."""

import math
from fractions import Fraction
from unittest.mock import Mock

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import linprog, minimize

import regjax
from regjax.exact.kinked import robust
from regjax.exact.kinked.duality import CERTIFIED, KinkedFit
from regjax.exact.linear.design import Design
from regjax.exact.linear.squares import least_squares
from regjax.exact.losses import ExactLoss
from regjax.models.functions import make_terms
from regjax.numerics.blocks import triangle_from_gram


def quantile(q):
    return ExactLoss(q - 1, q, 0.0)


def huber(delta):
    return ExactLoss(-delta, delta, 1.0)


LOSSES = {
    "mse": ExactLoss(-np.inf, np.inf, 0.5),
    "mae": ExactLoss(-1.0, 1.0, 0.0),
    "huber": huber(1.0),
    "quantile": quantile(0.5),
}
with_and_without_weights = pytest.mark.parametrize("weighted", [False, True])


def rational_least_squares(x, y, terms, weights=None):
    rational = np.vectorize(Fraction, otypes=[object])
    a = np.array([[math.prod(row[list(term)]) for term in terms] for row in rational(x)], object)
    weighted = a.T * rational(np.ones(len(y)) if weights is None else weights)
    system = np.column_stack([weighted @ a, weighted @ rational(y)])
    for i in range(len(terms)):
        system[i] /= system[i, i]
        for j in set(range(len(terms))) - {i}:
            system[j] -= system[j, i] * system[i]
    return system[:, -1].astype(float)


def uneven_weights(seed, rows):
    """Weights of any scale, which span about 2, 5 or 10 powers of ten."""
    rng = np.random.default_rng([seed, 1])
    return rng.lognormal(sigma=rng.choice([0.7, 2, 4]), size=rows) * 10.0 ** rng.integers(-200, 200)


@with_and_without_weights
@pytest.mark.parametrize("seed", range(40))
def test_least_squares_equals_rational_arithmetic(seed, weighted):
    rng = np.random.default_rng(seed)
    columns = int(rng.integers(1, 3))
    intercept = seed % 5 > 0
    degree = int(rng.integers(1, 7 // columns)) if intercept else 1
    terms = make_terms(columns, degree, interactions=seed % 2 == 0, intercept=intercept)
    x = (rng.lognormal(size=(18, columns)) + rng.choice([0, 2000])) * 10.0 ** rng.integers(-6, 6)
    y = rng.normal(rng.choice([0, 1e6]), size=18)
    weights = uneven_weights(seed, 18) if weighted else None
    found = least_squares(Design(x, terms, "ab", weights=weights), y)
    assert_allclose(found.coefficients, rational_least_squares(x, y, terms, weights), 1e-13)
    assert found.certificate < 1e-12


def hard_problem(seed):
    """Ties, heavy tails, a perfect fit or wild outliers, with every row twice."""
    rng = np.random.default_rng(seed)
    rows = [12, 50, 400, 9000][seed // 5 % 4]
    x = rng.integers(0, 4, (rows, 2)) * 1.0 if seed % 2 else rng.lognormal(size=(rows, 2))
    noise = [
        rng.normal(size=rows),
        rng.integers(-1, 2, rows),
        rng.standard_cauchy(rows),
        np.zeros(rows),
        1e4 * (rng.random(rows) < 0.2),
    ]
    return np.tile(x, (2, 1)), np.tile(x.sum(1) + noise[seed % 5], 2)


def solve_hard_problem(seed, loss, weighted):
    """The design matrix, y, weights of mean 1, and the residuals of the reference's fit."""
    x, y = hard_problem(seed)
    weights = uneven_weights(seed, len(y)) if weighted else None
    found = robust.robust_fit(Design(x, make_terms(2), "ab", weights=weights), y, loss)
    a = sm.add_constant(x)
    shares = weights / weights.mean() if weighted else np.ones(len(y))
    return a, y, shares, y - a @ found.coefficients


@with_and_without_weights
@pytest.mark.parametrize("seed", range(20))
def test_quantile_fits_equal_the_linear_program(seed, weighted):
    loss = quantile([0.5, 0.1, 0.75][seed % 3])
    a, y, weights, residuals = solve_hard_problem(seed, loss, weighted)
    bounds = np.outer(weights, [loss.low, loss.high])
    dual = linprog(-y, A_eq=a.T, b_eq=np.zeros(3), bounds=bounds, method="highs-ipm")
    found = np.mean(weights * loss.each(residuals))
    assert found == pytest.approx(-dual.fun / len(y), rel=1e-9, abs=1e-12)


@with_and_without_weights
@pytest.mark.parametrize("seed", range(20))
def test_huber_fits_have_no_gradient(seed, weighted):
    delta = [1.0, 1e-3, 30][seed % 3]
    a, y, weights, residuals = solve_hard_problem(seed, huber(delta), weighted)
    gradient = (weights * np.clip(residuals, -delta, delta)) @ a / len(y)
    assert np.abs(gradient).max() < 1e-9 * delta


@pytest.mark.parametrize("seed", [907, 2461, 3847])
def test_light_rows_settle_a_tie_between_heavy_ones(seed):
    x, y = hard_problem(seed)
    for heavy in (1, 2, 3):
        weights = np.where(np.arange(len(y)) < heavy, 1e8, 1.0)
        design = Design(x, make_terms(2, 2), "ab", weights=weights)
        assert robust.robust_fit(design, y, quantile(0.5)).certificate <= CERTIFIED


def test_the_certificate_rejects_a_wrong_solution():
    median = KinkedFit(np.ones((1, 3)), np.array([0.0, 1, 5]), LOSSES["mae"])
    duals = np.array([-1.0, 0, 1])
    assert median.violation(np.array([1.0]), duals) <= CERTIFIED
    assert median.violation(np.array([1 + 1e-8]), duals) > CERTIFIED
    assert median.violation(np.array([2.0]), np.array([-1.0, -1, 1])) > CERTIFIED


def test_the_certificate_rejects_a_solution_that_ignores_the_weights():
    weights = np.array([0.5, 0.5, 2])
    median = KinkedFit(np.ones((1, 3)), np.array([0.0, 1, 5]), LOSSES["mae"], weights)
    assert median.violation(np.array([5.0]), np.array([-1, -1, 0.5])) <= CERTIFIED
    assert median.violation(np.array([1.0]), np.array([-1.0, 0, 1])) > CERTIFIED


def counted_rows(rows):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, 2))
    y = x @ [1, -2] + rng.standard_t(2, rows)
    return x, y, rng.integers(1, 6, rows)


@pytest.mark.parametrize("rows", [41, 20_000])
@pytest.mark.parametrize("loss", [*LOSSES.values(), quantile(0.2), huber(1e-3)], ids=str)
def test_whole_weights_equal_repeated_rows(loss, rows):
    def solve(x, y, weights=None):
        design = Design(x, make_terms(2, 2), "ab", weights=weights)
        if loss == LOSSES["mse"]:
            return least_squares(design, y)
        return robust.robust_fit(design, y, loss)

    x, y, counts = counted_rows(rows)
    weighted = solve(x, y, counts * 1.0)
    repeated = solve(x.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.coefficients, repeated.coefficients, atol=1e-10)
    assert_allclose(weighted.residuals.repeat(counts), repeated.residuals, atol=1e-9)
    assert_allclose(weighted.level + weighted.fitted + weighted.residuals, y, atol=1e-12)


def test_minimize_takes_weights_of_any_scale():
    y = np.array([0.0, 1, 5])
    for scale in (1e-300, 1, 1e300):
        weights = scale * np.array([1, 1, 3.0])
        found = robust.minimize(np.ones((1, 3)), y, LOSSES["mae"], weights)
        assert found.params == pytest.approx([5], rel=1e-14)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_ridge_with_whole_weights_equals_repeated_rows(intercept):
    x, y, counts = counted_rows(41)
    terms = make_terms(2, 3 if intercept else 1, intercept=intercept)
    weighted = least_squares(Design(x, terms, "ab", 0.3, 0, counts * 1.0), y)
    repeated = least_squares(
        Design(x.repeat(counts, axis=0), terms, "ab", 0.3, 0), y.repeat(counts)
    )
    assert_allclose(weighted.coefficients, repeated.coefficients, 1e-12)
    assert_allclose(weighted.standardized, repeated.standardized, 1e-12)


def test_a_weighted_ridge_counts_rows_for_its_deviations():
    x, y, counts = counted_rows(41)
    shares = counts / counts.sum()
    centred = x - shares @ x
    deviations = np.sqrt(shares @ centred**2 * 41 / 40)
    z = centred / deviations
    beta = np.linalg.solve(z.T * shares @ z + 0.3 * np.eye(2), z.T * shares @ y)
    found = least_squares(Design(x, make_terms(2), "ab", 0.3, 1, counts * 1e9), y)
    assert_allclose(found.coefficients[1:], beta / deviations, 1e-12)


@pytest.mark.parametrize(("apart", "passes"), [(1.0, 0), (1e-9, 1)])
def test_a_gram_matrix_needs_its_blocks_only_when_nearly_dependent(apart, passes):
    first, other = np.random.default_rng(0).normal(size=(2, 50))
    block = np.array([first, first + apart * other])
    blocks = Mock(return_value=[block[:, :20], block[:, 20:]])
    found = triangle_from_gram(block @ block.T, blocks)
    # The last entry is a difference that cancels 9 of the 16 digits.
    assert_allclose(found, np.abs(np.linalg.qr(block.T, mode="r")), 1e-5)
    assert blocks.call_count == passes


@pytest.mark.parametrize("loss", ["mse", "mae", "huber", "quantile"])
@pytest.mark.parametrize("seed", range(4))
def test_invariance_and_no_run_beats_the_reference(loss, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(41, 2))
    y = x @ [1, -2] + rng.standard_t(2, 41)
    order = rng.permutation(41)
    fit = regjax.fit(x, y, loss=loss, tol=0, steps=3500)
    exact = LOSSES[loss]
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
    fit = regjax.fit(x, y, model=model)
    ols = sm.OLS(y, a).fit()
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
    influence = ols.get_influence()
    rows = fit.diagnostics()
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
    t, y = cubic
    x = np.column_stack([t, 2 * t, np.cos(t)])  # two are collinear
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
    assert fit.loss == pytest.approx(objective / 2 if loss == "half_mse" else objective)
    in_batches = regjax.fit(
        x, y, l2=0.3, loss=loss, scaling=scaling, lr=lr / 2, batch_size=20, steps=3000, tol=1e-4
    )
    assert in_batches.status == "converged"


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

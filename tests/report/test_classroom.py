"""What a class sees: paths on the cost, the animation, and the check of a student's gradient."""

import io
from functools import partial
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageSequence

import regjax
from regjax.report.figures import cost
from regjax.report.figures.style import styled

X = np.array([-1.5, -1.0, 0.0, 0.5, 1.0, 2.0, 3.0])
Y = np.array([-1.0, 0.5, 0.8, 2.5, 2.0, 5.5, 6.0])
TEXTBOOK = {"loss": "half_mse", "schedule": "constant", "scaling": "none", "tol": 0}


def gradient(params, x, y):
    error = params[0] + params[1] * x - y
    return np.array([error.mean(), (error * x).mean()])


def descend(rate, start=(0.0, 0.0), steps=60):
    path = [np.array(start)]
    for _ in range(steps):
        path.append(path[-1] - rate * gradient(path[-1], X, Y))
    return np.array(path)


@pytest.fixture(scope="module")
def line():
    return regjax.fit(X, Y, lr=0.3, steps=1500, **TEXTBOOK)


def test_a_check_takes_the_experiments_loss():
    def halved(params, x, y):
        error = params[0] + params[1] * x - y
        return [error.mean(), (error * x).mean()]

    assert regjax.check_gradient(halved, X, Y, experiment="textbook")


def test_paths_and_levels_are_true(line):
    paths = {"slow": descend(0.01, (3.0, -1.0)), "wild": descend(1.0)}
    (ax,) = styled(partial(cost.contours, line._landscape(), paths)).axes
    drawn = {each.get_label(): each.get_xydata() for each in ax.lines}
    np.testing.assert_array_equal(drawn["start"], [[3, -1], [0, 0]])
    np.testing.assert_array_equal(drawn["slow"], paths["slow"])

    *inside, way_out = drawn["wild: diverges"]
    np.testing.assert_array_equal(inside, paths["wild"][: len(inside)])
    shares = (way_out - inside[-1]) / (paths["wild"][len(inside)] - inside[-1])
    assert 0 < shares[0] < 1 and shares[0] == pytest.approx(shares[1])  # on the step itself
    assert np.isclose(way_out[1], ax.get_ylim()).any()

    *levels, caption = ax.texts
    assert len(levels) >= 5 and caption.get_text() == "Angles are as descent sees them"
    for level in levels:
        intercept, slope = level.get_position()
        true = np.mean((intercept + slope * X - Y) ** 2) / 2
        assert float(level.get_text()) == pytest.approx(true, rel=0.02)  # the grid's coarseness
    across, up = np.diff(ax.transData.transform([[0, 0], [1, 1]]), axis=0)[0]
    assert across == pytest.approx(up)


def test_each_path_on_a_bowl_has_a_panel():
    land = regjax.fit(X, Y, model="origin")._landscape()
    paths = {"down": np.array([[0.0], [1.0]]), "off": np.array([[4.0], [-1e200], [np.nan]])}
    down, off = styled(partial(cost.bowl, land, paths)).axes
    assert [ax.get_title("left") for ax in (down, off)] == ["down", "off: diverges"]
    steps = [[0, np.mean(Y**2)], [1, np.mean((X - Y) ** 2)]]
    assert any(
        np.shape(s := each.get_xydata()) == (2, 2) and np.allclose(s, steps) for each in down.lines
    )


def test_the_cost_curve_shows_its_elbow(line):
    (ax,) = line.plot("cost").axes
    (inset,) = ax.child_axes
    assert ax.get_xscale() == ax.get_yscale() == "linear"
    first_costs = [np.mean((a + b * X - Y) ** 2) / 2 for a, b in descend(0.3, steps=10)]
    np.testing.assert_allclose(inset.lines[0].get_ydata()[:11], first_costs)


def test_the_line_settles_on_the_data():
    regjax.fit(X, Y, lr=0.05, steps=1500, animate=True, plots=False, out="run", **TEXTBOOK)
    assert "data:image/gif" in Path("run/report.html").read_text()
    gif = Image.open(io.BytesIO(Path("run/descent.gif").read_bytes()))
    frames = [np.array(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(gif)]
    assert 12 < len(frames) <= 60  # the first steps one by one, and then some

    def rise(frame):
        """In pixels, of the orange line over the data, to the right of the legend."""
        is_orange = (
            np.abs(frame[:, gif.width // 4 : gif.width // 2] - [230, 159, 0]).sum(axis=2) < 40
        )
        rows, columns = np.nonzero(is_orange)
        return rows[columns == columns.min()].mean() - rows[columns == columns.max()].mean()

    assert abs(rise(frames[0])) < 2 < rise(frames[3]) < rise(frames[-1]) - 50
    with pytest.raises(regjax.InputError, match="training rows"):
        regjax.load("run").animate()


@pytest.mark.parametrize(
    ("slip", "factors", "words"),
    [
        (lambda g, p: g[:, None], [1, 1], "Right"),
        (lambda g, p: {"x": g[1], "intercept": np.float32(g[0])}, [1, 1], "Right"),
        (lambda g, p: 2 * g, [2, 2], 'right for loss="mse"'),
        (lambda g, p: (g[0], -7 * g[1]), [1, -7], "subtraction. That fits a sum over the 7 rows"),
        (lambda g, p: g * 7 / 6, [7 / 6, 7 / 6], "dividing by 6"),
        (lambda g, p: g[::-1], [np.nan, np.nan], "swapped"),
        (lambda g, p: [g[0], g[0]], [1, np.nan], "by intercept. That formula is repeated"),
        (lambda g, p: p - 0.1 * g, [np.nan, np.nan], "at the rate 0.1"),
        (lambda g, p: [g[0] + 1e-3, np.nan], [np.nan, np.nan], "not off by any constant factor"),
    ],
)
def test_a_slip_is_named(slip, factors, words):
    check = regjax.check_gradient(lambda p, x, y: slip(gradient(p, x, y), p), X, Y, loss="half_mse")
    assert bool(check) == (factors == [1, 1]) and words in " ".join(repr(check).split())
    np.testing.assert_allclose(check.table["factor"], factors)
    np.testing.assert_allclose(check.table["jax.grad"], gradient(check.table["at"], X, Y))


def _of_slopes(slope):
    return lambda p, x, y: [np.mean(slope(p[0] + p[1] * x, y) * each) for each in (1, x)]


def _of_growth(p, x, y):
    curve = np.exp(p["k"] * x)
    error = 2 * (p["a"] * curve - y)
    return {"a": np.mean(error * curve), "k": np.mean(error * p["a"] * x * curve)}


@pytest.mark.parametrize(
    ("options", "right", "wrong"),
    [
        (
            {"loss": "mae"},
            _of_slopes(lambda fit, y: np.sign(fit - y)),
            _of_slopes(lambda fit, y: np.sign(np.mean(fit - y))),
        ),
        (
            {"loss": "half_mse", "l2": 0.1},
            lambda p, x, y: gradient(p, x, y) + np.array([0, 0.1 * p[1] * x.var(ddof=1)]),
            gradient,
        ),
        (
            {"loss": lambda fit, y: jnp.exp(fit) - y * fit},
            _of_slopes(lambda fit, y: np.exp(fit) - y),
            _of_slopes(lambda fit, y: np.exp(fit) - y + 1),
        ),
        (
            {"model": lambda p, x: p["a"] * jnp.exp(p["k"] * x), "init": {"k": 0, "a": 1}},
            _of_growth,
            lambda p, x, y: _of_growth(p | {"a": 1.0}, x, y),
        ),
    ],
    ids=["kinks", "ridge", "own loss", "own model"],
)
def test_any_model_and_loss_can_be_checked(options, right, wrong):
    assert regjax.check_gradient(right, X, 100 * Y + 100, **options)
    assert not regjax.check_gradient(wrong, X, 100 * Y + 100, **options)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (X, "must be a function"),
        (lambda p, x, y: None, "return missing"),
        (lambda p, x, y: [x, x], "mean over the rows"),
        (lambda p, x, y: {"m": 1, "b": 2}, "not intercept, x"),
        (lambda p, x, y: x @ p, "no column of ones"),
    ],
)
def test_a_gradient_that_cannot_be_compared_says_why(bad, words):
    with pytest.raises(regjax.InputError, match=words):
        regjax.check_gradient(bad, X, Y, loss="half_mse")


@pytest.mark.parametrize("more", [{}, {"batch_size": 7}, {"l2": 0.5}])
def test_each_first_step_is_the_rate_times_its_gradient(cubic, more):
    options = {"loss": "half_mse", "scaling": "none", "schedule": "constant", "lr": 0.01}
    fit = regjax.fit(*cubic, screen="short", steps=50, out="out", plots=False, **options, **more)
    steps = fit.record["first_steps"]
    points, gradients = (np.array([step[key] for step in steps]) for key in list(steps[0])[1:])
    np.testing.assert_allclose(np.diff(points, axis=0), -0.01 * gradients[:-1], 1e-12)
    assert len(steps) == 5 and f"{gradients[1, 1]:.6g}" in str(fit) and "std err" not in str(fit)
    assert str(regjax.load("out")) == str(fit)

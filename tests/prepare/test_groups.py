"""A group is prepared as its single fit is, so that both take the same steps."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import regjax
from regjax.numerics.stacks import medians, rough_medians, typical_sizes
from tests.helpers.paths import SAVED


def poisson(prediction, y):
    return jnp.exp(prediction) - y * prediction


@pytest.fixture
def table():
    """Two groups of unequal length, so that one is padded. The second has a wild outlier."""
    rng = np.random.default_rng(1)
    x = rng.uniform(1, 9, 54)
    y = 3 + 2 * x + rng.normal(size=54)
    labels = np.repeat(["a", "b"], [31, 23])
    wild = np.where(np.arange(54) == 40, 1e9, y)
    return pd.DataFrame({"x": x, "y": y, "wild": wild, "w": rng.uniform(1, 5, 54), "g": labels})


@pytest.mark.parametrize(
    "options",
    [
        {"model": "poly"},
        {"model": "poly", "init": [1, 2, 0.1, 0], "weights": "w", "loss": "half_mse"},
        {"model": "origin"},
        {"loss": "mae", "weights": "w"},
        {"loss": "mae", "y": "wild"},
        {"loss": "huber", "delta": 0.5},
        {"loss": "quantile", "model": "origin"},
        {"loss": poisson, "steps": 0},
        {"loss": poisson, "model": "origin", "weights": "w", "steps": 0},
    ],
)
def test_a_group_takes_the_steps_of_its_single_fit(table, options):
    steps = {"optimizer": "sgd", "lr": 1e-5, "schedule": "constant", "steps": 3}
    options = {"x": "x", "y": "y"} | steps | options
    groups = regjax.fit_groups(data=table, by="g", **options)
    for name, rows in table.groupby("g"):
        alone = regjax.fit(data=rows, **options)
        assert_allclose(groups[name].coefficients, alone.coefficients, rtol=1e-9, atol=1e-12)


def test_a_high_degree_is_determined_in_a_group_as_it_is_alone():
    x = np.geomspace(1, 1e4, 60)
    y = np.log(x) + np.random.default_rng(0).normal(0, 0.1, 60)
    options = {"data": pd.DataFrame({"x": x, "y": y, "g": "a"}), "x": "x", "y": "y"}
    options |= {"model": "poly", "degree": 13}
    group = regjax.fit_groups(by="g", **options)["a"]
    assert group.status == "converged"
    assert_allclose(group.predict(x), regjax.fit(**options).predict(x), rtol=1e-7)


@pytest.mark.parametrize("statistic", [medians, rough_medians, typical_sizes])
@pytest.mark.parametrize("counts", [[1, 2, 7, 10], [999, 1500, 2400]])
def test_padding_changes_no_median(statistic, counts):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(len(counts), max(counts))).round(1)
    values[0] = 0.0
    alone = [statistic(own[:count], None) for own, count in zip(values, counts)]
    assert_allclose(statistic(values, np.array(counts)), alone, rtol=0)


def test_polynomial_groups_of_format_2_predict_what_they_did():
    """They were saved in powers of (x - centre) / scale. The third group had too few rows."""
    folder = SAVED / "format2/polynomial_groups"
    saved, groups = pd.read_csv(folder / "predictions.csv"), regjax.load(folder)
    again = regjax.load(groups.save("again", plots=False))
    ends = ["lower", "upper"]
    for found in (groups.predictions, again.predictions):
        assert_allclose(found.prediction, saved.prediction, rtol=1e-13)
        # Student's t differs between versions of SciPy from its twelfth digit on.
        assert_allclose(found[ends], saved[ends], rtol=1e-10)
    assert_allclose(groups["b"].predict([1003, 1006]), saved.prediction[saved.g == "b"], rtol=1e-13)
    assert_allclose(groups.table["x^2"], pd.read_csv(folder / "groups.csv")["x^2"], rtol=1e-13)

"""The note on a converged fit that is not a good one."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import regjax


def note(x, y, **options):
    fit = regjax.fit(x, y, **options)
    assert fit.status == "converged"
    found = [line for line in fit.typed.notes if "curved" in line or "decides" in line]
    assert len(found) <= 1
    return "".join(found)


def test_anscombes_quartet(reference):
    table = pd.read_csv(reference / "classic/anscombe.csv")
    first, second, third, fourth = (note(table[f"x{k}"], table[f"y{k}"]) for k in "1234")
    assert not first and "curved along x2" in second and "model.degree=2" in second
    assert "row 3 decides" in third and "row 8 decides" in fourth
    assert "curved" in note(table.x2, table.y2, loss="mae")
    assert not note(table.x3, table.y3, loss="mae")


@pytest.mark.parametrize("options", [{}, {"loss": "quantile", "q": 0.8}], ids=["mse", "quantile"])
def test_only_a_plain_bend_is_told(options):
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(-1, 1, 20_000), rng.normal(size=20_000)
    assert not note(x, x + 0.4 * x**2 + noise, **options)  # t = 17, and 1.4% of the variance
    assert "curved" in note(x, x + 4 * x**2 + noise, **options)


def test_weights_columns_and_custom_models(plane):
    x, y = plane
    assert not note(x, y)
    assert "curved along x1" in note(pd.DataFrame(x).add_prefix("x"), y + 0.02 * x[:, 1] ** 2)

    t, noise = np.linspace(0, 5, 30), 0.05 * np.random.default_rng(1).normal(size=30)
    decay = {"model": lambda p, t: p[0] * jnp.exp(-p[1] * t), "init": [4, 0.7]}
    assert not note(t, 5 * np.exp(-t) + noise, **decay)
    assert "another function" in note(t, 5 * np.exp(-t) + 2 + noise, **decay)

    y = np.append(t[:-1] + noise[:-1], 20)
    y[0] = np.nan  # rows are counted as in the table
    assert "row 30 decides" in note(t, y)
    assert not note(t, y, sigma=np.append(np.full(29, 0.05), 10))


def test_sound_data_get_no_note():
    rng = np.random.default_rng(2)
    for rows in (5, 8, 12, 30):
        for x in (rng.lognormal(size=rows), np.resize([0.0, 1, 10, 100], rows)):
            assert not note(x, 2 * x + rng.standard_t(3, rows))
            assert not note(x, 1 + x / 3)
    x = np.arange(1.0, 13)
    assert not note(x[:5], np.round(1.13 * x[:5], 1))
    assert not note({"x": x, "site": ["rare"] + ["usual"] * 11}, x + rng.normal(size=12))

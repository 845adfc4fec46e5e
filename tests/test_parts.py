"""What every shipped part promises, and parts that are added from outside the package."""

from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import regjax
from regjax.config.groups import choose, shipped
from regjax.core.optimizers.factory import make_optimizer, numeric_settings
from regjax.core.schedules import make_schedule
from regjax.exact.losses import ExactLoss
from regjax.models.families import BasisFamily
from regjax.running.runs import make_family, make_loss


def complete(group):
    """The members that build something without a function of the user's."""
    choices = [choose(group, name) for name in shipped(group)]
    return [
        each.name for each in choices if each.target and None not in dict(each.settings).values()
    ]


@pytest.mark.parametrize("name", complete("loss"))
def test_a_loss_converges_by_default(name, cubic):
    assert regjax.fit(*cubic, loss=name).status == "converged"


@pytest.mark.parametrize(
    "name", [name for name in complete("loss") if make_loss(choose("loss", name)).is_analytic]
)
def test_a_loss_agrees_with_its_slope(name, cubic):
    loss, (_, y) = make_loss(choose("loss", name)), cubic
    exact, prediction = ExactLoss(*loss.slope), np.linspace(-3, 9, len(y))
    with jax.enable_x64(True):
        value, gradient = jax.value_and_grad(loss.function)(prediction, y, **loss.settings)
        assert not np.any(jax.grad(loss.function)(y, y, **loss.settings))
    assert float(value) == pytest.approx(exact.mean(y - prediction), rel=1e-13)
    assert_allclose(gradient, -exact.slope(y - prediction) / len(y), rtol=1e-13)
    with pytest.raises(ValueError, match="shape"):
        loss.function(prediction[:, None], y, **loss.settings)


def is_polynomial(name):
    family = make_family(choose("model", name))
    return family.is_linear and not isinstance(family, BasisFamily)


@pytest.mark.parametrize("name", [name for name in complete("model") if is_polynomial(name)])
def test_a_model_fits_what_its_terms_say(name, plane):
    x, y = plane
    model = make_family(choose("model", name)).for_columns(["x0", "x1", "x2"], [], ())
    features = np.column_stack([x[:, list(term)].prod(axis=1) for term in model.terms])
    fit = regjax.fit(x, y, model=name)
    assert fit.status == "converged" and fit.terms == list(model.names)
    scaled = features / np.abs(features).max(axis=0)
    assert_allclose(fit.predict(x), scaled @ np.linalg.lstsq(scaled, y)[0], rtol=1e-7)


@pytest.mark.parametrize("name", complete("schedule"))
def test_a_schedule_is_a_share_of_the_rate(name):
    shares = make_schedule(choose("schedule", name), 1000).window(0)[:1000]
    assert shares[0] == shares.max() == 1 and shares.min() >= 0


@pytest.mark.parametrize("name", complete("optimizer"))
def test_an_optimizer_descends_and_is_elementwise_if_it_says_so(name):
    choice = choose("optimizer", name)
    optimizer = make_optimizer(choice)
    behaviour = optimizer.behaviour(choice)
    assert behaviour.moves and not behaviour.ascends and not behaviour.decays
    if not optimizer.is_elementwise:
        return

    @jax.jit
    def updates(gradients):
        built, params = optimizer.build(0.1, **numeric_settings(choice)), gradients[0]

        def step(state, gradient):
            return built.update(gradient, state, params)[::-1]

        return jax.lax.scan(step, built.init(params), gradients)[1]

    gradients = np.random.default_rng(0).normal(size=(5, 3))
    assert_allclose(updates(gradients)[:, :1], updates(gradients[:, :1]), rtol=1e-5)


@pytest.mark.parametrize("name", shipped("data"))
def test_built_in_data_can_be_fitted(name):
    assert regjax.fit(data=name).status == "converged"


EXPECTILE = """
import jax.numpy as jnp
from regjax.core.losses import Loss

def expectile(prediction, y, tau):
    r = y - prediction
    return jnp.where(r > 0, tau, 1 - tau) * r**2

def make(tau):
    return Loss(expectile, {"tau": tau})
"""


def expectile_fit(x, y, tau):
    """By reweighted least squares."""
    a, weights = np.vander(x, 2, True), np.ones(len(y))
    for _ in range(50):
        solution = np.linalg.solve(a.T @ (weights[:, None] * a), a.T @ (weights * y))
        weights = np.where(y > a @ solution, tau, 1 - tau)
    return solution


def optax_loop(x, y, optimizer, steps):
    a, params = np.vander(x, 2, True), np.zeros(2)
    with jax.enable_x64(True):
        state = optimizer.init(params)
        for _ in range(steps):
            update, state = optimizer.update(2 * a.T @ (a @ params - y) / len(y), state, params)
            params = np.asarray(params + update)
    return params


@pytest.fixture
def own(cubic, tmp_path, monkeypatch):
    """A user's folder: some data, a module, and a config for each kind of part."""
    pd.DataFrame(dict(zip("xy", cubic))).to_csv("a.csv", index=False)
    files = {
        "asymmetric.py": EXPECTILE,
        "own/loss/expectile.yaml": "_target_: asymmetric.make\ntau: 0.8",
        "own/schedule/ramp.yaml": "_target_: optax.linear_schedule\nend_value: 0.25",
        "own/optimizer/yogi.yaml": "_target_: optax.yogi\nb1: 0.5",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    return "--config-dir", "own", "data.path=a.csv", "plots=false"


def test_a_loss_from_outside(own, cubic, process):
    fit = regjax.fit(*cubic, loss="own/loss/expectile.yaml")
    assert fit.status == "converged"
    assert_allclose(fit.coefficients, expectile_fit(*cubic, 0.8), rtol=1e-8)

    process("train", "-m", *own, "loss=expectile", "loss.tau=0.1,0.5", "out=sweep")
    table = regjax.load("sweep").table
    assert list(table.status) == ["converged"] * 2
    for tau, coefficients in zip(table["loss.tau"], table.coefficients):
        assert_allclose(coefficients, expectile_fit(*cubic, tau), rtol=1e-8)

    ranking = regjax.rank_optimizers(
        *cubic, loss="own/loss/expectile.yaml", optimizers=["sgd", "adam"], steps=500
    )
    assert ranking.table.solved.all()
    assert_allclose(ranking.best.exact.coefficients, expectile_fit(*cubic, 0.8), rtol=1e-8)


RAW = {"scaling": "none", "tol": 0, "steps": 30}


def test_a_schedule_from_outside(own, cubic, process):
    def by_hand(lr, end):
        return optax_loop(*cubic, optax.sgd(optax.linear_schedule(lr, lr * end, 30)), 30)

    fit = regjax.fit(*cubic, schedule="own/schedule/ramp.yaml", lr=0.05, **RAW)
    assert_allclose(fit.coefficients, by_hand(0.05, 0.25), rtol=1e-6)

    raw = [f"{key}={value}" for key, value in RAW.items()]
    process("train", "-m", *own, *raw, "schedule=ramp", "schedule.end_value=0,0.5", "out=sweep")
    table = regjax.load("sweep").table
    assert_allclose(list(table.coefficients), [by_hand(0.1, 0), by_hand(0.1, 0.5)], rtol=1e-6)

    ranking = regjax.rank_optimizers(*cubic, schedule="own/schedule/ramp.yaml", optimizers=["sgd"])
    assert ranking.table.solved.all() and "schedule ramp" in str(ranking)


def test_an_optimizer_from_outside(own, cubic, process):
    fit = regjax.fit(*cubic, optimizer="own/optimizer/yogi.yaml", **RAW)
    assert_allclose(fit.coefficients, optax_loop(*cubic, optax.yogi(0.1, b1=0.5), 30), rtol=1e-12)

    table = regjax.sweep(*cubic, optimizer="own/optimizer/yogi.yaml", b1=[0.1, 0.9], **RAW).table
    by_hand = [optax_loop(*cubic, optax.yogi(0.1, b1=b1), 30) for b1 in (0.1, 0.9)]
    assert_allclose(list(table.coefficients), by_hand, rtol=1e-12)

    process("compare", *own, "optimizers=[sgd,yogi]", "out=ranking")
    table = regjax.load("ranking").table
    assert set(table.optimizer[table.solved]) == {"sgd", "yogi"}

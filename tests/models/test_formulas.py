"""Formulas, named curves, bounds and fixed parameters, against SciPy."""

import shlex
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import regjax
from regjax.config.groups import shipped_choices
from regjax.data.load import as_table
from regjax.running.plan import Cache
from regjax.running.runs import expand

T = np.linspace(0.2, 6, 40)
SIGNAL = 3 * np.exp(-0.8 * T) + 0.5 + np.random.default_rng(0).normal(0, 0.03, 40)
TABLE = {"t": T, "signal": SIGNAL}
WIDE = {"t": T, "c": np.cos(T), "signal": SIGNAL}
DECAY = "a*exp(-k*t)+c"
START = {"a": 2, "k": 1, "c": 0.3}


def model_of(table, options):
    """The model, its x and its y, without any training."""
    (run,), _ = expand(options)
    problem = Cache(as_table(table)).shared(run).whole
    return problem.model, problem.data.names, problem.data.target.name


def test_a_saved_formula_with_a_fixed_parameter_answers_as_scipy_does():
    fit = regjax.fit(
        data=TABLE,
        formula="y = c+a*exp(-k*t)",
        init=START,
        fixed={"c": 0.5},
        out="run",
        plots=False,
    )
    (a, k), covariance = curve_fit(lambda t, a, k: 0.5 + a * np.exp(-k * t), T, SIGNAL, [2, 1])
    assert "Parameters: a, k. Inputs: t. Fixed: c = 0.5." in str(fit)
    saved = regjax.load("run")
    assert saved.params == pytest.approx({"a": a, "k": k, "c": 0.5}, 1e-6)
    assert_allclose(saved.covariance, covariance, 1e-4)  # SciPy's is by finite differences
    derived = saved.derive("a+c").iloc[0]
    assert_allclose([derived.value, derived.stderr], [a + 0.5, covariance[0, 0] ** 0.5], 1e-4)
    assert_allclose(saved.invert([2]).value, np.log(a / 1.5) / k, 1e-6)
    assert saved.predict([1], interval=True).equals(fit.predict([1], interval=True))
    code = "import sys, regjax; print(*regjax.load('run').predict([1]), 'jax' in sys.modules)"
    value, has_jax = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert float(value) == pytest.approx(0.5 + a * np.exp(-k), 1e-6) and has_jax == "False"


@pytest.mark.parametrize(
    ("table", "options", "parameters", "x", "y"),
    [
        (TABLE, {"model.formula": "a*sin(t/T)"}, "a T", "t", "signal"),
        (TABLE, {"model.formula": "t = a*x"}, "a", "signal", "t"),
        (TABLE, {"model.formula": "f(t) = a*t", "data.log": "t"}, "a", "log(t)", "signal"),
        (WIDE, {"model.formula": DECAY}, "a k", "t c", "signal"),
        (
            WIDE,
            {"model.formula": DECAY, "data.x": "t", "init": {"c": None}, "data.y": "signal"},
            "a k c",
            "t",
            "signal",
        ),
        ({"exp": T, "A": SIGNAL}, {"model.formula": "a*exp(exp)"}, "a", "exp", "A"),
        (TABLE, {"model.formula": "min + (t/e)^b"}, "min e b", "t", "signal"),
        (WIDE, {"model.formula": f"signal = {DECAY}", "init": {"c": 1}}, "a k c", "t", "signal"),
        ({"a": T, "k": SIGNAL}, {"model": "exponential"}, "a k c", "a", "k"),
    ],
)
def test_which_names_are_columns(table, options, parameters, x, y):
    model, inputs, target = model_of(table, options)
    assert (list(model.names), inputs, target) == (parameters.split(), x.split(), y)


def test_starts_and_bounds_reach_the_model():
    options = {"init": {"c": 1, "a": None}, "bounds": {"c": [0, np.inf]}, "fixed": {"k": 2}}
    model, _, _ = model_of(TABLE, {"model.formula": DECAY, **options})
    assert_allclose([model.init, *model.bounds], [[np.nan, 1], [-np.inf, 0], [np.inf, np.inf]])
    own = {"model": lambda p, x: p[0] + p[1] * x, "init": [None, 1], "bounds": [None, [0, 2]]}
    model, _, _ = model_of(TABLE, own)
    assert_allclose([model.init, *model.bounds], [[np.nan, 1], [-np.inf, 0], [np.inf, 2]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "a*exp(-k*T)"}, "uses no column as an input"),
        ({"formula": "2*t"}, "no parameter"),
        ({"formula": "a*t+signal"}, "none is left to be y"),
        ({"formula": "a*t+y"}, "uses y, which is what it must predict"),
        ({"formula": "log(signal) = a*t"}, "data.log=y"),
        ({"formula": "t = a*x", "y": "signal"}, "is for 't', but y is 'signal'"),
        ({"formula": DECAY, "model": "poly"}, "setting of model=formula"),
        ({"formula": DECAY, "init": [1, 2]}, "3 parameters: a, k, c"),
        ({"model": "formula"}, "needs model.formula"),
        ({"model": "hill", "bounds": {"botom": [0, 1]}}, "Did you mean 'bottom'"),
        ({"model": "power", "bounds": {"a": [1, 1]}}, "low below high"),
        ({"model": "power", "bounds": {"a": [0, 1]}, "init": {"a": 2}}, "outside its bounds"),
        ({"model": "power", "bounds": {"a": 0}}, "pairs"),
        (
            {"model": lambda p, x: p[0] * x + p[1], "init": [1, 6], "bounds": ([0, 1], [5, 9])},
            "pairs",
        ),
        ({"model": "power", "fixed": {"a": 1, "b": 1}}, "nothing is left to fit"),
        ({"fixed": {"intercept": 0}}, "fixed is for a formula"),
        ({"init": [None, 1]}, "takes no null"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(regjax.InputError, match=message):
        regjax.fit(data=TABLE, **options)


def test_each_named_curve_has_its_textbook_form():
    x, (p, q, r, s) = T, (1.5, 2.5, 0.7, 1.2)
    expected = {
        "exponential": ("a k c", p * np.exp(-q * x) + r),
        "power": ("a b", p * x**q),
        "logistic": ("L k x0", p * (1 + np.tanh(q * (x - r) / 2)) / 2),
        "hill": ("bottom top ec50 n", p + (q - p) * x**s / (r**s + x**s)),
        "michaelis_menten": ("Vmax Km", p / (1 + q / x)),
        "gaussian": ("a mu sigma c", p * np.exp(-((x - q) ** 2) / (2 * r**2)) + s),
        "lorentzian": ("a x0 gamma c", p * r**2 / ((x - q) ** 2 + r**2) + s),
        "sine": ("a omega phi c", p * np.sin(q * x + r) + s),
    }
    assert set(expected) == {each.name for each in shipped_choices("model") if each.get("curve")}
    for name, (parameters, values) in expected.items():
        model, _, _ = model_of(TABLE, {"model": name})
        params = dict(zip(parameters.split(), (p, q, r, s)))
        assert model.names == tuple(params)
        assert_allclose(model.predict.function.evaluate(params, x, np), values, 1e-12)


def test_an_entry_of_a_users_own_array_can_be_fixed():
    def line(p, x):
        return p[0] + p[1] * x + p[2] * jnp.sin(x)

    fit = regjax.fit(T, SIGNAL, model=line, init=[0, 0, 0], fixed={"p[1]": -0.3})
    expected = np.linalg.lstsq(np.column_stack([T**0, np.sin(T)]), SIGNAL + 0.3 * T)[0]
    assert fit.terms == ["p[0]", "p[2]"]
    assert_allclose(fit.coefficients, expected, 1e-7)


def test_advice_is_rehearsed_on_a_formulas_own_table():
    options = {"data": TABLE, "formula": DECAY, "init": START}
    short = regjax.fit(**options, steps=1)
    assert short.status == "unfinished"
    assert regjax.fit(**options | short.remedy).status == "converged"


def test_a_sweep_chooses_a_curve_by_held_out_loss_and_resumes():
    options = {
        "model": ["power", "exponential", "linear"],
        "init": {"a": 2, "b": -1, "k": 1},
        "fixed": {"c": 0.5},
    }
    for _ in range(2):
        sweep = regjax.sweep(data=TABLE, **options, out="run", plots=False)
        assert "By loo_loss the best model is model=exponential" in sweep.notes[0]
        assert sweep.best.params["c"] == 0.5 and abs(sweep.best.predict(T) - SIGNAL).max() < 0.1


def test_the_printed_command_repeats_a_formula(cli):
    np.savetxt("decay.csv", np.c_[T, SIGNAL], delimiter=",", header="t,signal", comments="")
    formula, start = "model.formula=max(a*exp(-t/τ), 0) + c", "init={a:2,τ:1,c:0}"
    cli(
        "train",
        "data.path=decay.csv",
        formula,
        start,
        "bounds={a:[0,null]}",
        "out=a",
        "plots=false",
    )
    first = regjax.load("a")
    cli("train", *shlex.split(first.record["command"])[3:], "out=b", "plots=false")
    assert regjax.load("b").params == first.params and "Bounds: a >= 0" in str(first)


def test_a_reading_above_the_plateau_has_no_x_beyond_the_pole():
    x = np.array([0.5, 1, 2, 5, 10, 20, 50])
    fit = regjax.fit(x, 10 * x / (4 + x), model="michaelis_menten")
    with pytest.warns(UserWarning):
        found = fit.invert([12, 9.5, -1])
    assert_allclose(found.value, [np.nan, 76, -4 / 11], 1e-8)


def labelled(levels):
    """Lines through the origin, with a slope of 1 for the first level and 2 for the second."""
    codes = np.arange(40) % len(levels)
    noise = np.random.default_rng(1).normal(0, 0.03, 40)
    return pd.DataFrame({"x": T, "g": np.array(levels)[codes], "y": (1 + codes) * T + noise})


def slope_of(rows):
    return rows.x @ rows.y / (rows.x @ rows.x)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("a*exp(-k[g]*x)", {}, r"by=g, or use .*g\[LEVEL\]"),
        ("a*exp(-k[g]*x)", {"x": "x"}, "by=g"),
        ("a*x + b*g[B] + c*g[Z]", {}, "Unknown level 'Z'"),
        ("a*x + b*g[b]", {}, "Did you mean 'B'"),
        ("a*x + b*gg[B]", {}, "Unknown column 'gg'. Did you mean 'g'"),
        ("a*x + b[0]", {"init": {"b[0]": 1}}, "Unknown column 'b'"),
        ("a*x + b*temp[1]", {}, "data.categorical=temp"),
        ("a*x + b*g[B]", {"x": "x"}, "'g' is not among the x columns"),
        ("a*x + g*g[B]", {}, "uses g, which is a column"),
        ("a*x + b*temp", {"x": "x"}, "uses temp, which is a column"),
        ("a*x", {"x": "temp"}, "uses x, which is a column"),
        ("a*x + b*pi", {"x": "x"}, "uses pi, which is a column"),
        ("a*x + b*temp", {"weights": "temp"}, "uses temp, which is a column"),
        ("a*x + b*Temp", {}, "not the column 'temp'"),
        ("a*x + b*dose-rate", {}, "write `dose-rate`"),
        ("a*x + b*y", {}, "what it must predict"),
        ("a*e^(-k*x)", {}, r"write exp\("),
        ("a*sin(PI*x)", {}, "write pi|write `pi`"),
    ],
)
def test_a_name_in_doubt_is_refused(formula, options, message):
    table = labelled(["A", "B"]).assign(**{"temp": T**2, "pi": T**3, "dose-rate": T**4})
    with pytest.raises(regjax.InputError, match=message):
        regjax.fit(data=table, formula=f"y = {formula}", **options)


def test_the_column_of_the_groups_is_no_parameter():
    with pytest.raises(regjax.InputError, match="uses g, which is a column"):
        regjax.fit_groups(data=labelled(["A", "B"]), formula="y = a*x + g", by="g")


@pytest.mark.parametrize(
    ("levels", "formula", "options"),
    [
        (["A", "B"], "(a*g[A] + b*g[B])*x", {}),
        (["A", "B"], "(a*g[A] + b*(1 - g[A]))*x", {}),
        (["New York", "a=b×c"], "(a*g[New York] + b*`g`[`a=b×c`])*x", {}),
        (["3.1", "3.10"], "(a*g[3.1] + b*g[3.10])*x", {"categorical": "g"}),
    ],
)
def test_every_level_has_an_indicator(levels, formula, options):
    table = labelled(levels)
    slopes = [slope_of(table[table.g == level]) for level in levels]
    fit = regjax.fit(data=table, y="y", formula=formula, **options)
    assert fit.params == pytest.approx(dict(zip("ab", slopes)), 1e-7)
    saved = regjax.load(fit.save(plots=False))
    assert_allclose(saved.predict({"x": [1, 1], "g": levels}), slopes, 1e-7)


def test_the_first_level_has_an_indicator_in_each_group():
    table = labelled(["A", "B"]).assign(site=np.arange(40) // 20)
    groups = regjax.fit_groups(data=table, formula="y = (g[A] + b*g[B])*x", by="site")
    slopes = [slope_of(table[(table.g == "B") & (table.site == site)]) for site in (0, 1)]
    assert_allclose(groups.table.b, slopes, 1e-7)
    saved = regjax.load(groups.save(plots=False))
    points = pd.DataFrame({"x": 3.0, "g": ["A", "B"], "site": 0})
    assert_allclose(saved.predict(points), [3, 3 * slopes[0]], 1e-7)


def test_a_column_called_pi_is_that_column():
    table = pd.DataFrame({"pi": T, "y": SIGNAL})
    fit = regjax.fit(data=table, formula="a*pi + b*π", weights="1/pi^2")
    slope, intercept = np.polyfit(T, SIGNAL, 1, w=1 / T)
    assert fit.params == pytest.approx({"a": slope, "b": intercept / np.pi}, 1e-7)
    assert_allclose(regjax.load(fit.save(plots=False)).predict([2]), 2 * slope + intercept, 1e-7)
    line = regjax.fit(data=table, weights="1/pi^2")
    assert line.derive("2*pi").value.item() == pytest.approx(2 * slope, 1e-7)


def test_a_flat_sum_may_be_as_long_as_a_formula():
    fit = regjax.fit(data=TABLE, formula="a*t" + "+t-t" * 498 + "+b")
    assert_allclose(fit.coefficients, np.polyfit(T, SIGNAL, 1), 1e-7)

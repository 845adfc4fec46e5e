"""The scikit-learn estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from regjax import InputError
from regjax.sklearn import Regressor


@pytest.mark.filterwarnings("ignore:Left out")
def test_it_passes_the_checks_of_scikit_learn():
    check_estimator(Regressor(), on_skip=None)


def test_weights_names_and_a_dependent_column(plane):
    x, y = plane
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    table = pd.DataFrame(x, columns=["a", "b", "c"])
    table.insert(2, "a+b", table.a + table.b)
    with pytest.warns(UserWarning, match=r"Left out a\+b:"):
        ours = Regressor().fit(table, y, sample_weight=weights)
    theirs = LinearRegression().fit(x, y, sample_weight=weights)
    assert ours.fit_.terms == ["intercept", "a", "b", "c"]
    assert_allclose(ours.coef_, np.insert(theirs.coef_, 2, 0), rtol=1e-8)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-8)
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict(table), theirs.predict(x), rtol=1e-8)


@pytest.mark.filterwarnings("error")
def test_a_search_over_a_pipeline(cubic):
    x, y = cubic[0][:, None], cubic[1]
    pipeline = make_pipeline(StandardScaler(), Regressor("poly"))
    search = GridSearchCV(pipeline, {"regressor__degree": [1, 3]}, cv=2).fit(x, y)
    expected = cross_val_score(LinearRegression(), x ** [[1, 2, 3]], y, cv=2).mean()
    assert search.best_params_ == {"regressor__degree": 3}
    assert_allclose(search.best_score_, expected, rtol=1e-8)


def test_a_failed_run_warns_with_its_advice_and_bad_options_are_refused(plane):
    with pytest.warns(ConvergenceWarning) as caught:
        fitted = Regressor(steps=3, options={"scaling": "standard"}).fit(*plane)
    assert fitted.fit_.advice[0] in str(caught[0].message)
    with pytest.raises(InputError, match="not in its options"):
        Regressor(options={"l2": 1}).fit(*plane)


@pytest.mark.parametrize("key", ["model.formula", "formula"])
def test_a_formula_implies_its_model(key):
    x = np.linspace(0, 3, 20)[:, None]
    fitted = Regressor(options={key: "a*exp(-k*x)"}).fit(x, 2 * np.exp(-0.7 * x[:, 0]))
    assert_allclose(fitted.coef_, [2, 0.7], rtol=1e-6)
    assert_allclose(fitted.predict([[1.0]]), 2 * np.exp(-0.7), rtol=1e-6)


def test_dotted_keys_can_choose_and_reorder_the_columns(plane):
    x, y = plane
    table = pd.DataFrame(x, columns=["a", "b", "c"])
    ours = Regressor(options={"data.x": ["c", "a"]}).fit(table, y)
    theirs = LinearRegression().fit(x[:, [0, 2]], y)
    assert_allclose(ours.coef_, np.insert(theirs.coef_, 1, 0), rtol=1e-8)
    assert_allclose(ours.predict(table), theirs.predict(x[:, [0, 2]]), rtol=1e-8)


@pytest.mark.parametrize("model", ["linear", "poly"])
@pytest.mark.parametrize("options", [{}, {"l2": 0.5, "options": {"ddof": 0}}])
def test_whole_weights_are_repeated_rows(plane, model, options):
    x, y = plane
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = Regressor(model, **options).fit(x, y, sample_weight=counts)
    repeated = Regressor(model, **options).fit(x.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict(x), repeated.predict(x), atol=1e-7)


def test_only_the_ratios_of_the_weights_matter_under_a_ridge(plane):
    weights = np.random.default_rng(0).integers(1, 4, 80)
    fits = [Regressor(l2=0.5).fit(*plane, sample_weight=weights * scale) for scale in (1, 10)]
    assert_allclose(fits[0].coef_, fits[1].coef_, rtol=1e-8)

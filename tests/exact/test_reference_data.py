"""Public data with published answers. These run when REGJAX_REFERENCE_DATA names its folder."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import regjax
from tests.helpers import nist

ADMISSIONS, ENGEL, CARS = (
    "admissions/Admission_Predict.csv",
    "classic/engel.csv",
    "classic/cars.csv",
)
STACKLOSS, MPG, HOUSING = (
    "classic/stackloss.csv",
    "classic/auto-mpg.data",
    "classic/california_housing.csv",
)
RED, WHITE, ANSCOMBE = (
    "classic/winequality-red.csv",
    "classic/winequality-white.csv",
    "classic/anscombe.csv",
)

# file, x, y, rows, the first two coefficients, R²
ANSWERS = [
    (
        ADMISSIONS,
        "GRE Score",
        "Chance of Admit",
        400,
        [-2.43608424485, 0.00997588202568],
        0.6441835498,
    ),
    (
        ADMISSIONS,
        [1, 2, 3, 4, "LOR ", 6, 7],
        8,
        400,
        [-1.25943247825, 0.00173741157101],
        0.803471372,
    ),
    (ENGEL, None, None, 235, [147.475388524, 0.485178423677], 0.8303645671),
    (STACKLOSS, "all", "STACKLOSS", 21, [-39.9196744201, 0.715640200485], 0.9135769045),
    (ANSCOMBE, "x1", "y1", 11, [3.00009090909, 0.500090909091], 0.6665424595),
    (ANSCOMBE, "x2", "y2", 11, [3.00090909091, 0.5], 0.6662420337),
    (ANSCOMBE, "x3", "y3", 11, [3.00245454545, 0.499727272727], 0.6663240411),
    (ANSCOMBE, "x4", "y4", 11, [3.00172727273, 0.499909090909], 0.6667072569),
    (CARS, "speed", "dist", 50, [-17.5790948905, 3.93240875912], 0.6510793808),
    (RED, "alcohol", "quality", 1599, [1.874974887, 0.360841765335], 0.2267343681),
    (RED, "all", "quality", 1599, [21.9652084494, 0.0249905526717], 0.360551703),
    (WHITE, "alcohol", "quality", 4898, [2.58200939917, 0.313469301912], 0.1897253327),
    (WHITE, "all", "quality", 4898, [150.192842481, 0.0655199613548], 0.2818703641),
    (MPG, 4, 0, 398, [46.3173644203, -0.00767661006393], 0.69179298),
    (MPG, 3, 0, 392, [39.9358610212, -0.157844733354], 0.6059482579),
    (
        HOUSING,
        "median_income",
        "median_house_value",
        20640,
        [45085.5767033, 41793.8492019],
        0.4734474918,
    ),
    (HOUSING, "all", "median_house_value", 20433, [-3585395.74789, -42730.1204536], 0.6369116857),
]


@pytest.mark.parametrize(("file", "x", "y", "rows", "coefficients", "r2"), ANSWERS)
def test_published_fits(reference, file, x, y, rows, coefficients, r2):
    fit = regjax.fit(x, y, path=reference / file)
    assert (fit.status, fit.rows["used"], fit.metrics["train"]["r2"]) == (
        "converged",
        rows,
        pytest.approx(r2, 1e-8),
    )
    assert_allclose([fit.coefficients[:2], fit.exact.coefficients[:2]], [coefficients] * 2, 1e-9)
    table = regjax.sweep(
        x, y, path=reference / file, loss=["huber", "quantile"], q=np.arange(1, 10) / 10
    ).table
    assert set(table.status) == {"converged"} and "failed_checks" not in table


@pytest.mark.parametrize(
    ("file", "x", "y"),
    [
        (None, "synthetic", 0),
        (None, "house", 0),
        (ADMISSIONS, 1, 8),
        (ENGEL, 0, 1),
        (STACKLOSS, "all", 0),
        (STACKLOSS, 3, 0),
        (CARS, 1, 2),
    ],
)
def test_every_model_and_degree_converges(request, file, x, y):
    data = (
        {"path": request.getfixturevalue("reference") / file, "x": x, "y": y}
        if file
        else {"data": x}
    )
    table = regjax.sweep(
        **data, model=["origin", "linear", "poly"], degree=range(1, 11), loss=["mse", "mae"]
    ).table
    assert set(table.status) <= {"converged", "undetermined"} and "failed_checks" not in table
    assert (table.status == "converged").sum() == {"house": 12, "all": 16}.get(x, 24)


def test_published_mae_fits(reference):
    engel, stackloss = (
        regjax.fit(path=reference / ENGEL, loss="mae"),
        regjax.fit("all", 0, path=reference / STACKLOSS, loss="mae"),
    )
    assert_allclose(engel.exact.coefficients, [81.48224742, 0.5601805512], 1e-9)
    assert_allclose(
        stackloss.exact.coefficients,
        [-39.68985507, 0.831884058, 0.5739130435, -0.06086956522],
        1e-9,
    )


def test_leave_one_out(reference):
    table = regjax.sweep(3, 0, path=reference / MPG, model="poly", degree=range(1, 11)).table
    expected = [
        24.23151,
        19.24821,
        19.33498,
        19.42443,
        19.03321,
        18.97864,
        18.83305,
        18.96115,
        19.06863,
        19.49093,
    ]
    assert_allclose(table.loo_loss, expected, atol=5e-6)


@pytest.mark.parametrize("workbook", [False, True])
def test_joins(reference, workbook):
    def tables(*names):
        if workbook:
            return {"path": reference / "cdc/cdc-diabetes-2018.xlsx", "sheet": names}
        return {"path": [reference / f"cdc/{name.lower()}.csv" for name in names]}

    two = {"x": "% OBESE", "y": "% DIABETIC", "key": "FIPS", **tables("Diabetes", "Obesity")}
    fit = regjax.fit(**two)
    assert fit.rows["used"] == 363 and "363 of 3,142" in str(fit)
    assert_allclose(fit.exact.coefficients, [2.055980432211985, 0.27828827666355704], 1e-14)
    assert_allclose(regjax.fit(**two, model="origin").coefficients, [0.390492225073], 1e-11)
    three = tables("Diabetes", "Obesity", "Inactivity")
    fit = regjax.fit(
        ["% OBESE", "% INACTIVE"], "% DIABETIC", key=["FIPS", "FIPS", "FIPDS"], **three
    )
    assert_allclose(fit.coefficients, [1.65359915186, 0.111062965768, 0.232469919177], 1e-10)
    assert (fit.exact.t[1].round(1), fit.exact.robust_t[1].round(1)) == (
        3.2,
        2.0,
    ) and "Errors: HC3" in str(fit)


@pytest.mark.parametrize("name", nist.LINEAR)
def test_nist_linear(reference, name):
    problem = nist.read(reference / f"nist/linear/{name}.dat")
    fit = regjax.fit(problem.x, problem.y, **nist.LINEAR[name])
    assert (fit.status, fit.failed_checks) == ("converged", [])
    assert nist.digits(fit.exact.coefficients, problem.certified) >= 13
    assert nist.digits(fit.exact.stderr, problem.stderr) >= 10


def test_nist_nonlinear(reference):
    trained = 0
    for name, model in nist.nonlinear_models().items():
        problem = nist.read(reference / f"nist/nonlinear/{name}.dat")
        for start in problem.starts:
            fit = regjax.fit(problem.x, problem.y, model=model, init=start)
            assert (
                nist.digits(fit.exact.coefficients, problem.certified) >= 6
                and not fit.failed_checks
            ), name
            assert name == "Lanczos1" or nist.digits(fit.exact.stderr, problem.stderr) >= 6, (
                name
            )  # its noise is rounding
            correct = nist.digits(fit.coefficients, problem.certified)
            assert fit.status != "converged" or correct >= 4, name
            trained += correct >= 6
    assert trained >= 51

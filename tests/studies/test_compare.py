import inspect
import shlex
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import regjax
from regjax.core.loop import RecordedSteps
from regjax.data.builtin import spectrum
from regjax.running.runs import expand
from regjax.training.recorder import Recorder
from regjax.tuning import race
from regjax.tuning import suite as suite_study


def table_of(*data, **options):
    return regjax.rank_optimizers(*data, **options).table.set_index("optimizer")


def test_plain_descent_and_momentum_agree_with_theory():
    ranking = regjax.rank_optimizers(data="spectrum", optimizers=["sgd", "momentum"])
    table, theory = ranking.table.set_index("optimizer"), ranking.record["theory"]
    assert theory["plain descent"]["factor"] == pytest.approx(99 / 101)
    assert theory["momentum"]["factor"] == pytest.approx(9 / 11)
    # A start has only a part of its gap in the slowest direction, so it may beat the worst case.
    assert 0.75 < table.steps.sgd / theory["plain descent"]["steps"] < 1.1
    assert 0.75 < table.steps.momentum / theory["momentum"]["steps"] < 1.75
    assert table.trials.sgd == table.trials.momentum == 304
    assert list(table["rank"]) == [1, 2]


@pytest.mark.parametrize("change", [{"lr": "log:1.3e-4:130:25"}, {"steps": 20_000}])
def test_a_second_look_gives_the_same_scores(cubic, change):
    options = {"model": "poly", "optimizers": ["sgd", "momentum", "adagrad"]}
    first, second = table_of(*cubic, **options), table_of(*cubic, **options, **change)
    assert_allclose(second.evaluations[first.index], first.evaluations, rtol=0.15)


@pytest.mark.parametrize("seed", range(20))
def test_holding_is_found_however_the_steps_are_cut(seed):
    rng = np.random.default_rng(seed)
    under = rng.random((200, 30)) < np.linspace(0.8, 1.02, 200)[:, None]
    searched = rng.integers(0, 3, under.shape).astype(float)
    standings = race._at_the_start(np.zeros((30, 1)))
    for steps in np.split(np.arange(200), np.sort(rng.choice(range(1, 200), 6, replace=False))):
        lanes = np.flatnonzero(standings.finish == race.Finish.NOT_YET)
        scores = np.where(under[steps][:, lanes], 0.5, 2.0)
        taken = RecordedSteps(scores, searched[steps][:, lanes], scores, scores, scores[..., None])
        standings.note(lanes, steps, taken, 1.0)
    for lane in range(30):
        held = [t for t in range(96) if under[t : 2 * t + 9, lane].all()]
        assert (standings.finish[lane] == race.Finish.HELD) == bool(held)
        if held:
            assert standings.since[lane] == held[0]
            assert standings.cost[lane] == held[0] + searched[: held[0], lane].sum()


@pytest.mark.parametrize("cuts", [[], [1], [3, 4], [2, 5, 6]])
def test_staying_differs_from_touching(cuts):
    gaps = np.array([[9, 0.5, 9, 9, 0.5, 0.5, 0.5], [9, 0.5, 0.5, 0.5, 0.5, 0.5, 9], [0.5] * 7]).T
    recorder, lanes = Recorder(1, 6, np.ones(3), has_target=True, is_random=False), np.arange(3)
    for steps in np.split(np.arange(7), cuts):
        searched = recorder.holding.count_searches(lanes, np.full((len(steps), 3), 2.0))
        taken = RecordedSteps(gaps[steps], searched, gaps[steps], gaps[steps], gaps[steps, :, None])
        recorder.record(lanes, steps, taken, np.full(3, len(steps) - 1), gaps[steps])
    holding = recorder.holding
    assert list(holding.first_hit) == [1, 1, 0]
    assert list(holding.settled) == [4, -1, 0]
    assert holding.evaluations[0] == 12


@pytest.mark.parametrize(
    "options",
    [
        ["model=poly", "optimizers=[rmsprop,lbfgs]"],
        ["loss=mae", "batch_size=20", "optimizers=[adam]"],
    ],
)
def test_each_printed_command_reproduces_its_row(cli, options):
    out = cli("compare", *options, "steps=1000", "seeds=3", "out=out")
    table = pd.read_csv("out/ranking.csv")
    for row in table.itertuples():
        assert row.command in out
        cli("train", *shlex.split(row.command)[3:], f"out={row.optimizer}", "plots=false")
        alone = regjax.load(row.optimizer).record
        assert (alone["settled_step"], alone["first_hit"]) == (row.steps, row.first_hit)
    page = Path("out/report.html").read_text()
    assert page.rindex("<img") < page.index("To repeat each")
    assert regjax.load("out").table.evaluations.equals(table.evaluations)


def test_the_rates_that_work_hold_by_hand(cubic):
    x, y = cubic
    sgd = table_of(x, y, optimizers=["sgd"], scaling="none").loc["sgd"]
    a = np.vander(x, 2, True)
    exact = np.linalg.lstsq(a, y)[0]

    def gap_after(lr, steps):
        error = np.linalg.matrix_power(np.eye(2) - 2 * lr * a.T @ a / len(y), steps) @ exact
        return np.mean((a @ error) ** 2) / y.var()

    assert gap_after(1.05 * sgd.lr_max, 10 * sgd.steps) < 1e-6 < gap_after(2 * sgd.lr_max, 100)
    assert gap_after(sgd.lr_min, 10 * sgd.steps) < 1e-6 < gap_after(sgd.lr_min / 4, 10 * sgd.steps)


def looks_ahead(lr):
    def update(gradient, state, params, *, value, value_fn, **_):
        return jnp.where(value_fn(params - lr * gradient) < value, -lr, -lr / 2) * gradient, state

    return optax.GradientTransformationExtraArgs(lambda params: optax.EmptyState(), update)


def test_twins_misses_and_unknown_costs(cubic):
    optimizers = {
        "sgd": "sgd",
        "twin": lambda lr: optax.sgd(lr),
        "frozen": lambda lr: optax.scale(0 * lr),
        "looks": looks_ahead,
        "adam": "adam",
    }
    ranking = regjax.rank_optimizers(*cubic, optimizers=optimizers, lr="log:1e-3:1e-2:5")
    table, text = ranking.table.set_index("optimizer"), " ".join(str(ranking).split())
    assert list(table.index) == ["sgd", "twin", "adam", "looks", "frozen"]
    assert list(table["rank"][:3]) == [1, 1, 3] and table.tied_with.sgd == ["twin"]
    assert "twin took the very steps of sgd" in text and table.same_as.count() == 1
    assert table.solved.looks and np.isnan(table.evaluations.looks) and "looks is unknown" in text
    assert "frozen got stuck" in text and not table.solved.frozen and np.isnan(table.steps.frozen)
    assert table.lr.sgd == pytest.approx(0.5, abs=0.05) and table.on_edge.sgd
    assert list(table.index[table.leaves_again]) == ["adam"] and table.trials.nunique() == 1


def test_listed_fixed_and_free_settings(cubic):
    def heavy(lr, momentum=0.9, scale=1.0):
        return optax.sgd(lr * scale, momentum)

    def branching(lr, momentum=0.5):
        return optax.sgd(lr, momentum if momentum else None)

    optimizers = ["sgd", "momentum", heavy, branching]
    runs = regjax.rank_optimizers(*cubic, optimizers=optimizers, scale=[1, 2], seeds=3).runs
    assert runs.groupby("optimizer")["optimizer.scale"].nunique().to_dict() == {
        "sgd": 0, "momentum": 0, "heavy": 2, "branching": 0,
    }  # fmt: skip
    tried = runs.groupby("optimizer")["optimizer.momentum"].nunique()
    assert tried.sgd == tried.branching == 0 and min(tried.momentum, tried.heavy) > 50
    runs = regjax.rank_optimizers(*cubic, optimizers=["sgd", "momentum"], momentum=[0.3, 0.6]).runs
    assert set(runs[runs.optimizer == "momentum"]["optimizer.momentum"]) == {0.3, 0.6}
    assert runs[runs.optimizer == "sgd"]["optimizer.momentum"].isna().all()
    only = table_of(*cubic, optimizers=["momentum"], momentum=0.2, lr=0.3).loc["momentum"]
    assert (only.trials, only.lr) == (1, 0.3) and "momentum=0.2," in only.command


def test_a_short_budget_still_tunes_and_a_miss_ends_with_it():
    ranking = regjax.rank_optimizers(model="poly", optimizers=["sgd", "momentum"], steps=40)
    table = ranking.table.set_index("optimizer")
    assert table.steps.momentum < 1.75 * ranking.record["theory"]["momentum"]["steps"]
    assert table.miss.sgd == "ran out of steps" and table.final_gap.sgd > 1e-6
    blown = regjax.rank_optimizers(optimizers=["sgd"], lr=1000)
    assert "sgd blew up" in str(blown) and "The rate is too large" in str(blown)


def test_one_lucky_start_makes_no_tie():
    table = table_of(model="poly", l2=0.1, optimizers=["sgd", "momentum"])
    assert table.evaluations_min.sgd < table.evaluations.momentum
    assert list(table["rank"]) == [1, 2]


def test_a_setting_that_is_a_list_can_be_fixed_or_listed():
    def paired(lr, betas=(0.9, 0.999)):
        return optax.adam(lr, *betas)

    options = {"optimizers": [paired], "lr": 0.1, "seeds": 1}
    assert table_of(**options, betas=(0.5, 0.99)).trials.paired == 1
    assert table_of(**options, betas=[[0.5, 0.99], [0.6, 0.99]]).trials.paired == 2


def test_a_custom_model_is_compared():
    x = np.linspace(0, 5, 40)
    y = 2 * np.exp(-0.7 * x) + 0.01 * np.sin(50 * x)
    ranking = regjax.rank_optimizers(
        x,
        y,
        model=lambda p, x: p["a"] * jnp.exp(-p["k"] * x),
        init={"a": 1, "k": 1},
        optimizers=["sgd", "momentum"],
        seeds=3,
    )
    assert ranking.table.solved.all() and ranking.best.status == "converged"


RAW = {"scaling": "none", "tol": 0, "steps": 30, "lr": 0.01}


def by_hand(cubic, optimizer, judged_at=lambda state, params: params):
    a, params = np.vander(cubic[0], 2, True), np.zeros(2)
    with jax.enable_x64(True):
        state = optimizer.init(params)
        for _ in range(30):
            update, state = optimizer.update(2 * a.T @ (a @ params - cubic[1]) / 60, state, params)
            params = params + update
        return np.asarray(judged_at(state, params))


def test_any_setting_of_a_factory_can_be_given(cubic, cli):
    expected = by_hand(cubic, optax.rmsprop(0.01, momentum=0.5, centered=True))
    fit = regjax.fit(*cubic, optimizer="rmsprop", momentum=0.5, centered=True, **RAW)
    assert_allclose(fit.coefficients, expected, rtol=1e-12)
    pd.DataFrame(dict(zip("xy", cubic))).to_csv("a.csv", index=False)
    raw = [f"{key}={value}" for key, value in RAW.items()]
    given = ["optimizer=optax.rmsprop", "optimizer.momentum=0.5", "optimizer.centered=true"]
    cli("train", "data.path=a.csv", *raw, *given, "out=out", "plots=false")
    assert_allclose(regjax.load("out").coefficients, expected, rtol=1e-12)
    with pytest.raises(regjax.InputError, match="centred"):
        regjax.fit(*cubic, optimizer="rmsprop", centred=True)


def test_an_optimizer_is_judged_where_it_says(cubic):
    free = optax.contrib.schedule_free_sgd
    expected = by_hand(cubic, free(0.01), optax.contrib.schedule_free_eval_params)
    assert_allclose(regjax.fit(*cubic, optimizer=free, **RAW).coefficients, expected, rtol=1e-6)
    assert np.abs(expected - by_hand(cubic, free(0.01))).max() > 1e-2

    def averaged(lr):
        def update(gradient, mean, params):
            return -lr * gradient, 0.9 * mean + 0.1 * (params - lr * gradient)

        return optax.GradientTransformation(lambda params: params, update)

    averaged.judged_at = lambda mean, params: mean
    fit = regjax.fit(*cubic, optimizer=averaged, **RAW)
    assert_allclose(fit.coefficients, by_hand(cubic, averaged(0.01), averaged.judged_at), 1e-12)
    assert fit.failed_checks == []


@pytest.mark.filterwarnings("ignore:Specifying a key", "ignore:`optimistic_adam`")
def test_every_factory_in_optax_is_accepted_or_refused_with_a_reason():
    outcomes = {}
    for module in (optax, optax.contrib):
        for name, factory in inspect.getmembers(module, inspect.isfunction):
            if "GradientTransformation" in str(inspect.signature(factory).return_annotation):
                try:
                    outcomes[name] = expand({"optimizer": f"{module.__name__}.{name}"})[0][0].lr
                except regjax.InputError as error:
                    outcomes[name] = str(error)
    assert [outcomes[name] for name in ("adan", "prodigy", "dadapt_adamw")] == [0.1, 1, 1]
    assert "wraps another" in outcomes["lookahead"] and "wraps another" in outcomes["sam"]
    assert "only a part" in outcomes["scale_by_adam"] and "obj_fn" in outcomes["sophia"]
    assert "optimizer.noise_multiplier" in outcomes["dpsgd"]


def test_own_optimizers_on_the_command_line(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import optax\ndef noisy(lr): return optax.noisy_sgd(lr, eta=0.0, key=0)"
    )
    (tmp_path / "heavy.yaml").write_text(
        "_target_: optax.sgd\nmomentum: 0.5\ntune: {momentum: [0.6, 0.9]}"
    )
    cli("compare", "optimizers=[sgd,mine.noisy,heavy.yaml]", "steps=600", "out=out", "plots=false")
    table = pd.read_csv("out/ranking.csv").set_index("optimizer")
    assert table.solved.all() and table.steps["mine.noisy"] == table.steps.sgd != table.steps.heavy
    assert pd.read_csv("out/results.csv")["optimizer.momentum"].dropna().between(0.6, 0.9).all()
    assert "converged" in cli("train", "optimizer=mine.noisy", "plots=false")


def test_a_broken_factory_is_explained(cubic):
    with pytest.raises(regjax.InputError, match=r"optimizer bad failed.*JAX scalars"):
        regjax.rank_optimizers(
            *cubic, optimizers={"bad": lambda lr: optax.sgd(lr if lr > 0 else 1)}
        )


@pytest.mark.parametrize("shape", ["log", "linear", "spiked"])
@pytest.mark.parametrize("condition", [1, 7.5, 1e8])
def test_a_spectrum_has_the_condition_number_asked_for(shape, condition):
    *x, _ = spectrum(50, 9, condition, shape, 1.0, 3).values()
    a = np.column_stack([np.ones(50), *x])
    assert np.linalg.cond(a) ** 2 == pytest.approx(condition, rel=1e-6)
    assert_allclose(np.std(x, axis=1), 1, rtol=1e-6)


SUITE = {"data": "spectrum", "condition": [3, 30, 300], "optimizers": ["sgd", "momentum"]}


def test_a_suite_is_its_comparisons_and_resumes(monkeypatch):
    whole = regjax.rank_optimizers(**SUITE, steps=500, out="out")
    table, summary = whole.table.set_index(["condition", "optimizer"]), whole.summary
    alone = table_of(**SUITE | {"condition": 30}, steps=500)
    assert table.evaluations[30].equals(alone.evaluations.astype(float))
    costs = table.evaluations.unstack()
    assert list(summary.optimizer) == ["momentum", "sgd"] and list(summary.solved) == [3, 2]
    against_best = np.exp(np.log(costs.sgd / costs.momentum).mean())
    assert_allclose(summary.cost_against_best, [1, against_best])
    assert_allclose(summary.slope, [0.5, 1], atol=0.1)
    assert len(pd.read_csv("out/ranking.csv")) == 6 and len(pd.read_csv("out/suite.csv")) == 2
    assert whole.figures == ["profile", "condition"] and str(regjax.load("out")) == str(whole)

    Path("out/parts/00001.json").write_text("[]")
    again, problem = [], suite_study._problem
    monkeypatch.setattr(suite_study, "_problem", lambda *a: again.append(a[1]) or problem(*a))
    resumed = regjax.rank_optimizers(**SUITE, steps=500, out="out", plots=False)
    assert again == [1] and resumed.summary.equals(summary)
    with pytest.raises(regjax.InputError, match="other settings"):
        regjax.rank_optimizers(**SUITE, steps=600, out="out")


def test_a_suite_compiles_once_an_optimizer(compiles):
    regjax.rank_optimizers(**SUITE | {"condition": 5}, steps=100)
    compiles.clear()
    regjax.rank_optimizers(**SUITE | {"condition": [3, 10]}, rows=[50, 90], steps=100)
    assert not compiles


def test_a_suite_through_a_launcher(cli):
    grid = ["-m", "data=house", "model=poly", "model.degree=1,7", "optimizers=[momentum]"]
    tuned = ["optimizer.momentum=0.1,0.2", "lr=log:0.01:1:3", "plots=false"]
    out = cli("compare", *grid, *tuned, "hydra/launcher=joblib", "out=out")
    assert "solving 1 of 1" in out and "Left out, model.degree=7" in out
    assert regjax.load("out").table["optimizer.momentum"][0] in (0.1, 0.2)

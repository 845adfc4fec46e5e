"""How often the search finds the best known fit with no start.

    python curves.py tuned 1000     the named curves, on which the search was tuned
    python curves.py others 200     families that are only reported on
    python curves.py groups 300     that many of each family, as the groups of one job
    python curves.py units 480      whole fits of the named curves in units from 1e-25 to 1e25
    python curves.py nist FOLDER    NIST's nonlinear problems, in a folder of their files

The best known fit is SciPy's, from the parameters that made the data.
"""

import sys
import time
from collections import Counter
from functools import cache, partial
from itertools import product
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import regjax
from regjax.core.losses.squared import make_mse
from regjax.data.dataset import Dataset
from regjax.models.families import OwnFunction
from regjax.problem import Problem
from regjax.starts.search import search
from tests.helpers import nist
from tests.helpers.curves import SAME_LOSS, TUNED, best_known, draw, trial_in_units, with_constants

FORMULAS = 2  # of each curve that `units` writes with constants. Each needs its own compile
REPORTED_SEED = 1_000_000  # the first seed of `units`. The search was tuned on those below

# Further families, in the form of TUNED.
OTHERS = {
    "gompertz": (
        lambda p, x, xp: p[0] * xp.exp(-xp.exp(-p[1] * (x - p[2]))),
        lambda a, c, o, s, u: [a, u(5, 25) / s, o + s * u(0.2, 0.6)],
    ),
    "weibull": (
        lambda p, x, xp: p[0] * (1 - xp.exp(-((x / p[1]) ** p[2]))),
        lambda a, c, o, s, u: [a, s * u(0.1, 0.6), u(0.6, 4)],
    ),
    "two_decays": (
        lambda p, x, xp: p[0] * xp.exp(-x / p[1]) + p[2] * xp.exp(-x / p[3]),
        lambda a, c, o, s, u: [a, s * u(0.02, 0.08), a * u(0.3, 2), s * u(0.3, 1)],
    ),
    "damped_wave": (
        lambda p, x, xp: p[0] * xp.exp(-p[1] * x) * xp.cos(p[2] * x + p[3]) + p[4],
        lambda a, c, o, s, u: [a, u(0.5, 4) / s, u(8, 50) / s, u(-3, 3), c],
    ),
    "log_normal": (
        lambda p, x, xp: p[0] * xp.exp(-(xp.log(x / p[1]) ** 2) / (2 * p[2] ** 2)),
        lambda a, c, o, s, u: [a, s * u(0.1, 0.6), u(0.2, 0.8)],
    ),
    "inhibition": (
        lambda p, x, xp: p[0] * x / (p[1] + x + x**2 / p[2]),
        lambda a, c, o, s, u: [a, s * u(0.02, 0.2), s * u(0.2, 1)],
    ),
    "sloped_step": (
        lambda p, x, xp: p[0] * xp.tanh((x - p[1]) / p[2]) + p[3] * x + p[4],
        lambda a, c, o, s, u: [a, o + s * u(0.2, 0.8), s * u(0.03, 0.2), a * u(-1, 1) / s, c],
    ),
    "two_peaks": (
        lambda p, x, xp: sum(p[i] * xp.exp(-(((x - p[i + 1]) / p[i + 2]) ** 2)) for i in (0, 3)),
        lambda a, c, o, s, u: [
            *(a, o + s * u(0.15, 0.4), s * u(0.05, 0.15)),
            *(a * u(0.3, 2), o + s * u(0.55, 0.85), s * u(0.05, 0.15)),
        ],
    ),
}


@cache
def model_of(function, size):
    return OwnFunction(function).for_columns(["x"], [], (None,) * size)


@cache
def on_jax(curve):
    return partial(curve, xp=jnp)


def searched(function, size, x, y, seed):
    """The best point found, and the processor's seconds."""
    data = Dataset(x.reshape(len(y), -1), y, (), None, np.arange(len(y)), {}, [], None)
    model, began = model_of(function, size), time.process_time()
    found = search(Problem(model, make_mse(), data), model.init, seed)
    return found.floors[0], time.process_time() - began


def draw_alike(name, curve, parameters, rng):
    """The same x and the same noise for every group, as on a plate."""
    x = np.geomspace(1e-3, 1, 32) if name == "hill" else np.linspace(0.01, 1.01, 32)
    truth = np.array(parameters(rng.uniform(0.5, 2), rng.uniform(), 0.0, 1.0, rng.uniform))
    return x, curve(truth, x, np) + 0.02 * rng.normal(size=len(x)), truth


def trial(name, curve, parameters, seed):
    """The search's loss over the best known, and its seconds."""
    x, y, truth = draw(name, curve, parameters, np.random.default_rng(seed))
    params, seconds = searched(on_jax(curve), len(truth), x, y, seed)
    return np.mean((curve(params, x, np) - y) ** 2) / best_known(curve, x, y, truth), seconds


def report_curves(families, count):
    names, found, seconds = list(families), Counter(), []
    for seed in sorted(range(count), key=lambda seed: seed % len(names)):  # compiles last longer
        name = names[seed % len(names)]
        ratio, spent = trial(name, *families[name], seed)
        found[name] += int(ratio <= 1 + SAME_LOSS)
        seconds.append(spent)
        if not ratio <= 1 + SAME_LOSS:
            print(f"missed: {name}, seed {seed}, at {ratio:.7g} times the best loss", flush=True)
    print(f"{found.total()} of {count}, in {1e3 * np.median(seconds):.0f} ms each: {dict(found)}")


def report_units(count, first=REPORTED_SEED):
    """Each curve takes its share of the seeds, as it is named and in formulas with constants."""
    versions = list(product(TUNED, range(1 + FORMULAS)))
    tried, found, converged = Counter(), Counter(), Counter()
    for index, (name, version) in enumerate(versions):
        options, kind = {"model": name}, "as named"
        if version:
            formula = with_constants(name, np.random.default_rng([first, index]))
            options, kind = {"formula": formula}, "with constants"
        for seed in range(first + index, first + count, len(versions)):
            fit, ratio = trial_in_units(name, options, seed)
            is_found, has_converged = ratio <= 1 + SAME_LOSS, fit.status == "converged"
            tried[kind] += 1
            found[kind] += int(is_found)
            converged[kind] += int(is_found and has_converged)
            if not (is_found and has_converged):
                print(f"{options}, seed {seed}: {fit.status} at {ratio:.7g} times the best loss")
    for kind, total in tried.items():
        print(f"{kind}: {found[kind]} of {total} found, and {converged[kind]} converged there")


def report_groups(count):
    """Where no two groups share their scales, the others' answers are of little help."""
    for (name, (curve, parameters)), kind in product((TUNED | OTHERS).items(), (draw, draw_alike)):
        drawn = [kind(name, curve, parameters, np.random.default_rng([7, n])) for n in range(count)]
        xs, ys, truths = zip(*drawn)
        by = np.repeat(np.arange(count), list(map(len, xs)))
        began, init = time.perf_counter(), [None] * len(truths[0])
        groups = regjax.fit_groups(
            np.hstack(xs), np.hstack(ys), by=by, model=on_jax(curve), init=init
        )
        seconds, least = time.perf_counter() - began, [best_known(curve, *each) for each in drawn]
        found = np.sum(groups.table.loss <= np.multiply(least, 1 + SAME_LOSS))
        print(
            f"{name:17} {kind.__name__:10} {found} of {count}, in {seconds:.1f} s: {groups.counts}",
            flush=True,
        )


def report_nist(folder):
    found = 0
    for name, on_numpy in nist.nonlinear_models(np).items():
        x, y, _, certified, _ = nist.read(Path(folder) / f"{name}.dat")
        params, seconds = searched(nist.nonlinear_models()[name], len(certified), x, y, seed=0)
        loss, least = (np.sum((on_numpy(each, x) - y) ** 2) for each in (params, certified))
        found += loss <= least * (1 + SAME_LOSS)
        print(f"{name:10} {loss / least:.7g} times the certified loss, {seconds:.2f} s", flush=True)
    print(f"{found} of {len(nist.nonlinear_models())}")


if __name__ == "__main__":
    which, argument = sys.argv[1:]
    with np.errstate(all="ignore"):
        if which == "nist":
            report_nist(argument)
        elif which == "units":
            report_units(int(argument))
        elif which == "groups":
            report_groups(int(argument))
        else:
            report_curves({"tuned": TUNED, "others": OTHERS}[which], int(argument))

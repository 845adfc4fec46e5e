"""Whether the figures can be read."""

import io
import re
from pathlib import Path

import matplotlib.style
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text

import regjax
from regjax.report.figures.fonts import NOTE
from regjax.report.figures.scales import scale_of
from regjax.results.files import FIGURES


@pytest.mark.parametrize(
    "model", [{}, {"model": lambda p, x: p[0] + p[1] * x, "init": [0, 0]}], ids=["line", "custom"]
)
def test_a_narrow_valley_is_one_valley(model):
    x = np.linspace(290, 340, 50)  # far from 0, as test scores are
    fit = regjax.fit(
        x, 0.01 * x - 2.4 + 0.1 * np.sin(x), scaling="none", lr=1e-7, steps=100, **model
    )
    (contours,) = fit.plot("contours").axes[0].collections
    # The cost is convex, so each level is one loop, or the two sides of one that is cut off.
    assert all(1 <= len(pieces) <= 2 for pieces in contours.allsegs)


def test_a_dark_style_gets_light_ink():
    with matplotlib.style.context("dark_background"):
        ax = regjax.fit(data="house").plot().axes[0]
    (_, band), fitted = ax.collections, ax.lines[-1]
    assert to_rgb(ax.get_facecolor()) == (0, 0, 0) and to_rgb(fitted.get_color()) == (1, 1, 1)
    *colour, opacity = band.get_facecolor()[0]
    assert min(colour) * opacity > 0.15


@pytest.mark.filterwarnings("error:Glyph")
def test_a_name_gets_a_font_that_has_it(cubic):
    figure = regjax.fit({"の": cubic[0]}, cubic[1]).plot()  # STIX has it, and DejaVu does not
    figure.savefig(io.BytesIO())
    assert not figure.texts


def test_a_name_that_no_font_has_gets_a_note(cubic, monkeypatch):
    monkeypatch.setattr(
        "regjax.report.figures.fonts._fallbacks", lambda characters: ([], characters)
    )
    assert [text.get_text() for text in regjax.fit({"面积": cubic[0]}, cubic[1]).plot().texts] == [
        NOTE
    ]


DOSES = np.repeat([0, 0.1, 0.3, 1, 3, 10, 30, 100, 300], 2)
SIGMA = 0.03 + 0.1 * DOSES
AREAS = 0.02 + 2 * DOSES + SIGMA * np.random.default_rng(0).normal(size=len(DOSES))


@pytest.fixture(scope="module")
def calibration():
    return regjax.fit({"$a_{b$": DOSES}, AREAS, sigma=SIGMA, level=0.9)


def labelled(ax):
    return {artist.get_label(): artist for artist in [*ax.lines, *ax.collections]}


def words_of(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


def test_a_calibration_is_drawn_in_the_users_own_axes(calibration):
    figure = Figure()
    ax = figure.add_subplot(title=r"$\alpha$")
    assert calibration.plot(ax=ax) is figure
    figure.savefig(io.BytesIO())  # which fails if the column's name is read as mathematics
    assert ax.get_title() == r"$\alpha$" and ax.title.get_parse_math()
    assert not re.search("train|converged|exact|optim", words_of(figure))

    drawn = labelled(ax)
    x, y = drawn["fit"].get_data()
    line, covariance = np.polyfit(DOSES, AREAS, 1, w=1 / SIGMA, cov="unscaled")
    np.testing.assert_allclose(y, np.polyval(line, x), rtol=1e-6)
    pixels = ax.transData.transform(drawn["fit"].get_xydata())[:, 0]
    np.testing.assert_allclose(np.diff(pixels), np.ptp(pixels) / (len(x) - 1))
    assert ax.get_xscale() == "symlog" and x[0] == 0 and -0.1 < ax.get_xlim()[0] < 0

    bars = np.array(ax.collections[0].get_segments())[..., 1]
    np.testing.assert_allclose(bars, np.transpose([AREAS - SIGMA, AREAS + SIGMA]))
    along, edge = drawn["90% confidence band"].get_paths()[0].vertices.T
    assert np.ptp(edge[along == 0]) == pytest.approx(2 * 1.6448536 * covariance[1, 1] ** 0.5)


def test_residuals_and_the_cost_are_weighted(calibration):
    line = np.polyfit(DOSES, AREAS, 1, w=1 / SIGMA)
    scaled = (AREAS - np.polyval(line, DOSES)) / SIGMA
    for name, expected in (("residuals", scaled), ("qq", np.sort(scaled))):
        points = calibration.plot(name).axes[0].lines[0]
        np.testing.assert_allclose(points.get_ydata(), expected, atol=1e-6)
    cost = np.average((AREAS - 1 - 3 * DOSES) ** 2, weights=SIGMA**-2)
    assert calibration._landscape().cost(np.array([[1.0, 3.0]])) == pytest.approx([cost])


def test_only_values_that_crowd_a_plain_axis_get_a_logarithmic_one():
    assert scale_of(np.array([1.0, 2, 5, 10, 20, 50, 100])).is_log
    for values in (np.linspace(0.001, 10, 50), np.append(DOSES, -1), np.array([0.0, 1, 2, 40])):
        assert not scale_of(values).is_log


def test_each_level_has_its_curve(cubic):
    x, groups = cubic[0], np.resize(["a", "_b", "c"], 60)
    offsets = {"_b": 5, "a": 0, "c": -2}
    fit = regjax.fit({"g": groups, "x": x}, 2 * x + [offsets[group] for group in groups])
    (ax,) = fit.plot().axes
    curves = [line for line in ax.lines if len(line.get_xdata()) > 60 and line.get_ls() == "-"]
    names = [text.get_text().lstrip("\u200b") for text in ax.get_legend().texts[:3]]
    assert len(curves) == 3
    for name, (along, up) in zip(names, (curve.get_data() for curve in curves)):
        np.testing.assert_allclose(up - 2 * along, offsets[name], atol=1e-6)
        assert along[0] == x[groups == name].min()


def test_a_failed_run_shows_both_curves_and_panels_need_a_figure():
    failed = regjax.fit(data="house", steps=2)
    assert {"trained (unfinished)", "exact"} <= set(labelled(failed.plot().axes[0]))
    ax = Figure().add_subplot()
    with pytest.raises(regjax.InputError, match="2 panels"):
        regjax.summarize(data="house").plot(ax=ax)
    with pytest.raises(regjax.InputError, match="projection='3d'"):
        failed.plot("surface", ax=ax)
    with pytest.raises(regjax.InputError, match="one matplotlib Axes"):
        failed.plot(ax=np.array([ax, ax]))
    assert not ax.has_data()


def test_vector_files(calibration):
    calibration.plot().savefig("paper.pdf")
    pdf = Path("paper.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    summary = regjax.summarize(data="house")
    with pytest.raises(regjax.InputError, match="plots must be"):
        summary.save(".", plots="eps")
    folder = summary.save(".", plots="svg")  # somebody's own PDF is no result
    assert ">price</text>" in Path("box.svg").read_text()
    for kind in ("png", "svg"):
        assert {file.stem for file in folder.glob(f"*.{kind}")} == set(summary.figures)
    assert {*summary.figures, *calibration.figures} <= FIGURES
    Path("other").mkdir()
    Path("paper.pdf").rename("other/fit.pdf")
    with pytest.raises(regjax.InputError, match=r"already holds results \(fit.pdf\)"):
        summary.save("other")


@pytest.mark.parametrize("name", ["contours", "surface"])
def test_a_short_path_far_from_zero_has_ticks_that_read_as_their_values(name):
    x = np.linspace(0, 1, 20)
    y = 61830 + 2.809e9 * x + np.sin(40 * x)
    figure = regjax.fit(x, y, init=[61829, 2.809e9 + 1], scaling="none").plot(name)
    figure.canvas.draw()
    ax = figure.axes[0]
    for axis in (ax.xaxis, ax.yaxis):
        ticks = axis.get_ticklocs()
        shown = [float(label.get_text()) for label in axis.get_ticklabels()]
        assert np.abs(shown - ticks).max() < np.ptp(ticks) / 100

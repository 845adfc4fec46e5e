"""Whether the figures can be read."""

import io

import matplotlib.style
import numpy as np
import pytest
from matplotlib.colors import to_rgb

import regjax
from regjax.report.figures.fonts import NOTE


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
    (band,), exact = ax.collections, ax.lines[-1]
    assert to_rgb(ax.get_facecolor()) == (0, 0, 0) and to_rgb(exact.get_color()) == (1, 1, 1)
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

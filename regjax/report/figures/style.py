"""The shared style, and the pieces that several figures use."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle, product
from statistics import NormalDist
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from regjax.errors import InputError
from regjax.numerics.arrays import Floats, Indices
from regjax.report.figures.fonts import show_as_written
from regjax.report.layout import digits_for, number

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
PINK = "#CC79A7"
SKY = "#56B4E9"
RED = "#D00000"
GREY = "#777777"  # legible on light and on dark

# The gaps that a logarithmic axis shows.
FLOOR = 1e-32
CEILING = 1e6

_MOST_POINTS = 5000  # more only slow the drawing
_SPOTS = 81  # along each side of a cloud: about one for each width of a marker
_NORMAL_IQR = 1.349  # in standard deviations
_MOST_CAPPED = 60  # error bars. The caps of more only add clutter

# It draws into the Axes that it is given, or else into a new figure.
Drawing = Callable[[Axes | None], Figure]
Drawings = dict[str, Drawing]

_STYLE: dict[Any, Any] = {  # matplotlib's settings, whose types are its own
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-4, 7),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titley": 1.04,
    "axes.titlesize": 11,
    "axes.grid": True,
    "axes.axisbelow": True,
    "savefig.facecolor": "auto",  # the background that the colours were chosen for
    "legend.fontsize": 9,
    "legend.framealpha": 0.85,
    "figure.dpi": 110,
    "pdf.fonttype": 42,  # TrueType: journals refuse the default, Type 3
    "ps.fonttype": 42,
    "svg.fonttype": "none",  # text that can be edited, in place of its outlines
}


class Picture(Figure):
    """A figure that shows in a notebook without pyplot, and keeps its style when it is saved."""

    def savefig(self, *args: Any, **options: Any) -> None:
        with in_style():
            super().savefig(*args, **options)

    def _repr_png_(self) -> bytes:
        return image(self, "png")


def _is_dark() -> bool:
    """Whether the user's style draws on a dark background."""
    for colour in (mpl.rcParams["axes.facecolor"], mpl.rcParams["figure.facecolor"]):
        red, green, blue, opacity = to_rgba(colour)
        if opacity:
            return 0.3 * red + 0.59 * green + 0.11 * blue < 0.5  # brightness as the eye weighs it
    return False


def ink() -> str:
    """The colour of reference lines and marks: black, or white on a dark background."""
    return "white" if _is_dark() else "black"


def tint() -> float:
    """How opaque ink must be to give a faint shade. A dark background swallows more of it."""
    return 0.22 if _is_dark() else 0.09


def _style() -> dict[Any, Any]:
    return _STYLE | {"grid.color": "#444444" if _is_dark() else "#e8e8e8"}


def _backdrop(ax: Axes) -> dict[Any, Any]:
    """Return the style for a user's own Axes, which changes only to suit their background."""
    return {
        "axes.facecolor": ax.get_facecolor(),
        "figure.facecolor": _figure_of(ax).get_facecolor(),
    }


@contextmanager
def in_style(into: Axes | None = None) -> Iterator[None]:
    settings = _style() if into is None else _backdrop(into)
    with mpl.rc_context(settings), np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the figure has a note on it
        yield


def styled(draw: Drawing, into: Axes | None = None) -> Figure:
    if not isinstance(into, Axes | None):
        raise InputError(f"ax must be one matplotlib Axes, not {type(into).__name__}.")
    theirs = {} if into is None else {text: text.get_text() for text in into.findobj(Text)}
    with in_style(into):
        figure = draw(into)
        texts = (into or figure).findobj(Text)
        show_as_written(figure, [text for text in texts if text.get_text() != theirs.get(text)])
    return figure


def image(figure: Figure, kind: str) -> bytes:
    """The content of a png, svg or pdf file."""
    buffer = io.BytesIO()
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if kind == "png" else {}
    figure.savefig(buffer, format=kind, **options)
    return buffer.getvalue()


def short(text: str, most: int = 40) -> str:
    """Shorten text by cutting out its middle, since paths and lists often differ at their ends."""
    if len(text) <= most:
        return text
    end = most // 2
    return f"{text[: most - end - 1]}…{text[-end:]}"


def legend_name(name: str, most: int = 30) -> str:
    """Make a name fit for a legend, which would hide one that begins with an underscore."""
    guard = "\N{ZERO WIDTH SPACE}" if name.startswith("_") else ""
    return guard + short(name, most)


def _figure_of(ax: Axes) -> Figure:
    figure = ax.get_figure(root=True)
    assert figure
    return figure


def too_many_panels(count: int) -> InputError:
    return InputError(
        f"This figure has {count} panels, so it cannot be drawn in one Axes. "
        "Leave out ax, and plot returns a figure of its own."
    )


def borrow(into: Axes, panels: int = 1, projection: str = "rectilinear") -> Figure:
    """The figure of somebody's own Axes, if they can hold what is to be drawn."""
    if panels > 1:
        raise too_many_panels(panels)
    if into.name != projection:
        raise InputError(
            f"This figure needs Axes with projection='{projection}', not '{into.name}'."
        )
    return _figure_of(into)


def axes(
    into: Axes | None, title: str, x: str, y: str, legend_room: bool = False
) -> tuple[Figure, Axes]:
    """Make a figure of one panel, or take the user's own Axes.

    The margins are fixed, since an automatic layout draws everything twice. A user's own Axes get
    no title, since a paper's figure has a caption and its panels have letters.
    """
    if into is None:
        figure: Figure = Picture((8.2 if legend_room else 6.6, 4.4))
        ax = figure.add_axes((0.12, 0.12, 0.6, 0.77) if legend_room else (0.14, 0.12, 0.82, 0.77))
        ax.set_title(short(title, 70))
    else:
        figure, ax = borrow(into), into
    ax.set(xlabel=short(x, 60), ylabel=short(y, 50))
    return figure, ax


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def caption(ax: Axes, text: str) -> None:
    """A small line between the title and the picture."""
    line = ax.text(
        0, 1.005, sentence(text), transform=ax.transAxes, va="bottom", size=8, color=GREY
    )
    line.set_in_layout(False)  # or a long one would squeeze somebody's own panels


def side_legend(ax: Axes, title: str | None = None) -> None:
    ax.legend(
        loc="upper left",
        bbox_to_anchor=(1.01, 1.02),
        frameon=False,
        title=title,
        alignment="left",
        fontsize=8,
    )


def line_styles() -> Iterable[dict[str, Any]]:
    dashes = ["-", "--", ":", "-."]
    return cycle(
        {"color": colour, "linestyle": dash}
        for dash, colour in product(dashes, [BLUE, ORANGE, GREEN, PINK, SKY, ink()])
    )


def logarithmic(ax: Axes, which: str, **options: float) -> None:
    """A logarithmic axis with plain labels. Call it after plotting."""
    getattr(ax, f"set_{which}scale")("symlog" if options else "log", **options)
    axis = getattr(ax, f"{which}axis")
    axis.set_major_formatter(FuncFormatter(tick_label))
    axis.set_minor_locator(NullLocator())
    low, high = axis.get_view_interval()
    if high < 10 * max(low, options.get("linthresh", 0)):
        axis.set_major_locator(MaxNLocator(6, integer=bool(options)))
    elif high < 300 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))


def tick_label(value: float, position: int) -> str:
    if abs(value) < 1e6:
        return number(float(value), 4)
    return f"{value:.3g}".replace("e+0", "e").replace("e+", "e")


def compact_number(value: float, digits: int) -> str:
    """Write a number, with an exponent where a row of zeros would have to be counted."""
    text = number(value, digits)
    if not text.endswith("00000"):
        return text
    return np.format_float_scientific(float(text), trim="-", exp_digits=1).replace("+", "")


def whole_tick_labels(axis: Axis) -> None:
    """Label each tick with the digits that tell it from the next, and with no shared offset."""

    def label(value: float, position: int) -> str:
        span = float(np.ptp(axis.get_view_interval()))
        shown = 0.0 if abs(value) < 1e-9 * span else float(value)  # a tick at 0 may be rounded
        return compact_number(shown, digits_for(shown, span / 10, 4))

    axis.set_major_formatter(FuncFormatter(label))


def step_axis(ax: Axes) -> None:
    """Make the axis of steps logarithmic from step 1, with step 0 kept in view."""
    logarithmic(ax, "x", linthresh=1, linscale=0.3)
    ax.set_xlim(left=0)


def shown_gaps(gaps: ArrayLike) -> Floats:
    return np.clip(np.nan_to_num(np.array(gaps, float), nan=np.inf), FLOOR, CEILING)


def _thinned(x: Floats, y: Floats) -> Indices:
    """An even sample of the points, and one from each spot that holds any: no outlier is lost."""

    def spots(values: Floats) -> Indices:
        shares = (values - values.min()) / (np.ptp(values) or 1)
        return np.nan_to_num(shares * (_SPOTS - 1)).astype(int)

    one_each = np.zeros(_SPOTS**2, int)
    one_each[spots(x) * _SPOTS + spots(y)] = np.arange(len(x))
    return np.union1d(one_each, np.random.default_rng(0).integers(len(x), size=_MOST_POINTS))


def _size_and_opacity(points: int) -> tuple[float, float]:
    if points < 60:
        return 6, 0.9
    if points < 1000:
        return 4, 0.55
    return 2.5, 0.3


def _draw_bars(ax: Axes, x: Floats, ends: Floats, colour: str, alpha: float) -> None:
    """Draw error bars between `ends`, which is (2, points)."""
    ax.vlines(x, *ends, color=colour, alpha=alpha, lw=0.9)
    if len(x) <= _MOST_CAPPED:
        ax.plot(np.tile(x, 2), ends.ravel(), "_", color=colour, alpha=alpha, ms=5, mew=0.9)


def cloud(
    ax: Axes,
    x: Floats,
    y: Floats,
    label: str | None = None,
    colour: str = BLUE,
    marker: str = "o",
    bars: tuple[Floats, Floats] | None = None,
    is_hollow: bool = False,
) -> None:
    """Draw a scatter of points. `bars` has the lower and the upper end of each error bar."""
    kept = np.arange(len(x))
    if len(x) > _MOST_POINTS:
        kept = _thinned(x.astype(float), y)
        label = label and f"{label} ({len(kept):,} of {len(x):,} shown)"
    size, alpha = _size_and_opacity(len(kept))
    if bars:
        _draw_bars(ax, x[kept], np.array(bars)[:, kept], colour, alpha)
        size *= 0.7  # or the marker would hide a short bar
    edge = size / 4 if marker == "x" or is_hollow else 0
    face = "none" if is_hollow else colour
    style: dict[str, Any] = {"ms": size + edge, "mew": edge, "mfc": face, "alpha": alpha}
    ax.plot(x[kept], y[kept], marker, color=colour, label=label, **style)


def normal_quantiles(ax: Axes, values: Floats) -> None:
    """A Q-Q plot, with the line through the quartiles. Of many values, the tails and a sample."""
    ordered = np.sort(values)
    count = len(values)
    tails = np.arange(min(count, 100))
    ranks = np.unique(
        np.concatenate([tails, count - 1 - tails, np.linspace(0, count - 1, 600).astype(int)])
    )
    expected = np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in ranks])
    cloud(ax, expected, ordered[ranks])
    q1, q3 = np.quantile(ordered, [0.25, 0.75])
    ends = expected[[0, -1]]
    ax.plot(ends, (q1 + q3) / 2 + ends * (q3 - q1) / _NORMAL_IQR, color=ink(), lw=1)

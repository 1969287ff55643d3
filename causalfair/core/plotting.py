"""What all plots share. matplotlib is imported only when something is drawn."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from causalfair.core.escaping import WITHHELD, printable
from causalfair.core.protocols import Label
from causalfair.core.wording import label_text, plain_term

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

# Okabe and Ito's colours, which colour-blind readers can tell apart. Pair each with a marker or line style.
BLUE, RED, GREEN, ORANGE, PINK, SKY = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
)
GREY = "#6B7280"
MARKERS = "osD^vPX*"
WIDTH = 6.4  # inches
PHONE_WIDTH = 3.7  # what a screen of 390 pixels shows at full size
_LONGEST_LABEL = 160  # characters; a longer one would fill the plot
_LETTERS_AN_INCH = 12  # of the 10-point font, with room for wide letters
_LINE_HEIGHT = 0.17  # inches
_LABEL_SHARE = 0.45  # of a figure's width, the most that the labels of its rows may take
_LEGEND_WIDTH = 44  # the characters that fit in a row of a legend
_LEGEND_KEY_WIDTH = 5  # those that each entry's marker takes up
# Text stays text in an SVG, and a fixed salt makes its ids the same on every run.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "causalfair", "font.size": 10, "text.usetex": False}


def axes(ax: Axes | None, height: float = 3.6) -> Axes:
    """The user's axes or new ones, in the house style.

    `height` is in inches. It applies to new axes, and to those of a figure labelled "fit", as a report's are.
    """
    from matplotlib.figure import Figure

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(WIDTH, height), layout="constrained").add_subplot()
    elif isinstance(figure := ax.figure, Figure) and figure.get_label() == "fit":
        figure.set_figheight(height)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(label: Label, longest: int = 48) -> str:
    """A user's label as text that matplotlib draws as it stands, broken at spaces into lines of about `longest`."""
    text = printable(label_text(label))
    if len(text) > _LONGEST_LABEL:
        text = text[: _LONGEST_LABEL - 1] + "…"
    if len(text) > longest:
        text = textwrap.fill(text, longest, break_long_words=False, break_on_hyphens=False)
    if text.startswith("_"):
        text = f" {text}"  # a legend would hide a label that starts with an underscore
    return text.replace("$", r"\$")


def style(index: int) -> dict[str, Any]:
    """The colour and marker of a plot's n-th series."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def intervals(ax: Axes, table: pd.DataFrame, positions: ArrayLike, **look: Any) -> None:
    """Draw rows of a tidy table as points on horizontal intervals. A bounded term is a bar between its bounds."""
    look = style(0) | look
    ax.hlines(positions, table["ci_low"], table["ci_high"], color=look["color"], linewidth=1.6)
    ax.plot(table["estimate"], positions, linestyle="none", **look)
    if "bound_low" in table:
        ax.hlines(positions, table["bound_low"], table["bound_high"], color=look["color"], linewidth=7, alpha=0.45)
        for end in ("bound_low", "bound_high"):
            # The ticks show bounds that meet, which leave no bar.
            ax.plot(table[end], positions, linestyle="none", color=look["color"], marker="|", markersize=9)


def row_labels(ax: Axes, names: Iterable[Label], groups: Collection[Label]) -> None:
    """Label the rows from the top down, naming the group where there are several."""
    several = len(set(groups)) > 1
    labels = [
        literal(name, 52) + (f": {literal(group, 24)}" if several and group is not None else "")
        for name, group in zip(names, groups, strict=True)
    ]
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)


def in_points(value: float, _position: float) -> str:
    """The label of a tick on an axis of gaps in a rate. Adding zero turns -0.0 into 0.0."""
    return f"{round(100 * value, 6) + 0:g}"


def gap_axis(ax: Axes, is_rate: bool, label: str = "Focal minus reference group") -> None:
    """Label the horizontal axis, in percentage points for a rate."""
    if is_rate:
        ax.xaxis.set_major_formatter(in_points)
    ax.set_xlabel(label + (", in percentage points" if is_rate else ""))


def legend(ax: Axes) -> None:
    """A legend above the plot, where it covers nothing."""
    if labels := ax.get_legend_handles_labels()[1]:
        columns = max(1, min(len(labels), _LEGEND_WIDTH // (max(map(len, labels)) + _LEGEND_KEY_WIDTH)))
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False, fontsize=9)


def bars(ax: Axes | None, names: Collection[Label], values: ArrayLike, label: str) -> Axes:
    """One labelled horizontal bar for each value."""
    ax = axes(ax, 1.1 + 0.3 * len(names))
    ax.barh(range(len(names)), values, height=0.6, color=BLUE)
    row_labels(ax, names, [None] * len(names))
    ax.set_xlabel(label)
    return ax


def forest(
    table: pd.DataFrame,
    ax: Axes | None = None,
    *,
    null: float | None = 0.0,
    offset: float = 0.0,
    row_height: float = 0.3,
    **look: Any,
) -> Axes:
    """Draw a tidy table, one labelled row an estimate, with a line at the `null` value."""
    ax = axes(ax, 1.2 + row_height * len(table))
    intervals(ax, table, [row + offset for row in range(len(table))], **look)
    if null is not None:
        ax.axvline(null, color=GREY, linewidth=0.8)
    names = [plain_term(row["term"]) + _why_blank(row) for row in table.to_dict("records")]
    row_labels(ax, names, table["group"])
    ax.set_xlabel("Estimate or bounds, and interval" if "bound_low" in table else "Estimate and interval")
    return ax


def _why_blank(row: Mapping[Hashable, Any]) -> str:
    """What follows the label of a row that has nothing to draw."""
    if row.get("note") == WITHHELD:
        return f" ({WITHHELD})"
    width = row.get("bound_high", math.nan) - row.get("bound_low", math.nan)
    if math.isinf(width):
        return " (unbounded)"
    return " (not estimable)" if math.isnan(width) and math.isnan(row["estimate"]) else ""


def image(
    draw: Callable[[Axes], object], kind: str = "svg", width: float = WIDTH, reword: Callable[[str], str] = str
) -> bytes:
    """Draw on fresh axes, with no window and no trace in the user's own matplotlib state.

    `reword` is applied to the labels of the rows, the axes and the legend.
    """
    import matplotlib
    from matplotlib.figure import Figure

    output = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure = Figure((width, 3.6), layout="constrained")
        figure.set_label("fit")
        ax = figure.add_subplot()
        draw(ax)
        if ax.axison:  # a graph has no axes, and lays out its own text
            figure.set_figheight(figure.get_figheight() + _fit_text(ax, width, reword))
        figure.savefig(output, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)
    return output.getvalue()


def _fit_text(ax: Axes, width: float, reword: Callable[[str], str]) -> float:
    """Wrap every label to the room that it has in a figure of this width. Returns the further height that it needs."""
    from matplotlib.ticker import MaxNLocator

    def wrapped(text: str, inches: float) -> str:
        plain = text.replace("\n", " ").replace(r"\$", "$")
        lines = textwrap.wrap(printable(reword(plain)), int(inches * _LETTERS_AN_INCH), break_on_hyphens=False)
        return "\n".join(literal(line, len(line)) for line in lines)

    taller, plot_width = 0.0, width * 0.8
    if ax.yaxis_inverted():  # as `row_labels` leaves it
        labels = [wrapped(label.get_text(), width * _LABEL_SHARE) for label in ax.get_yticklabels()]
        ax.set_yticks(ax.get_yticks(), labels)
        # Rows are evenly spaced, so each gets the room of the tallest.
        taller += len(labels) * _LINE_HEIGHT * max((label.count("\n") for label in labels), default=0)
        plot_width = width * (1 - _LABEL_SHARE)
    ax.set_xlabel(wrapped(ax.get_xlabel(), plot_width))
    ax.set_ylabel(wrapped(ax.get_ylabel(), ax.bbox.height / ax.figure.dpi))
    taller += _LINE_HEIGHT * ax.get_xlabel().count("\n")
    if isinstance(locator := ax.xaxis.get_major_locator(), MaxNLocator):
        locator.set_params(nbins=max(3, int(plot_width * 1.3)))  # room for a tick of six digits
    if (key := ax.get_legend()) is not None:
        labels = [wrapped(text.get_text(), width * 0.75) for text in key.get_texts()]
        handles = [handle for handle in key.legend_handles if handle is not None]
        key.remove()
        # The figure's own legend has its whole width, whatever the labels of the rows leave to the axes.
        columns = max(1, int(width * _LETTERS_AN_INCH) // (max(map(len, labels)) + 2 * _LEGEND_KEY_WIDTH))
        ax.figure.legend(handles, labels, loc="outside upper right", ncols=columns, frameon=False, fontsize=9)
        taller += _LINE_HEIGHT * (sum(label.count("\n") + 1 for label in labels) // columns)
    return taller

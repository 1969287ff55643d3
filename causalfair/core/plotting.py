"""What all plots share. matplotlib is imported only when something is drawn."""

import io
import math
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
_LEGEND_WIDTH = 44  # the characters that fit in a row of a legend
_LEGEND_KEY_WIDTH = 5  # those that each entry's marker takes up
# Text stays text in an SVG, and a fixed salt makes its ids the same on every run.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "causalfair", "font.size": 10, "text.usetex": False}


def axes(ax: "Axes | None", height: float = 3.6) -> "Axes":
    """The user's axes or new ones, in the house style.

    `height` is in inches. It applies to new axes, and to those of a figure labelled "fit", as a report's are.
    """
    from matplotlib.figure import Figure

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(WIDTH, height), layout="constrained").add_subplot()
    elif isinstance(figure := ax.figure, Figure) and figure.get_label() == "fit":
        figure.set_size_inches(WIDTH, height)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(label: Label, longest: int = 48) -> str:
    """A user's label as text that matplotlib draws as it stands, cut short if need be."""
    text = printable(label_text(label))
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    if text.startswith("_"):
        text = f" {text}"  # a legend would hide a label that starts with an underscore
    return text.replace("$", r"\$")


def style(index: int) -> dict[str, Any]:
    """The colour and marker of a plot's n-th series."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def intervals(ax: "Axes", table: "pd.DataFrame", positions: "ArrayLike", **look: Any) -> None:
    """Draw rows of a tidy table as points on horizontal intervals. A bounded term is a bar between its bounds."""
    look = style(0) | look
    ax.hlines(positions, table["ci_low"], table["ci_high"], color=look["color"], linewidth=1.6)
    ax.plot(table["estimate"], positions, linestyle="none", **look)
    if "bound_low" in table:
        ax.hlines(positions, table["bound_low"], table["bound_high"], color=look["color"], linewidth=7, alpha=0.45)
        for end in ("bound_low", "bound_high"):
            # The ticks show bounds that meet, which leave no bar.
            ax.plot(table[end], positions, linestyle="none", color=look["color"], marker="|", markersize=9)


def row_labels(ax: "Axes", names: Iterable[Label], groups: Collection[Label]) -> None:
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


def gap_axis(ax: "Axes", is_rate: bool, label: str = "Focal minus reference group") -> None:
    """Label the horizontal axis, in percentage points for a rate."""
    if is_rate:
        ax.xaxis.set_major_formatter(in_points)
    ax.set_xlabel(label + (", in percentage points" if is_rate else ""))


def legend(ax: "Axes") -> None:
    """A legend above the plot, where it covers nothing."""
    if labels := ax.get_legend_handles_labels()[1]:
        columns = max(1, min(len(labels), _LEGEND_WIDTH // (max(map(len, labels)) + _LEGEND_KEY_WIDTH)))
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, frameon=False, fontsize=9)


def bars(ax: "Axes | None", names: Collection[Label], values: "ArrayLike", label: str) -> "Axes":
    """One labelled horizontal bar for each value."""
    ax = axes(ax, 1.1 + 0.3 * len(names))
    ax.barh(range(len(names)), values, height=0.6, color=BLUE)
    row_labels(ax, names, [None] * len(names))
    ax.set_xlabel(label)
    return ax


def forest(
    table: "pd.DataFrame",
    ax: "Axes | None" = None,
    *,
    null: float | None = 0.0,
    offset: float = 0.0,
    row_height: float = 0.3,
    **look: Any,
) -> "Axes":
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


def image(draw: Callable[["Axes"], object], kind: str = "svg") -> bytes:
    """Draw on fresh axes, with no window and no trace in the user's own matplotlib state."""
    import matplotlib
    from matplotlib.figure import Figure

    output = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure = Figure((WIDTH, 3.6), layout="constrained")
        figure.set_label("fit")
        draw(figure.add_subplot())
        figure.savefig(output, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)
    return output.getvalue()

"""Plots as images that a page or a file can hold."""

import io
import warnings
from collections.abc import Callable
from typing import Any

from causalfair import plotting

_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "causalfair", "font.size": 10, "text.usetex": False}


def image(draw: Callable[[Any], Any], kind: str = "svg") -> bytes:
    """Draw on fresh axes, with no window and no trace in the user's own matplotlib state."""
    import matplotlib
    from matplotlib.figure import Figure

    output = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure = Figure((plotting.WIDTH, 3.6), layout="constrained")
        figure.set_label("fit")
        draw(figure.add_subplot())
        figure.savefig(output, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)
    return output.getvalue()

"""The one plotting style. Draw inside `with plot() as chart`, then put `chart.svg` in the page."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from cycler import cycler
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

INK = "#1c2733"
MUTED = "#66727f"
FAINT = "#c3cbd3"
ACCENT = "#0b6e75"
WARNING = "#c2570c"
# These colours stay distinct with every common kind of colour blindness.
PALETTE = (ACCENT, WARNING, "#5b4b9e", "#56a9dd", "#c9a100", "#b8558f", "#5c8a2e", MUTED)

FULL_WIDTH_INCHES = 8.4
HALF_WIDTH_INCHES = 4.1

_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": FAINT,
    "axes.formatter.use_mathtext": False,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "font.size": 9,
    "grid.color": "#e9edf0",
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    # Text stays text: it can be searched and copied, and the browser finds glyphs for any script.
    "svg.fonttype": "none",
    "text.color": INK,
    # A field named "cost in $ or $$" is not a formula.
    "text.parse_math": False,
    "xtick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.color": FAINT,
    "ytick.labelcolor": MUTED,
}


class Canvas:
    """A figure and its panels. `axes` is the first panel."""

    def __init__(self, figure: Figure, rows: int, columns: int) -> None:
        self.figure = figure
        self.panels: list[Axes] = list(figure.subplots(rows, columns, squeeze=False).flat)
        self.axes = self.panels[0]
        self.svg = Markup()


@contextmanager
def plot(
    width_inches: float = FULL_WIDTH_INCHES,
    height_inches: float = 3.8,
    rows: int = 1,
    columns: int = 1,
) -> Iterator[Canvas]:
    """Yields a canvas in the reports' style, and sets its `svg` when the block ends."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        layout = ConstrainedLayoutEngine()
        figure = Figure(figsize=(width_inches, height_inches), layout=layout)
        chart = Canvas(figure, rows, columns)
        yield chart
        # Left to `savefig`, the layout would cost a whole extra drawing of the figure.
        FigureCanvasSVG(figure)
        figure.set_dpi(FigureCanvasSVG.fixed_dpi)
        layout.execute(figure)
        figure.set_layout_engine(None)
        document = io.StringIO()
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(document, format="svg", metadata=no_metadata, transparent=True)
    text = document.getvalue()
    chart.svg = Markup(text[text.index("<svg") :])

"""Line plots as PNG."""

from collections.abc import Sequence
from io import BytesIO
from typing import TYPE_CHECKING

from pinprick.core.arrays import Array
from pinprick.core.cache import redirected
from pinprick.core.evaluation import Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width: float = 6, height: float = 4) -> "Figure":
    """A figure that leaves pyplot's global state alone."""
    with redirected("MPLCONFIGDIR"):
        from matplotlib.figure import Figure

    return Figure((width, height), dpi=110, layout="constrained")


def figure_png(figure: "Figure") -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def panels_png(panels: Sequence[tuple[str, Array]]) -> bytes:
    """Titled maps side by side, each stretched to its own range."""
    columns = min(len(panels), 3 if len(panels) in (5, 6, 9) else 4)
    rows = -(-len(panels) // columns)
    figure = new_figure(2.6 * columns, 2.6 * rows)
    for index, (title, values) in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, index)
        axes.imshow(values, cmap="gray", interpolation="nearest")
        axes.set_title(title, fontsize="medium")
        axes.set_axis_off()
    return figure_png(figure)


def plot_png(plot: Plot) -> bytes:
    figure = new_figure()
    axes = figure.subplots()
    lines = [axes.plot(x, y, marker="." if len(x) < 30 else "")[0] for x, y in plot.lines.values()]
    axes.set(title=plot.title, xlabel=plot.x_label, ylabel=plot.y_label)
    if plot.log_x and any(value > 0 for x, _ in plot.lines.values() for value in x):
        axes.set_xscale("log")
    axes.grid(alpha=0.3)
    if len(lines) > 1:
        for text in axes.legend(lines, list(plot.lines), fontsize="small").get_texts():
            text.set_parse_math(False)  # legends hold users' class names
    return figure_png(figure)

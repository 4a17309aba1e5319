"""The drawing routines that svmrs.plot is built from."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from .._bridge.records import Data, Floats
from .fitted import Fitted, column_names, dense, numeric
from .margins import Margins, class_margins, class_numbers

try:
    import matplotlib.pyplot as plt
    from contourpy import contour_generator
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
    from matplotlib.colors import Normalize
    from matplotlib.patheffects import withStroke
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("svmrs.plot needs matplotlib: pip install 'svmrs[plot]'") from error

BLUE, ORANGE, RED, INK = "#1f77b4", "#ff7f0e", "#d62728", "#222222"
_UNCROWDED = 300
"""With more rows than this, their marks shrink, so that they cover about the same area."""


def dots(count: int) -> dict[str, Any]:
    """The look of the dots in a picture of `count` rows."""
    area = _mark_area(count)
    return {"s": 18 * area, "edgecolors": "white", "linewidths": 0.4 * area, "zorder": 3}


def _mark_area(count: int) -> float:
    return min(1.0, max(0.1, _UNCROWDED / max(count, 1)) ** 0.75)


def line_look(width: float, count: int) -> dict[str, Any]:
    """A line lies under a few rows. Among many it lies on top, with a white edge to set it off."""
    if count <= _UNCROWDED:
        return {"zorder": 2}
    return {"zorder": 4, "path_effects": [withStroke(linewidth=width + 1.6, foreground="white")]}


def axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def literal(texts: Iterable[object]) -> list[str]:
    """Labels that matplotlib will not read as mathematics."""
    return [str(text).replace("$", r"\$") for text in texts]


def span(values: Floats, count: int) -> Floats:
    """Evenly spaced points that cover the values, with a little room at each end."""
    pad = 0.08 * float(np.ptp(values)) or 0.5
    return np.linspace(values.min() - pad, values.max() + pad, count)


class Grid:
    """An even grid over the one or two columns of X, and the model's decision values there."""

    def __init__(self, model: Fitted, X: Data, resolution: int) -> None:
        if model.kernel == "precomputed":
            raise ValueError("a precomputed kernel has no features to draw; fit with a callable")
        self.model, self.names = model, column_names(X)
        self.points = dense(numeric(X))
        if self.points.shape[1] > 2:
            raise ValueError(
                f"only 1 or 2 columns can be drawn, but X has {self.points.shape[1]}; fit a model "
                "to two of them, or to two principal components"
            )
        if not np.isfinite(self.points).all():
            raise ValueError("X has NaN or infinity, which cannot be drawn; leave out those rows")
        self.shape = (resolution,) * self.points.shape[1]
        try:
            self._evaluate(X, [span(column, resolution) for column in self.points.T])
        except ValueError:
            # The spline kernel, or a step such as a logarithm, may be undefined beyond the range of
            # the rows, so try again without the room at the ends.
            lines = [np.linspace(c.min(), c.max(), resolution) for c in self.points.T]
            try:
                self._evaluate(X, lines)
            except ValueError as error:
                cause = textwrap.shorten(str(error), 200)
                raise ValueError(f"the model fails on a grid over X: {cause}") from error

    def _evaluate(self, X: Data, lines: list[Floats]) -> None:
        nodes: Data = np.column_stack([part.ravel() for part in np.meshgrid(*lines)])
        if hasattr(X, "columns"):
            nodes = type(X)(dict(zip(X.columns, nodes.T, strict=True)))
        self.lines = lines
        self.seen = self.model.transform(sp.csr_array(nodes) if sp.issparse(X) else nodes)
        self.decisions = self.model.decisions(self.seen)

    def label(self, ax: Axes) -> None:
        ax.set_xlim(*self.lines[0][[0, -1]])
        for axis, name in zip((ax.xaxis, ax.yaxis), literal(self.names or ()), strict=False):
            axis.set_label_text(name)


def groups(ax: Axes, grid: Grid, margins: Margins) -> Floats:
    """Draws classes, or inliers and outliers, and returns where it put each row."""
    if grid.model.task == "classes":
        names, numbers = grid.model.svm.classes_, margins.targets
    else:
        names, numbers = ["inlier", "outlier"], margins.shortfall > 0
    if len(names) <= 10:
        colours = plt.get_cmap("tab10")(np.arange(len(names)))
    else:
        colours = plt.get_cmap("turbo")(np.linspace(0.05, 0.95, len(names)))
    points = grid.points
    if points.shape[1] == 2:
        _regions(ax, grid, colours)
    else:
        points = np.column_stack([points, _curves(ax, grid, margins, colours)])
    look = dots(len(points))
    marks = [
        ax.scatter(points[numbers == k, 0], points[numbers == k, 1], color=colour, **look)
        for k, colour in enumerate(colours)
    ]
    # matplotlib drops a label that starts with an underscore, unless it is set afterwards.
    columns = 1 + len(marks) // 7
    legend = ax.legend(
        marks,
        ["-"] * len(marks),
        loc="best",
        fontsize="small",
        ncols=columns,
        markerscale=_mark_area(len(points)) ** -0.5,
    )
    for text, name in zip(legend.get_texts(), literal(names), strict=True):
        text.set_text(name)
    return points


def _regions(ax: Axes, grid: Grid, colours: Floats) -> None:
    def contour(field: Floats, level: float, colour: Any, style: str) -> None:
        if field.min() < level < field.max():
            width = 1.3 if style == "solid" else 0.9
            look: dict[str, Any] = {"colors": [colour], "linestyles": style, "linewidths": width}
            lines = ax.contour(*grid.lines, field.reshape(grid.shape), [level], **look)
            lines.set(**line_look(width, len(grid.points)))

    model, first = grid.model, grid.decisions[:, 0]
    if model.task == "classes":
        winners = class_numbers(model, model.svm.predict(grid.seen))
        for field, colour in zip(class_margins(model, grid.decisions).T, colours, strict=True):
            contour(field, 1, colour, "dashed")
    else:
        winners = (first < 0).astype(np.intp)
    (left, right), (bottom, top) = (line[[0, -1]] for line in grid.lines)
    ax.imshow(
        colours[winners].reshape(*grid.shape, 4),
        alpha=0.14,
        extent=(left, right, bottom, top),
        origin="lower",
        aspect=ax.get_aspect(),
    )
    if len(colours) == 2:
        contour(first, 0, INK, "solid")
    else:
        # A vote has no continuous value whose contour is the boundary. Each class's region is
        # outlined instead, after a blur that hides the staircase of the grid.
        for number in np.unique(winners):
            region = gaussian_filter((winners == number).reshape(grid.shape).astype(float), 1.2)
            contour(region.ravel(), 0.5, INK, "solid")


def _curves(ax: Axes, grid: Grid, margins: Margins, colours: Floats) -> Floats:
    """Draws decision values over one column, and returns the height of each row."""
    model = grid.model
    ax.axhline(0, color="0.5", lw=0.8)
    if len(colours) == 2:
        ax.plot(grid.lines[0], grid.decisions, color=INK, lw=1.3)
        for level, colour in zip((-1, 1), colours, strict=True) if model.task == "classes" else ():
            ax.axhline(level, color=colour, ls="--", lw=0.9)
        ax.set_ylabel("decision value")
        return margins.decisions[:, 0]
    for field, colour in zip(class_margins(model, grid.decisions).T, colours, strict=True):
        ax.plot(grid.lines[0], field, color=colour, lw=1.3)
    ax.axhline(1, color="0.5", ls="--", lw=0.9)
    ax.set_ylabel("least decision value for the class")
    heights = class_margins(model, margins.decisions)
    return np.take_along_axis(heights, margins.targets[:, None], axis=1).ravel()


def surface(ax: Axes, grid: Grid, margins: Margins) -> Floats:
    """Draws a regression over two columns, with the rows on the same scale of colour."""
    both = np.append(grid.decisions, margins.targets)
    scale = Normalize(both.min(), both.max())
    filled = ax.contourf(*grid.lines, grid.decisions.reshape(grid.shape), 14, norm=scale, alpha=0.8)
    ax.figure.colorbar(filled, ax=ax, label="prediction")
    ax.scatter(
        grid.points[:, 0],
        grid.points[:, 1],
        c=margins.targets,
        norm=scale,
        **dots(len(grid.points)),
    )
    return grid.points


def rings(ax: Axes, points: Floats, support: NDArray[np.intp]) -> None:
    """Rings the `support` vectors among the points. The more there are, the fainter they get."""
    area = _mark_area(len(points))
    look: dict[str, Any] = {"facecolors": "none", "edgecolors": INK, "linewidths": 0.7 * area**0.5}
    look["alpha"] = max(0.3, _mark_area(len(support)))
    across, up = points[support].T
    ax.scatter(across, up, s=60 * area, zorder=3, label="support vectors", **look)


def segments(ax: Axes, starts: Floats, ends: Floats) -> None:
    """Draws slack, from each row to the place where it would have none."""
    lines = LineCollection(list(np.stack([starts, ends], axis=1)), colors=RED, label="slack")
    lines.set(linewidth=1.1 * _mark_area(len(starts)), zorder=2.5)
    ax.add_collection(lines, autolim=False)


def slack(ax: Axes, grid: Grid, margins: Margins, points: Floats) -> None:
    """Joins each row that has slack to its class's margin, or an outlier to the boundary."""
    violates = margins.shortfall > margins.tolerance
    if grid.model.task == "classes":
        numbers, fields = margins.targets, class_margins(grid.model, grid.decisions) - 1
    else:
        numbers, fields = np.zeros(len(points), np.intp), grid.decisions
    ends = points.copy()
    if len(grid.lines) == 1:
        # With two classes, the first one's margin is at -1, so its slack points down.
        is_negative = (numbers == 0) & (fields.shape[1] == 2)
        ends[:, 1] += np.where(is_negative, -1, 1) * margins.shortfall
    else:
        for number, field in enumerate(fields.T):
            own, margin = violates & (numbers == number), _zero_contour(grid, field)
            if len(margin):
                ends[own] = margin[KDTree(margin).query(points[own])[1]]
            else:
                violates &= ~own
    segments(ax, points[violates], ends[violates])


def _zero_contour(grid: Grid, field: Floats) -> Floats:
    """Closely spaced points at which the field is zero."""
    across, up = grid.lines
    lines: Any = contour_generator(across, up, field.reshape(grid.shape)).lines(0.0)
    shares = np.linspace(0, 1, 8)[:, None, None]
    parts = [(line[:-1] + shares * np.diff(line, axis=0)).reshape(-1, 2) for line in lines]
    return np.vstack([np.empty((0, 2)), *parts])

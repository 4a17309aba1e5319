"""The picture of a search's scores: a curve over one parameter, or a map over two."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._bridge.records import Floats
from .drawing import BLUE, INK, axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

_STAR: dict[str, Any] = {"marker": "*", "ms": 14, "mfc": "white", "mec": INK, "zorder": 4}


class _Parameter(NamedTuple):
    name: str
    values: list[Any]
    """The distinct values, with the numbers first and in ascending order."""
    places: list[int]
    """The place of each candidate's value among those."""

    @classmethod
    def of(cls, candidates: Sequence[dict[str, Any]], key: str) -> _Parameter:
        # A value such as a dictionary of class weights has no hash or order, but its text has.
        given = [candidate.get(key) for candidate in candidates]
        given = [v if v is None or isinstance(v, Real) else str(v) for v in given]
        values = sorted(set(given), key=lambda v: (0, v) if isinstance(v, Real) else (1, str(v)))
        return cls(key.rpartition("__")[2], values, [values.index(value) for value in given])

    def label(self, axis: Axis) -> None:
        """Names the values on an axis whose coordinates are their places."""
        labels, step = literal(map(_tick, self.values)), 1 + (len(self.values) - 1) // 12
        axis.set_ticks(range(0, len(labels), step), labels[::step])
        axis.set_label_text(literal([self.name])[0])


def draw_scores(ax: Axes | None, results: Mapping[str, Any], metric: str, best: Any) -> Axes:
    """`best` is the number of the candidate to mark, or None for that of the highest score."""
    candidates, means = results["params"], np.asarray(results[f"mean_test_{metric}"], float)
    keys = sorted({key for candidate in candidates for key in candidate})
    parameters = [_Parameter.of(candidates, key) for key in keys]
    varied = [parameter for parameter in parameters if len(parameter.values) > 1]

    def first_of(*names: str) -> _Parameter:
        # If several steps of a pipeline have such a parameter, take the one with most values.
        matches = [own for name in names for own in parameters if own.name == name]
        return max(matches, key=lambda own: len(own.values), default=_Parameter.of(candidates, ""))

    rows, columns = first_of("C", "nu"), first_of("gamma", "sigma")
    if len(varied) != 1 and not (rows.name or columns.name):
        raise ValueError("the search has none of the parameters C, nu, gamma and sigma")
    if not np.isfinite(means).any():
        raise ValueError("the search has no finite score")
    best = int(np.nanargmax(means) if best is None else best)
    ax, label = axes(ax), literal([f"mean test {metric}"])[0]
    if len(varied) != 1:
        varied = [own for own in (rows, columns) if len(own.values) > 1]
    if len(varied) == 1:
        deviations = np.asarray(results.get(f"std_test_{metric}", 0 * means), float)
        _curve(ax, varied[0], means, deviations, best)
        ax.set_ylabel(label)
    else:
        _map(ax, rows, columns, means, label)
        ax.plot(columns.places[best], rows.places[best], **_STAR)
    return ax


def _curve(ax: Axes, parameter: _Parameter, means: Floats, deviations: Floats, best: int) -> None:
    """The best candidate at each value, in a band of one standard deviation over the folds."""
    places, ranked = np.array(parameter.places), np.argsort(-means, kind="stable")
    shown = ranked[np.unique(places[ranked], return_index=True)[1]]
    if all(isinstance(value, Real) and np.isfinite(float(value)) for value in parameter.values):
        across = np.array(parameter.values, float)
        ax.set_xscale("log" if 0 < 20 * across[0] < across[-1] else "linear")
        ax.set_xlabel(literal([parameter.name])[0])
    else:
        across = np.arange(len(shown), dtype=float)
        parameter.label(ax.xaxis)
    low, high = means[shown] - deviations[shown], means[shown] + deviations[shown]
    ax.fill_between(across, low, high, fc=BLUE, alpha=0.2)
    ax.plot(across, means[shown], "o-", color=BLUE, ms=4)
    ax.plot(across[places[best]], means[best], **_STAR)


def _map(ax: Axes, rows: _Parameter, columns: _Parameter, means: Floats, label: str) -> None:
    scores = np.full((len(rows.values), len(columns.values)), np.nan)
    np.fmax.at(scores, (rows.places, columns.places), means)
    finite = scores[np.isfinite(scores)]
    floor = np.median(finite)
    floor = floor if floor < finite.max() else finite.min()
    image = ax.imshow(scores, origin="lower", aspect="auto", vmin=floor, vmax=finite.max())
    extend = "min" if floor > finite.min() else "neither"
    ax.figure.colorbar(image, ax=ax, label=label, extend=extend)
    columns.label(ax.xaxis)
    rows.label(ax.yaxis)
    for text in ax.get_xticklabels():
        text.set(rotation=45, ha="right", rotation_mode="anchor")


def _tick(value: object) -> object:
    if isinstance(value, Real):
        return f"{float(f'{value:.3g}'):g}"
    return "" if value is None else value

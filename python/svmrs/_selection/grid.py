"""The default grid of a search: where it lies, how it grows, and which point wins."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._bridge.callable_kernel import Samples
from .._bridge.parameters import InvalidParameterError
from .._bridge.records import Data, Floats, KernelSpec, LinearTask
from .._device.rows import DeviceRows
from .._estimators.linear import l1_min_c
from .._explain.fitted import is_sparse, kernel_block, numeric
from .engine import Engine

Point: TypeAlias = tuple[tuple[str, float], ...]
"""A grid point's parameters, by name in alphabetical order."""
Axes: TypeAlias = dict[str, list[float]]

_STEP = 4.0
# Each parameter's first grid and its limits, as powers of _STEP that multiply its unit.
_POWERS = {
    "C": (range(-1, 4), (-6, 8)),
    "epsilon": (range(-1, 2), (-3, 1)),
    "gamma": (range(-2, 2), (-6, 5)),
}
# These kernels' values are at most 1 whatever the data, so their C needs no other unit.
_BOUNDED_KERNELS = ("bessel", "chi2", "laplace", "laplace_l1", "rbf", "sigmoid", "tanimoto")
_PROBES = 256
"""The number of rows on which the kernel's scale is measured."""


def units_of(engine: Engine, given: Mapping[str, Any]) -> dict[str, float]:
    """The value around which each parameter's default grid is laid out.

    The `engine` has no steps, and `given` holds the caller's values for each axis, or None.
    """
    task: Any = engine.task
    units, is_linear = {"C": 1.0}, isinstance(task, LinearTask)
    # Both calls first refuse bad data, in the estimator's own words.
    gamma = None if is_linear else _core.gamma(task, engine.svm._run())
    if is_linear:
        _core.fit_linear(task._replace(max_iter=1), engine.svm._run())
    if task.values is not None:
        mean = np.average(task.values, weights=task.weights)
        spread = float(np.average((task.values - mean) ** 2, weights=task.weights)) ** 0.5
        # A squared loss grows with y as the penalty does, so its C does not depend on y's unit.
        cost = 1.0 if is_linear and task.squared else spread or 1.0
        units = {"C": cost, "epsilon": spread / 10 or 0.1}
    if is_linear and task.l1 and given["C"] is None:
        return {"C": _STEP**2 * l1_min_c(engine.X, engine.y, fit_intercept=task.fit_intercept)}
    kernel = KernelSpec("linear") if is_linear else task.kernel
    gammas = given.get("gamma")
    # The parts of a composite kernel each have their own scale, which one grid would lose.
    open_gammas = kernel.open_gammas if kernel else 0
    if open_gammas == 1 or (open_gammas and gammas is not None):
        units["gamma"] = gamma or 1.0
        gamma = units["gamma"] if gammas is None else float(sorted(gammas)[len(gammas) // 2])
    elif gammas is not None:
        raise InvalidParameterError(
            f"gammas were given, but {engine.svm.kernel!r} has no gamma left open"
        )
    if given["C"] is None and not (kernel and kernel.name in _BOUNDED_KERNELS):
        units["C"] /= _kernel_scale(engine, kernel and kernel._replace(gamma=gamma or 0.0))
    return units


def _kernel_scale(engine: Engine, kernel: KernelSpec | None) -> float:
    """The typical squared distance between two rows in the kernel's feature space.

    Multiplying a kernel by s has the same effect as multiplying C by s, so a useful C is
    inversely proportional to this scale. It is a median, which a few outliers cannot move.
    """
    weights = np.ones(engine.count) if engine.weights is None else engine.weights
    # Even steps through the total weight treat a weight of k like k copies of a row.
    steps = (np.arange(_PROBES) + 0.5) / _PROBES * weights.sum()
    rows, copies = np.unique(np.searchsorted(weights.cumsum(), steps), return_inverse=True)
    is_called = kernel is None and callable(engine.svm.kernel)
    X: Data = engine.X
    if isinstance(X, DeviceRows):
        X, rows = X.fetch(rows), np.arange(len(rows))
    X = Samples(X).items if is_called else numeric(X)
    if kernel and kernel.name == "linear":
        # Distances do not depend on the origin, and a far one would cancel all their digits.
        X, rows = X[rows], np.arange(len(rows))
        X = X if is_sparse(X) else X - X[0]
    source = engine.svm.kernel if is_called else kernel
    block = kernel_block(source, X, rows, rows, engine.svm._run())[np.ix_(copies, copies)]
    own = block.diagonal()[:, None] + block.diagonal()
    distances = np.abs(own - 2 * block)
    distinct = distances[distances > 1e-12 * np.abs(own)]
    return float(np.median(distinct)) if len(distinct) else 1.0


def explore(
    units: Mapping[str, float],
    given: Mapping[str, Any],
    score: Callable[[Axes], dict[Point, Floats]],
) -> tuple[list[Point], Floats]:
    """The points in GridSearchCV's order, and their scores on each split.

    An axis that is not `given` grows past its edge while the best score lies there and improves.
    """
    axes: Axes = {}
    for name, unit in units.items():
        values = [unit * _STEP**k for k in _POWERS[name][0]] if given[name] is None else given[name]
        axes[name] = list(dict.fromkeys(map(float, values)))
    scores, record = score(axes), -np.inf
    while True:
        points = sorted(scores, key=lambda point: [axes[name].index(v) for name, v in point])
        table = np.array([scores[point] for point in points])
        means = merits(table)
        # Stop once growing the grid has not helped. If all scores are equal, go on, since the
        # grid has not yet reached the values that make a difference.
        if (means.max() <= record and means.min() < record) or means.max() == -np.inf:
            return points, table
        record, before = means.max(), len(scores)
        best = [dict(point) for point, mean in zip(points, means, strict=True) if mean == record]
        for name in (name for name in units if given[name] is None):
            axis, values = axes[name], {point[name] for point in best}
            lowest, highest = (units[name] * _STEP**power for power in _POWERS[name][1])
            beyond = [axis[0] / _STEP] * (axis[0] in values and axis[0] > lowest)
            beyond += [axis[-1] * _STEP] * (axis[-1] in values and axis[-1] < highest)
            if beyond:
                scores |= score(axes | {name: beyond})
                axes[name] = sorted(axis + beyond)
        if len(scores) == before:
            return points, table


def merits(scores: Floats) -> Floats:
    """Each point's mean score, with NaN ranked last. A split that fails for all counts for none."""
    telling = ~np.isnan(scores).all(axis=0)
    means = scores[:, telling].mean(axis=1) if telling.any() else scores[:, 0]
    return np.where(np.isnan(means), -np.inf, means)

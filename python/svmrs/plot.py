"""Pictures of fitted models. They need matplotlib: ``pip install svmrs[plot]``.

Each function draws on ``ax``, or on a new figure, and returns the axes. A ``model`` is a fitted
svmrs estimator, or a Pipeline or search that ends in one.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._bridge.parameters import BOOLEAN, check_parameters, integer
from ._bridge.records import Data, Floats
from ._explain import drawing as draw
from ._explain.drawing import BLUE, INK, ORANGE, literal
from ._explain.fitted import Fitted
from ._explain.margins import Margins, pinball
from ._explain.search_drawing import draw_scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["attributions", "decision_boundary", "loss", "score_map", "tube"]

_RULES = {"max_features": integer(1), "resolution": integer(2), "slack": BOOLEAN}


def decision_boundary(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    ax: Axes | None = None,
    resolution: int = 250,
    slack: bool = False,
) -> Axes:
    """Draw the decision boundary, the margins (dashed) and the rows, with support vectors ringed.

    A regressor's prediction is drawn as a coloured surface. With one column, the vertical axis
    is the decision value, and a regressor gives `tube`.

    Parameters
    ----------
    model : estimator
    X : array, DataFrame or sparse matrix of shape (n_samples, 2) or (n_samples, 1)
        The rows to show. Support vectors are ringed if these are the training rows.
    y : array of shape (n_samples,), optional
        Their targets, which colour them; by default, the predictions do. A tube needs them.
    ax : Axes, optional
    resolution : int, default=250
        The points along each axis at which the model is evaluated.
    slack : bool, default=False
        Whether to join each row that has slack to the nearest point of its margin in the picture.
    """
    check_parameters("decision_boundary", locals(), _RULES)
    fitted = Fitted(model)
    grid = draw.Grid(fitted, X, resolution)
    seen = fitted.transform(X)
    targets = fitted.svm.predict(seen) if y is None else y
    if fitted.task == "values" and len(grid.lines) == 1:
        return tube(model, X, y, ax=ax, resolution=resolution, slack=slack)
    if slack and fitted.task == "values":
        raise ValueError("a surface cannot show a regression's slack; use tube or loss")
    margins = Margins(fitted, seen, targets)
    ax = draw.axes(ax)
    points = (draw.surface if fitted.task == "values" else draw.groups)(ax, grid, margins)
    if fitted.holds_support(seen) if fitted.has_support else y is not None:
        draw.rings(ax, points, margins.support())
    if slack:
        draw.slack(ax, grid, margins, points)
    grid.label(ax)
    return ax


def tube(
    model: Any,
    X: Data,
    y: Data,
    sample_weight: Data = None,
    *,
    ax: Axes | None = None,
    resolution: int = 500,
    slack: bool = False,
) -> Axes:
    """Draw a regressor's prediction, its ε tube and the rows, with support vectors ringed.

    Parameters
    ----------
    model : estimator
    X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
        The rows to show. Several columns give the targets against the predictions. Support
        vectors are ringed if these are the training rows, which NuSVR needs for its tube's width.
    y : array of shape (n_samples,)
    sample_weight : array of shape (n_samples,), optional
        The weights of the fit.
    ax : Axes, optional
    resolution : int, default=500
        The points at which the model is evaluated.
    slack : bool, default=False
        Whether to join each row outside the tube to its edge.
    """
    check_parameters("tube", locals(), _RULES)
    fitted = Fitted(model)
    if fitted.task != "values":
        raise TypeError(f"tube needs a regressor; for {fitted.svm!r} use decision_boundary")
    fitted.check_fit_is_known("tube")
    seen = fitted.transform(X)
    margins = Margins(fitted, seen, y, sample_weight)
    training = not fitted.has_support or fitted.holds_support(seen)
    if "nu" in fitted.parameters and not (training or fitted.resampled):
        raise ValueError("the width of a NuSVR's tube is found from its training rows; pass those")
    if getattr(model, "n_features_in_", None) == 1:
        grid = draw.Grid(fitted, X, resolution)
        across, line, curve = grid.points[:, 0], grid.lines[0], grid.decisions[:, 0]
        ax = draw.axes(ax)
        grid.label(ax)
    else:
        across = margins.decisions[:, 0]
        line = curve = draw.span(across, 2)
        ax = draw.axes(ax)
        ax.set_xlabel("prediction")
    ax.fill_between(line, curve - margins.epsilon, curve + margins.epsilon, fc=BLUE, alpha=0.2)
    ax.plot(line, curve, color=INK, lw=1.5, **draw.line_look(1.5, len(across)))
    for edge in (curve - margins.epsilon, curve + margins.epsilon):
        ax.plot(line, edge, "--", color=BLUE, lw=0.9, **draw.line_look(0.9, len(across)))
    points = np.column_stack([across, margins.targets])
    ax.scatter(across, margins.targets, color=BLUE, **draw.dots(len(points)))
    if training:
        draw.rings(ax, points, margins.support())
    if slack:
        edges = margins.decisions[:, 0] + np.sign(margins.residuals()) * margins.epsilon
        outside = margins.shortfall > margins.tolerance
        draw.segments(ax, points[outside], np.column_stack([across, edges])[outside])
    name = getattr(y, "name", None)
    ax.set_ylabel("y" if name is None else literal([name])[0])
    return ax


def loss(model: Any, X: Data, y: Data = None, *, ax: Axes | None = None) -> Axes:
    """Draw the model's loss as a curve, with each row on it and the support vectors ringed.

    A classifier has the hinge loss of a row's margin y f(x), which with several classes is its
    least over the machines. A regressor has the tube or pinball loss of y − f(x), and one class
    the hinge loss of f(x). The rows may have any number of columns.

    Parameters
    ----------
    model : estimator
    X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
        The rows to show. Support vectors are ringed if these are the training rows.
    y : array of shape (n_samples,)
        Their targets; one class has none.
    ax : Axes, optional
    """
    fitted = Fitted(model)
    fitted.check_fit_is_known("loss")
    seen = fitted.transform(X)
    margins = Margins(fitted, seen, y)
    if fitted.task == "values":
        places, bends = margins.residuals(), [-margins.epsilon, margins.epsilon]
        name, across = "tube loss", "residual, y − f(x)"
    elif fitted.task == "classes":
        places, bends, name, across = 1 - margins.shortfall, [1.0], "hinge loss", "margin, y f(x)"
    else:
        places, bends, name, across = -margins.shortfall, [0.0], "hinge loss", "decision value"
    # Crammer and Singer's machine has the plain hinge loss, whatever its `loss` says.
    is_squared = fitted.parameters.get("loss", "").startswith("squared")
    is_squared &= fitted.parameters.get("multi_class") != "crammer_singer"

    def height(at: Floats) -> Floats:
        if fitted.quantile is not None:
            return pinball(at, fitted.quantile)
        excess = np.abs(at) - margins.epsilon if fitted.task == "values" else bends[0] - at
        return np.maximum(excess, 0) ** (2 if is_squared else 1)

    ax = draw.axes(ax)
    line = np.union1d(draw.span(np.append(places, bends), 200), bends)
    ax.plot(line, height(line), color=INK, lw=1.3)
    for bend in set(bends):
        ax.axvline(bend, color="0.5", ls="--", lw=0.9)
    if fitted.task == "classes":
        ax.axvline(0, color="0.5", lw=0.8)
    points = np.column_stack([places, height(places)])
    colours = np.where(margins.shortfall > margins.tolerance, draw.RED, BLUE).tolist()
    ax.scatter(places, points[:, 1], color=colours, **draw.dots(len(points)))
    if not fitted.has_support or fitted.holds_support(seen):
        draw.rings(ax, points, margins.support())
    name = "pinball loss" if fitted.quantile is not None else name
    ax.set(xlabel=across, ylabel=f"squared {name}" if is_squared else name)
    return ax


def score_map(search: Any, *, ax: Axes | None = None, metric: str | None = None) -> Axes:
    """Draw a search's mean test score over C and gamma, with a star on the best.

    Each cell shows the best over any other parameters, such as epsilon. The colours span only the
    better half of the scores, so that differences among the best are visible. If only one
    parameter varies, the scores are a curve, in a band of one standard deviation over the folds.

    Parameters
    ----------
    search : estimator
        A fitted SVCCV, SVRCV or GridSearchCV, or a Pipeline that ends in one. ``nu`` may stand in
        for C and ``sigma`` for gamma, and the names may have a prefix such as ``svc__``.
    ax : Axes, optional
    metric : str, optional
        Which score to show, if the search has several; by default, the one that it refitted by.
    """
    while isinstance(search, Pipeline):
        search = search.steps[-1][1]
    check_is_fitted(search)
    if not hasattr(search, "cv_results_"):
        raise TypeError(f"score_map needs a search with cv_results_; got {type(search).__name__}")
    results = search.cv_results_
    metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    metric = metric or (metrics[0] if len(metrics) == 1 else getattr(search, "refit", None))
    if metric not in metrics:
        raise ValueError(f"metric must be one of {metrics}; got {metric!r}")
    best = getattr(search, "best_index_", None) if len(metrics) == 1 else None
    return draw_scores(ax, results, str(metric), best)


def attributions(
    values: Data,
    feature_names: Iterable[object] | None = None,
    *,
    ax: Axes | None = None,
    max_features: int = 12,
) -> Axes:
    """Draw the result of `svmrs.shapley_values`, with the most influential feature on top.

    Parameters
    ----------
    values : array of shape (n_features,) or (n_samples, n_features), and an axis of machines
        One row of one machine gives a signed bar for each feature. More rows or machines give
        bars of the mean absolute value.
    feature_names : iterable of length n_features, optional
        For example a DataFrame's columns.
    ax : Axes, optional
    max_features : int, default=12
        The most features to name. One more bar stands for the others.
    """
    check_parameters("attributions", locals(), _RULES)
    names = None if feature_names is None else literal(feature_names)
    table = _rows_by_features_by_machines(values, names)
    rows, width, machines = table.shape
    names = [f"x{k}" for k in range(width)] if names is None else names
    if len(names) != width:
        raise ValueError(f"there are {len(names)} feature_names, but values has {width} features")
    signed = rows == machines == 1
    sizes = table.ravel() if signed else np.abs(table).mean(axis=(0, 2))
    shown, rest = np.split(np.argsort(-np.abs(sizes), kind="stable"), [max_features])
    bars, labels = sizes[shown].tolist(), [names[k] for k in shown]
    colours = [ORANGE if signed and size > 0 else BLUE for size in bars]
    if len(rest):
        bars.append(sizes[rest].sum() if signed else sizes[rest].mean())
        labels.append(f"{'sum' if signed else 'mean'} of {len(rest)} more")
        colours.append("0.7")

    ax = draw.axes(ax)
    places = -np.arange(len(bars))
    drawn = ax.barh(places, bars, color=colours)
    ax.bar_label(drawn, fmt="{:+.2g}" if signed else "{:.2g}", padding=3, fontsize="small")
    ax.set_yticks(places, labels)
    ax.axvline(0, color=INK, lw=0.8)
    ax.margins(x=0.25)
    label = "Shapley value" if signed else "mean absolute Shapley value"
    ax.set_xlabel(label if machines == 1 else f"{label} over {machines} machines")
    return ax


def _rows_by_features_by_machines(values: Data, names: list[str] | None) -> Floats:
    """Shapley values with all three axes, whichever of them were given."""
    table = np.asarray(values, dtype=np.float64)
    if table.ndim > 3 or not table.size or not np.isfinite(table).all():
        raise ValueError(f"values must be finite, with 1 to 3 axes; got the shape {table.shape}")
    if table.ndim == 2:
        # A slice of a multiclass result knows its number of features. Otherwise count the names.
        known = getattr(values, "n_features", None)
        if table.shape == (known, known) and table.size > 1:
            raise ValueError(
                f"these {known} by {known} values of a multiclass model could be features by "
                "machines or rows by features; keep all three axes, as in values[[0]] for one row, "
                "values[:, :, [0]] for one machine, or values[[0]][:, :, [0]] for both"
            )
        if table.shape[0] == (known or len(names or ())) != table.shape[1]:
            return table[None]
    return np.atleast_3d(table)

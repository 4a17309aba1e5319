"""The usual scores, for many trials at once.

scikit-learn's scorers take longer to check their input than a small fit takes. Each function here
gives NaN for a special case, such as a fold with equal targets, and the real scorer then decides.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from .._bridge.records import Floats


class HeldOut(NamedTuple):
    """The held-out rows of several folds, end to end. No fold is empty."""

    truth: NDArray[Any]
    """Class numbers or values."""
    weights: Floats
    sizes: NDArray[np.intp]

    def by_fold(self, combine: np.ufunc, values: NDArray[Any]) -> Floats:
        combined: Floats = combine.reduceat(values, self.sizes.cumsum() - self.sizes, axis=-1)
        return combined

    def mean(self, values: NDArray[Any]) -> Floats:
        """Each fold's weighted mean."""
        return self.by_fold(np.add, values * self.weights) / self.by_fold(np.add, self.weights)


def _accuracy(rows: HeldOut, predicted: Floats) -> Floats:
    return rows.mean(predicted == rows.truth)


class _Counts(NamedTuple):
    """Sums of the rows' weights, each of the shape (settings, folds, classes)."""

    true: Floats
    predicted: Floats
    right: Floats
    occurs: NDArray[np.bool_]
    """Whether any row of the fold has the class or is predicted to, whatever its weight."""


def _count(rows: HeldOut, predicted: Floats) -> _Counts:
    # A trial that failed has no predictions, and its score is not used.
    found = np.nan_to_num(predicted).astype(np.intp)
    shape = len(found), len(rows.sizes), max(found.max(), rows.truth.max(), 1) + 1
    trials = np.arange(shape[0] * shape[1]).reshape(shape[:2]).repeat(rows.sizes, axis=1)

    def total(classes: NDArray[Any], weights: Any) -> Any:
        places, each = trials * shape[2] + classes, np.broadcast_to(weights, found.shape)
        return np.bincount(places.ravel(), each.ravel(), math.prod(shape)).reshape(shape)

    return _Counts(
        true=total(rows.truth, rows.weights),
        predicted=total(found, rows.weights),
        right=total(found, rows.weights * (found == rows.truth)),
        occurs=total(found, 1.0) + total(rows.truth, 1.0) > 0,
    )


def _balanced_accuracy(rows: HeldOut, predicted: Floats) -> Floats:
    counts = _count(rows, predicted)
    recalls = counts.right / counts.true
    means: Floats = np.nansum(recalls, axis=-1) / np.isfinite(recalls).sum(axis=-1)
    return means


_RATIOS: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "precision": lambda true, predicted, right: right / predicted,
    "recall": lambda true, predicted, right: right / true,
    "f1": lambda true, predicted, right: 2 * right / (true + predicted),
    "jaccard": lambda true, predicted, right: right / (true + predicted - right),
}


def _averaged(name: str, average: str, rows: HeldOut, predicted: Floats) -> Floats:
    """One of the ratios, averaged over the classes as scikit-learn's `average` says."""
    counts, ratio = _count(rows, predicted), _RATIOS[name]
    if average == "micro":
        return ratio(*(own.sum(axis=-1) for own in counts[:3]))
    by_class = ratio(*counts[:3])
    if average == "binary":
        return by_class[..., 1]
    shares = counts.true if average == "weighted" else counts.occurs
    means: Floats = (by_class * shares).sum(axis=-1, where=counts.occurs) / shares.sum(axis=-1)
    return means


def _matthews(rows: HeldOut, predicted: Floats) -> Floats:
    true, found, right, _ = _count(rows, predicted)

    def covariance(agreeing: Floats, a: Floats, b: Floats) -> Any:
        return agreeing.sum(axis=-1) * a.sum(axis=-1) - (a * b).sum(axis=-1)

    spreads = covariance(true, true, true) * covariance(found, found, found)
    # Predicting one class scores 0. A fold that has only one is left to scikit-learn, which warns.
    scores = np.where(spreads > 0, covariance(right, true, found) / spreads**0.5, 0.0)
    return np.where(np.count_nonzero(true, axis=-1) > 1, scores, np.nan)


def _by_ranks(
    score: Callable[[Floats, NDArray[np.bool_]], Floats], rows: HeldOut, decisions: Floats
) -> Floats:
    """A score of each fold's ranking of its positive rows. Ranks need equal weights."""
    scores = np.full((len(decisions), len(rows.sizes)), np.nan)
    for fold, end in enumerate(rows.sizes.cumsum() if (rows.weights == 1).all() else ()):
        span = slice(end - rows.sizes[fold], end)
        positive = rows.truth[span] == 1
        if positive.any() and not positive.all():
            scores[:, fold] = score(decisions[:, span], positive)
    return scores


def _roc_auc(decisions: Floats, positive: NDArray[np.bool_]) -> Floats:
    """By the rank-sum formula."""
    count, ranks = positive.sum(), rankdata(decisions, axis=1)
    areas: Floats = (ranks @ positive - count * (count + 1) / 2) / (count * (~positive).sum())
    return areas


def _average_precision(decisions: Floats, positive: NDArray[np.bool_]) -> Floats:
    """The mean, over the positive rows, of the precision among the rows that score as high."""
    hits = rankdata(-decisions[:, positive], "max", axis=1)
    means: Floats = (hits / rankdata(-decisions, "max", axis=1)[:, positive]).mean(axis=1)
    return means


def _squared_error(rows: HeldOut, predicted: Floats) -> Floats:
    return rows.mean((predicted - rows.truth) ** 2)


def _r2(rows: HeldOut, predicted: Floats) -> Floats:
    spread = _squared_error(rows, rows.mean(rows.truth).repeat(rows.sizes))
    counted = np.where(rows.weights > 0, rows.truth, np.nan)
    varies = rows.by_fold(np.fmax, counted) > rows.by_fold(np.fmin, counted)
    return np.where(varies, 1 - _squared_error(rows, predicted) / spread, np.nan)


class Metric(NamedTuple):
    scores: Callable[[HeldOut, Floats], Floats]
    """Takes values of the shape (settings, rows), and gives (settings, folds)."""
    reads_decisions: bool = False
    """Whether those are the decision values of two classes, and not the predictions."""
    reads_label_one: bool = False
    """Whether it needs two classes, of which scikit-learn takes the label 1 to be the positive."""

    def suits(self, classes: NDArray[Any]) -> bool:
        if self.reads_label_one:
            return list(classes[1:]) == [1]
        return len(classes) == 2 or not self.reads_decisions


FOR_CLASSES: dict[str | None, Metric] = {
    None: Metric(_accuracy),
    "accuracy": Metric(_accuracy),
    "balanced_accuracy": Metric(_balanced_accuracy),
    "matthews_corrcoef": Metric(_matthews),
    "roc_auc": Metric(partial(_by_ranks, _roc_auc), reads_decisions=True),
    "average_precision": Metric(
        partial(_by_ranks, _average_precision), reads_decisions=True, reads_label_one=True
    ),
    **{name: Metric(partial(_averaged, name, "binary"), reads_label_one=True) for name in _RATIOS},
    **{
        f"{name}_{average}": Metric(partial(_averaged, name, average))
        for name in _RATIOS
        for average in ("macro", "micro", "weighted")
    },
}
FOR_VALUES: dict[str | None, Metric] = {
    None: Metric(_r2),
    "r2": Metric(_r2),
    "neg_mean_squared_error": Metric(lambda rows, found: -_squared_error(rows, found)),
    "neg_root_mean_squared_error": Metric(
        lambda rows, found: -(_squared_error(rows, found) ** 0.5)
    ),
    "neg_mean_absolute_error": Metric(lambda rows, found: -rows.mean(abs(found - rows.truth))),
}

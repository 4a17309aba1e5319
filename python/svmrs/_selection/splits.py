"""From scikit-learn's splitters to the core's folds."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import LeaveOneOut, StratifiedKFold
from sklearn.utils import _safe_indexing

from .._bridge.records import Data
from .._device.libraries import to_host
from .batch import Fold, Rows


def count_rows(X: Data) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def folds_of(splitter: Any, X: Data, y: Data, **metadata: Any) -> list[Fold]:
    rows = np.arange(count_rows(X), dtype=np.uint32)
    if type(splitter) is LeaveOneOut and len(rows) > 1:
        # Listing each fold's training rows would take memory for the square of the rows.
        return [Fold(None, held_out) for held_out in rows[:, None]]
    metadata = {name: to_host(value) for name, value in metadata.items()}
    folds = [Fold(rows[train], rows[test]) for train, test in splitter.split(X, y, **metadata)]
    if not folds:
        raise ValueError(f"cv={splitter!r} gave no splits")
    return folds


def permuted_folds(
    splitter: Any, X: Data, y: Data, groups: Data, generator: np.random.RandomState
) -> Iterator[list[Fold]]:
    """The folds of one permutation after another, drawn as scikit-learn's test draws them."""
    count = count_rows(X)
    members = [] if groups is None else _members(np.asarray(to_host(groups)))
    targets = np.asarray(to_host(y))
    if len(members) and all((targets[rows] == targets[rows[0]]).all() for rows in members):
        raise ValueError(
            "targets are permuted within each group, but no group has two different ones, so the "
            "p-value would always be 1; permute whole groups yourself, and call cross_val_score"
        )
    dealer = _Dealer(splitter, X, y) if _Dealer.serves(splitter) else None
    while True:
        order = np.arange(count, dtype=np.uint32)
        for rows in [order.copy()] if groups is None else members:
            order[rows] = generator.permutation(rows)
        if dealer:
            folds = dealer.folds(order)
        else:
            folds = folds_of(splitter, X, _safe_indexing(y, order), groups=groups)
        yield [Fold(fold.training, fold.held_out, order) for fold in folds]


def _members(groups: Data) -> list[Data]:
    return [np.flatnonzero(groups == group) for group in np.unique(groups)]


class _Dealer:
    """StratifiedKFold for permuted labels, which takes longer to call than a small fit takes.

    It deals out each class's rows in their order, by a pattern that depends only on the classes'
    sizes and on the order in which they first appear. So one call serves each such order.
    """

    def __init__(self, splitter: Any, X: Data, y: Data) -> None:
        self.splitter, self.X = splitter, X
        _, self.labels, sizes = np.unique(np.asarray(y), return_inverse=True, return_counts=True)
        self.class_starts = sizes.cumsum() - sizes
        self.patterns: dict[bytes, list[Data]] = {}

    @staticmethod
    def serves(splitter: Any) -> bool:
        return type(splitter) is StratifiedKFold and (
            not splitter.shuffle or isinstance(splitter.random_state, Integral)
        )

    def folds(self, order: Rows) -> list[Fold]:
        labels = self.labels[order]
        by_class = labels.argsort(kind="stable").astype(np.uint32)
        key = by_class[self.class_starts].argsort().tobytes()
        if key not in self.patterns:
            places = by_class.argsort()
            self.patterns[key] = [places[test] for _, test in self.splitter.split(self.X, labels)]
        return [Fold(None, np.sort(by_class[places])) for places in self.patterns[key]]

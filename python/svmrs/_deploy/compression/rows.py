"""The rows that a small model is fitted to, and those that it is judged on."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ... import _core
from ..._bridge.callable_kernel import Samples
from ..._bridge.inputs import as_table
from ..._bridge.records import Data
from ..._explain.fitted import Fitted, dense, is_sparse, numeric
from ..plain import without_names

_FEWEST = 10
_MOST_HELD_OUT = 10_000
_MOST_TO_FIT = 20_000
_FEWEST_TO_FIT, _ENOUGH_TO_FIT = 2000, 8000
"""Rows are made up to the second number, which keeps a fit to a small table from overfitting."""
_MOST_MADE_UP_VALUES = 2**23
"""Wide rows stop short of that, at so many values."""
_ROWS_PER_CENTRE = 20


class Rows(NamedTuple):
    """All of them have been through the pipeline's steps."""

    held_out: Data
    real: Data
    """The caller's other rows, and support vectors of any class that the caller's rows lack."""
    to_fit: Data
    """The real rows, and any that were made up from them."""


def split_rows(fitted: Fitted, X: Data, n_vectors: int | None) -> Rows:
    """Holds out a fifth of X. However many rows it has, only so many are read."""
    samples, random = Samples(X), np.random.default_rng(0)
    count, needed = samples.shape[0], _ROWS_PER_CENTRE * (n_vectors or 0)
    if count < _FEWEST:
        raise ValueError(f"compress needs at least {_FEWEST} rows, but X has {count}")
    held = min(count // 5, _MOST_HELD_OUT)
    used = min(count, held + max(_MOST_TO_FIT, needed))
    chosen = fitted.transform(samples.take(np.sort(random.choice(count, used, replace=False))))
    # One row's prediction checks the columns' names, and one vector's kernel checks all the values.
    fitted.svm.predict(Samples(chosen).take(np.arange(1)))
    table, order = numeric(chosen).astype(np.float64, copy=False), random.permutation(used)
    assert fitted.spec is not None
    _core.gram(fitted.spec, as_table(table), as_table(table[:1]), fitted.svm._run())
    real = table[order[held:]]
    if fitted.task == "classes":
        real = _with_unseen_classes(without_names(fitted).svm, real, table, random)

    # The exact model can label any row, so where there are few, more are made up between them.
    affordable = _MOST_MADE_UP_VALUES * real.shape[0] // max(real.size, 1)
    missing = max(_FEWEST_TO_FIT, min(_ENOUGH_TO_FIT, affordable), needed) - real.shape[0]
    parts = [real, _blends(real, random.uniform(0, 0.5, max(missing, 0)), random)]
    if fitted.task == "outliers":
        # An outlier detector must also be right around the data, where X has few rows.
        parts.append(
            _blends(real, random.uniform(-1.5, 0.5, max(real.shape[0] // 2, 1000)), random)
        )
    to_fit = _stacked(parts)
    return Rows(table[order[:held]], real, abs(to_fit) if fitted.spec.needs_nonnegative else to_fit)


def _with_unseen_classes(svm: Any, real: Data, table: Data, random: np.random.Generator) -> Data:
    """Adds support vectors of the classes that the model gives to no row of the table.

    The small model would otherwise drop those classes, at no measured loss.
    """
    unseen = svm.classes_
    # A few rows nearly always show every class, and predicting the rest can take seconds.
    for rows in (real[:_FEWEST_TO_FIT], table):
        unseen = np.setdiff1d(unseen, svm.predict(rows))
        if not len(unseen):
            return real
    vectors = svm.support_vectors_
    vectors = vectors[random.permutation(vectors.shape[0])[:_MOST_HELD_OUT]]
    return _stacked([real, vectors[np.isin(svm.predict(vectors), unseen)]])


def _stacked(parts: list[Data]) -> Data:
    """The rows of all parts, in a sparse table if the first one is sparse."""
    if is_sparse(parts[0]):
        return sp.vstack([sp.csr_array(part) for part in parts], format="csr")
    return np.vstack([dense(part) for part in parts])


def _blends(rows: Data, shares: Data, random: np.random.Generator) -> Data:
    """Random rows, each moved its share of the way to another.

    In many dimensions such a row is much nearer to the middle than real ones are, so it is moved
    back out. The middle of sparse rows is the origin.
    """
    pairs = random.integers(rows.shape[0], size=2 * len(shares))
    parts = np.column_stack([1 - shares, shares]).ravel(), pairs, 2 * np.arange(len(shares) + 1)
    mix = sp.csr_array(parts, shape=(len(shares), rows.shape[0]))
    middle = 0 if is_sparse(rows) else rows.mean(axis=0)
    blends = mix @ (rows - middle)
    wanted, found = abs(mix) @ _lengths(rows - middle), _lengths(blends)
    return sp.diags_array(wanted / np.where(found > 0, found, 1.0)) @ blends + middle


def _lengths(rows: Data) -> Data:
    return np.sqrt((rows * rows).sum(axis=1))

"""The rows that a small model is fitted to, and those that it is judged on."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ... import _core
from ..._bridge.callable_kernel import Samples
from ..._bridge.inputs import as_table
from ..._bridge.records import Data
from ..._explain.fitted import Fitted, is_sparse, numeric

_FEWEST = 10
_MOST_HELD_OUT = 10_000
_MOST_TO_FIT = 20_000
_FEWEST_TO_FIT = 2000
_ROWS_PER_CENTRE = 20


class Rows(NamedTuple):
    """All of them have been through the pipeline's steps."""

    held_out: Data
    real: Data
    """The caller's other rows."""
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

    # The exact model can label any row, so where there are few, more are made up between them.
    missing = max(_FEWEST_TO_FIT, needed) - real.shape[0]
    parts = [real, _blends(real, random.uniform(0, 0.5, max(missing, 0)), random)]
    if fitted.task == "outliers":
        # An outlier detector must also be right around the data, where X has few rows.
        parts.append(
            _blends(real, random.uniform(-1.5, 0.5, max(real.shape[0] // 2, 1000)), random)
        )
    to_fit = sp.vstack(parts, format="csr") if is_sparse(real) else np.vstack(parts)
    return Rows(table[order[:held]], real, abs(to_fit) if fitted.spec.needs_nonnegative else to_fit)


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

"""Kernels that are Python functions, over samples of any kind."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .inputs import as_numbers
from .records import Data, Floats

_VALUES_PER_CALL = 1 << 20
_DIAGONAL_BLOCK = 128

KernelFunction: TypeAlias = Callable[[Data, Data], Data]


class Samples:
    """An array, DataFrame, sparse matrix or list, from which `take` gives rows of the same type."""

    def __init__(self, items: Data) -> None:
        if isinstance(items, sp.sparray | sp.spmatrix):
            items = cast(Data, items).tocsr()
        elif not hasattr(items, "shape"):
            items = np.asarray(items) if hasattr(items, "__array__") else list(items)
        self.items: Data = items
        self.shape: tuple[int, ...] = getattr(items, "shape", None) or (len(items),)
        if self.shape[0] == 0:
            raise ValueError("X has 0 samples, but at least 1 is needed")

    def take(self, rows: NDArray[Any]) -> Data:
        if isinstance(self.items, list):
            return [self.items[row] for row in rows.tolist()]
        return self.items.iloc[rows] if hasattr(self.items, "iloc") else self.items[rows]


def evaluate(function: KernelFunction, left: Data, right: Data) -> Floats:
    """The function's result as a dense matrix, after a check of its shape."""
    given = function(left, right)
    values = as_numbers(
        given.toarray() if hasattr(given, "toarray") else given, "a kernel's result"
    )
    expected = Samples(left).shape[0], Samples(right).shape[0]
    if values.shape != expected:
        raise ValueError(
            f"kernel(A, B) must return a (len(A), len(B)) matrix: expected the shape {expected}, "
            f"got {values.shape}"
        )
    return values


def check_batch_independence(
    function: KernelFunction, samples: Samples, rows: NDArray[np.intp]
) -> None:
    """Refuses a function whose value for two samples depends on the others in the call.

    The solver and predict ask for blocks of any shape, so such a function defines no one matrix.
    A few of the `rows` are evaluated against all of them, and parts of that again in smaller calls.
    """
    if len(rows) < 2:
        return
    count = min(max(_VALUES_PER_CALL // len(rows), 2), 4, len(rows))
    few, every = np.linspace(0, len(rows) - 1, count).astype(np.intp), np.arange(len(rows))

    def block(left: NDArray[np.intp], right: NDArray[np.intp]) -> Floats:
        # Passing one object twice exposes a function that treats `A is B` specially.
        A = samples.take(rows[left])
        return evaluate(function, A, A if right is left else samples.take(rows[right]))

    pair, half = few[-2:], every[: max(len(rows) // 2, 2)]
    for oriented in (block, lambda left, right: block(right, left).T):
        whole = oriented(few, every).copy()
        if not np.isfinite(whole).all():
            return  # The fit reports this, with the rows at fault.
        # The allowance is for float32, whose sums round differently in blocks of other shapes.
        # A distance between near-copies is the root of such a sum, and keeps only three digits.
        allowed = 3e-3 * np.ptp(whole, axis=1) + 1e-5 * np.abs(whole).max(axis=1)
        for left, right in ((few, few), (pair, pair), (few[:2], half)):
            places = np.searchsorted(few, left)
            expected, found = whole[np.ix_(places, right)], oriented(left, right)
            differs = ~(np.abs(found - expected) <= allowed[places, None])
            if differs.any():
                i, j = np.argwhere(differs)[0]
                raise ValueError(
                    "the kernel function's values depend on the batch that it is given: between "
                    f"rows {rows[left[i]]} and {rows[right[j]]} it returned {expected[i, j]:.6g} "
                    f"in one call and {found[i, j]:.6g} in another. It is called on parts of X, so "
                    "compute any statistic, such as a width, once outside the function, or use "
                    "kernel='precomputed'"
                )


def against_support(
    function: KernelFunction, queries: Samples, support: Data, count: int
) -> Iterator[Floats]:
    """The queries' kernel values against the `count` support vectors, a block of rows at a time."""
    step = max(1, _VALUES_PER_CALL // max(count, 1))
    for start in range(0, queries.shape[0], step):
        rows = np.arange(start, min(start + step, queries.shape[0]))
        values = (
            evaluate(function, queries.take(rows), support) if count else np.zeros((len(rows), 1))
        )
        if not np.isfinite(values).all():
            row = start + np.argwhere(~np.isfinite(values))[0, 0]
            raise ValueError(f"the kernel returned NaN or infinity for row {row} of X")
        yield values


def with_own_values(
    function: KernelFunction, queries: Samples, blocks: Iterable[Floats]
) -> Iterator[Floats]:
    """The `blocks` of the queries' kernel values, each with K(x, x) as one more column."""
    start = 0
    for block in blocks:
        rows = np.arange(start, start + len(block))
        parts = map(queries.take, np.array_split(rows, 1 + len(rows) // _DIAGONAL_BLOCK))
        own = np.concatenate([evaluate(function, part, part).diagonal() for part in parts])
        if not np.isfinite(own).all():
            row = rows[np.argmin(np.isfinite(own))]
            raise ValueError(f"the kernel returned NaN or infinity for row {row} of X")
        start += len(block)
        yield np.column_stack([block, own])

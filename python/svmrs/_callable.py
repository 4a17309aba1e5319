"""Kernels that are Python functions, over samples of any kind."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ._inputs import as_numbers
from ._types import Data, Floats

_VALUES_PER_CALL = 1 << 20


class Samples:
    """A collection whose parts keep its type: array, DataFrame, sparse matrix or list."""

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


def evaluate(function: Callable[[Data, Data], Data], left: Data, right: Data) -> Floats:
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


def against_support(
    function: Callable[[Data, Data], Data], queries: Samples, support: Data, count: int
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

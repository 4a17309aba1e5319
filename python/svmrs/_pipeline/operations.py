"""The few operations to which a pipeline's steps reduce, for ONNX, C and the saved file.

`apply` is plain NumPy in the precision of its argument, which the export traces into ONNX. `undo`
gives rows that the operation maps to about the given ones, so that an export can be tried on
realistic input without the training data.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._bridge.records import Data, Floats

SMALLEST_NORM = 10 * float(np.finfo(np.float64).eps)
"""scikit-learn's Normalizer leaves a shorter row as it is."""


class Shift(NamedTuple):
    """Adds an amount to each column."""

    amounts: Floats

    def apply(self, x: Data) -> Data:
        return x + self.amounts.astype(x.dtype)

    def undo(self, x: Floats) -> Floats:
        return x - self.amounts


class Scale(NamedTuple):
    """Multiplies each column by a factor."""

    factors: Floats

    def apply(self, x: Data) -> Data:
        return x * self.factors.astype(x.dtype)

    def undo(self, x: Floats) -> Floats:
        # A factor of zero gives zero for every input, so any input will do.
        return x / np.where(self.factors == 0, 1, self.factors)


class Clip(NamedTuple):
    """Moves every value into a range."""

    low: float
    high: float

    def apply(self, x: Data) -> Data:
        return np.where(x < self.low, self.low, np.where(x > self.high, self.high, x))

    def undo(self, x: Floats) -> Floats:
        return x


class Normalize(NamedTuple):
    """Divides each row by its norm."""

    norm: Literal["l1", "l2", "max"]

    def apply(self, x: Data) -> Data:
        if self.norm == "l2":
            norms = np.sqrt((x * x).sum(axis=1, keepdims=True))
        elif self.norm == "l1":
            norms = abs(x).sum(axis=1, keepdims=True)
        else:
            norms = abs(x).max(axis=1, keepdims=True)
        return x / np.where(norms < SMALLEST_NORM, 1.0, norms)

    def undo(self, x: Floats) -> Floats:
        return x


class Impute(NamedTuple):
    """Replaces each `missing` value, which may be NaN, by its column's fill.

    It appends a column for each of the `flagged` ones, which is 1 where that was missing.
    """

    missing: float
    fills: Floats
    flagged: NDArray[np.intp]

    def apply(self, x: Data) -> Data:
        absent = np.isnan(x) if np.isnan(self.missing) else x == self.missing
        filled = np.where(absent, self.fills.astype(x.dtype), x)
        if not len(self.flagged):
            return filled
        return np.concatenate([filled, absent.astype(x.dtype).take(self.flagged, axis=1)], axis=1)

    def undo(self, x: Floats) -> Floats:
        return x[:, : len(self.fills)]


class Select(NamedTuple):
    """Keeps the listed columns, in that order, of rows that are `width` long."""

    columns: NDArray[np.intp]
    width: int

    def apply(self, x: Data) -> Data:
        return x.take(self.columns, axis=1)

    def undo(self, x: Floats) -> Floats:
        rows = np.zeros((len(x), self.width))
        rows[:, self.columns] = x
        return rows


class Project(NamedTuple):
    """Takes the dot product with each of the `components`, which are orthonormal rows."""

    components: Floats

    def apply(self, x: Data) -> Data:
        return x @ self.components.T.astype(x.dtype)

    def undo(self, x: Floats) -> Floats:
        return x @ self.components


Operation: TypeAlias = Shift | Scale | Clip | Normalize | Impute | Select | Project


def inputs_for(operations: Sequence[Operation], rows: Floats) -> Floats:
    """Rows that the operations, one after another, map to about the given ones."""
    for operation in reversed(operations):
        rows = operation.undo(rows)
    return rows


def width_before(operations: Sequence[Operation], width: int) -> int:
    """The length of the rows that the operations map to rows of this `width`."""
    return int(inputs_for(operations, np.zeros((0, width))).shape[1])

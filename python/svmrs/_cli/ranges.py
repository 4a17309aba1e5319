"""Linear scaling to an interval, and svm-scale's range files."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._bridge.records import Data, Floats, Table
from .._core import DataFile
from .._io.files import are_serial_numbers, reading

Interval = tuple[float, float]


@dataclass(frozen=True)
class Ranges:
    limits: Interval
    indices: NDArray[np.int32]
    """The features that vary, ascending. All others are dropped."""
    lows: Floats
    highs: Floats
    target: tuple[Interval, Interval] | None = None
    """The limits of the targets, and their range, if they are scaled too."""

    @classmethod
    def fit(cls, data: DataFile, limits: Interval, target_limits: Interval | None) -> "Ranges":
        serials = data.values[data.indices == 0]
        if len(serials) == len(data.labels) == data.largest_index and are_serial_numbers(serials):
            raise ValueError(
                "the file is a precomputed kernel matrix, which scaling would corrupt; scale the "
                "features before you compute the kernel"
            )
        indices, places, counts = np.unique(data.indices, return_inverse=True, return_counts=True)
        # A line that omits a feature gives it the value zero, so its range includes zero.
        lows = np.where(counts < len(data.labels), 0.0, np.inf)
        highs = np.where(counts < len(data.labels), 0.0, -np.inf)
        np.minimum.at(lows, places, data.values)
        np.maximum.at(highs, places, data.values)
        span = float(data.labels.min()), float(data.labels.max())
        varies, target = lows < highs, (target_limits, span) if target_limits else None
        return cls(limits, indices[varies], lows[varies], highs[varies], target)

    @classmethod
    def read(cls, path: str) -> "Ranges":
        with reading(path) as content:
            text = content.decode("utf-8-sig", "replace").splitlines()
            lines = [(number, line.split()) for number, line in enumerate(text, 1) if line.strip()]
            target = None
            if len(lines) > 3 and lines[0][1] == ["y"]:
                target, lines = (_interval(*lines[1]), _interval(*lines[2])), lines[3:]
            if len(lines) < 2 or lines[0][1] != ["x"]:
                raise ValueError("this is not a range file, which has a line `x` and then limits")
            spans = {}
            for number, (index, *span) in lines[2:]:
                if not (index.isdecimal() and int(index) < 2**31 - 1) or int(index) in spans:
                    raise ValueError(f"line {number}: {index!r} is not a new feature index")
                spans[int(index)] = _interval(number, span)
            indices = sorted(index for index, (low, high) in spans.items() if low < high)
            lows, highs = np.reshape([spans[index] for index in indices], (-1, 2)).T
            return cls(_interval(*lines[1]), np.array(indices, np.int32), lows, highs, target)

    def text(self) -> bytes:
        rows = [("y",), *self.target] if self.target else []
        features = zip(self.indices.tolist(), self.lows.tolist(), self.highs.tolist(), strict=True)
        words = (
            [word if isinstance(word, str) else f"{word:.17g}" for word in row]
            for row in (*rows, ("x",), self.limits, *features)
        )
        return "".join(" ".join(row) + "\n" for row in words).encode()

    def targets(self, data: DataFile) -> Floats:
        return _scaled(data.labels, *self.target) if self.target else data.labels

    def features(self, data: DataFile) -> Table:
        """The parts of the scaled CSR matrix, whose columns are the indices as written.

        Importing SciPy would take longer than scaling most files.
        """
        count, known = len(data.labels), np.isin(data.indices, self.indices)
        shape = count, int(self.indices.max(initial=0)) + 1
        rows = np.repeat(np.arange(count), np.diff(data.starts))[known]
        places = self.indices.searchsorted(data.indices[known])
        values = _scaled(data.values[known], self.limits, (self.lows[places], self.highs[places]))
        # A column whose zeros scale to another value must be filled. The others stay sparse.
        zeros = _scaled(np.zeros(len(self.indices)), self.limits, (self.lows, self.highs))
        filled = zeros != 0
        block, inside = np.tile(zeros[filled], (count, 1)), filled[places]
        block[rows[inside], np.cumsum(filled)[places[inside]] - 1] = values[inside]
        values = np.concatenate([block.ravel(), values[~inside]])
        rows = np.concatenate([np.arange(count).repeat(block.shape[1]), rows[~inside]])
        columns = np.concatenate(
            [np.tile(self.indices[filled], count), self.indices[places[~inside]]]
        )
        order = (rows * shape[1] + columns).argsort(kind="stable")
        order = order[values[order] != 0]
        return values[order], columns[order], rows[order].searchsorted(np.arange(count + 1)), shape

    def warn_of_unknown(self, data: DataFile, name: str) -> None:
        unknown = np.setdiff1d(data.indices, self.indices)
        if len(unknown):
            shown = ", ".join(map(str, unknown[:5])) + (", ..." if len(unknown) > 5 else "")
            warnings.warn(f"{name}: dropped features that have no range: {shown}", stacklevel=1)


def _scaled(values: Floats, limits: Interval, span: tuple[Data, Data]) -> Floats:
    (lower, upper), (low, high) = limits, span
    with np.errstate(all="ignore"):
        between = lower + (upper - lower) * (values - low) / np.subtract(high, low)
    return np.where(values == low, lower, np.where(values == high, upper, between))


def _interval(number: int, words: list[str]) -> Interval:
    try:
        low, high = map(float, words)
    except ValueError:
        low = high = math.nan
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"line {number}: expected a low and a high, found {' '.join(words)!r}")
    return low, high

"""Traces each column that a pipeline makes back to the input column that it comes from."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._bridge.records import Data
from .fitted import Fitted, dense, is_sparse, numeric

_REMEDY = (
    "explain the columns that the SVM sees instead, with shapley_values(model[-1], "
    "model[:-1].transform(X), model[:-1].transform(background))"
)


def sources(model: Fitted, X: Data, background: Data) -> tuple[int, NDArray[np.intp]]:
    """The number of input columns, and the input of each column that the SVM sees.

    Transformers do not report this, so it is found by experiment, one bit of the input's number at
    a time. The input columns that have the bit set are shifted down a row, and then the others are.
    An output that depends on one input changes in just one of these two trials, which gives that
    bit. An output that changes in both mixes its inputs. A constant output is assigned to input 0.
    """
    rows = _stacked(X, background)
    if len(rows.shape) != 2:
        raise ValueError(f"the Pipeline's input has no columns to attribute to; {_REMEDY}")
    inputs, before = np.arange(rows.shape[1]), numeric(model.transform(rows))
    noise = 64 * np.finfo(before.dtype).eps * dense(abs(before).max(axis=0)).ravel()

    def changes(moved: NDArray[np.bool_]) -> NDArray[np.bool_]:
        after = numeric(model.transform(_moved_down(rows, moved)))
        changed: NDArray[np.bool_] = dense(abs(after - before).max(axis=0)).ravel() > noise
        return changed

    owners = np.zeros(before.shape[1], dtype=np.intp)
    for bit in range((len(inputs) - 1).bit_length()):
        has_bit = (inputs >> bit) & 1 == 1
        with_bit = changes(has_bit)
        if (with_bit & changes(~has_bit)).any():
            raise ValueError(
                f"the Pipeline mixes its input columns, so they have no exact values; {_REMEDY}"
            )
        owners[with_bit] += 1 << bit
    return len(inputs), owners


def _stacked(X: Data, background: Data) -> Data:
    if hasattr(X, "iloc"):
        import pandas as pd  # type: ignore[import-untyped, unused-ignore]

        if X.ndim == 2 and not hasattr(background, "iloc"):
            background = pd.DataFrame(background, columns=X.columns)
        return pd.concat([X, background], ignore_index=True) if X.ndim == 2 else X
    if is_sparse(X) or is_sparse(background):
        return sp.vstack([sp.csr_array(X), sp.csr_array(background)], format="csr")
    if hasattr(X, "columns"):
        return X.vstack(background)  # Polars.
    parts = [np.asarray(part) for part in (X, background)]
    if any(part.dtype.kind in "US" for part in parts):
        # In a list that mixes text and numbers, the numbers must stay numbers.
        parts = [np.asarray(part, dtype=object) for part in (X, background)]
    return np.concatenate(parts)


def _moved_down(rows: Data, moved: NDArray[np.bool_]) -> Data:
    order = np.roll(np.arange(rows.shape[0]), 1)
    if hasattr(rows, "iloc"):
        rows = rows.copy()
        for column in np.flatnonzero(moved).tolist():
            rows.isetitem(column, rows.iloc[:, column].array.take(order))
        return rows
    if is_sparse(rows):
        mask = sp.diags_array(moved.astype(rows.dtype))
        return rows - rows @ mask + rows[order] @ mask
    if hasattr(rows, "columns"):
        return rows.with_columns(rows[order, np.flatnonzero(moved).tolist()])
    return np.where(moved, rows[order], rows)

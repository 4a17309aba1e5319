"""Turns what callers pass into what the core reads, without copying where it can.

Values are checked in the core, which knows the row and column of a bad one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from .. import _core
from .._device.libraries import to_host
from .._device.rows import on_host
from .records import Data, Floats, Run, Table

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_BYTES = (np.dtype(np.uint8), np.dtype(np.bool_))


def as_table(X: Data, owner: object = None, *, keep_bytes: bool = False) -> Table:
    """With `keep_bytes`, bool and uint8 values stay bytes, which is safe in the core but would
    overflow in NumPy's arithmetic."""
    dtypes = _FLOATS + _BYTES if keep_bytes else _FLOATS
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in dtypes):
        X = X if sp.issparse(X) else _converted(X, owner, dtypes)
        if sp.issparse(X):
            return _sparse_table(X, dtypes)
    X = _without_bool(X)
    flags = X.flags
    readable = flags.aligned and (flags.c_contiguous or flags.f_contiguous)
    return X if readable else np.array(X, order="C")


def _without_bool(values: NDArray[Any]) -> NDArray[Any]:
    return values.view(np.uint8) if values.dtype.kind == "b" else values


def by_rows(table: Table, widest: int, run: Run) -> Table:
    """A table of more than `widest` columns in C order, which may take a copy."""
    if not isinstance(table, np.ndarray) or table.flags.c_contiguous or table.shape[1] <= widest:
        return table
    copy = np.empty(table.shape, table.dtype)
    _core.copy_by_rows(table, copy, run)
    return copy


def _converted(X: Data, owner: object, kept: tuple[np.dtype[Any], ...]) -> Data:
    X = on_host(X, "this feature" if owner is None else type(owner).__name__)
    if np.ma.is_masked(X):
        raise ValueError("X has masked values; impute or drop them")
    if hasattr(X, "iloc") and hasattr(X, "to_numpy") and X.ndim == 2 and X.size:
        # check_array takes most of a millisecond to learn that a DataFrame is plain numbers.
        dtypes = set(X.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            common = np.result_type(*dtypes)
            return X.to_numpy(common if common in kept else np.float64)
    try:
        return check_array(
            X,
            accept_sparse=True,
            dtype=kept,
            ensure_all_finite=False,
            estimator=owner,
            input_name="X",
        )
    except (TypeError, ValueError) as error:
        problem = _first_non_number(X)
        if problem is None:
            raise
        raise type(error)(f"X has {problem} ({error})") from error


def _first_non_number(X: Data) -> str | None:
    """What and where it is, and what to do about it."""
    cells = np.asarray(X, dtype=object)
    # Embeddings and fingerprints are often kept as one array in each cell of a column.
    if cells.ndim == 1 and hasattr(X, "iloc") and len(cells) and np.ndim(cells[0]) == 1:
        return "an array in each row; make them one table with np.stack(X)"
    if cells.ndim != 2:
        return None
    for name, column in zip(getattr(X, "columns", range(cells.shape[1])), cells.T, strict=True):
        try:
            column.astype(complex)
        except (TypeError, ValueError):
            for row, cell in enumerate(column):
                try:
                    float(cell)
                except (TypeError, ValueError):
                    place = f"at row {row}, column {name!r}"
                    if isinstance(cell, np.ndarray | list):
                        return f"an array {place}; make that column a table with np.stack"
                    return f"{cell!r}, which is not a number, {place}; encode or drop that column"
    return None


def _sparse_table(X: Data, kept: tuple[np.dtype[Any], ...]) -> Table:
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must be 2-D, with at least 1 sample and 1 feature; got {X.shape}")
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported in X")
    if X.format == "csc":
        # SciPy's conversion trusts the structure, and its check edits the object that it checks.
        sp.csc_array((X.data, X.indices, X.indptr), shape=X.shape).check_format(full_check=True)
    X = X.tocsr()
    stored = slice(X.indptr[-1] if len(X.indptr) else 0)
    data = np.require(X.data[stored], X.dtype if X.dtype in kept else np.float64, ("C", "A"))
    indices, indptr = (
        np.require(part, np.int32 if part.dtype == np.int32 else np.int64, ("C", "A"))
        for part in (X.indices[stored], X.indptr)
    )
    return _without_bool(data), indices, indptr, X.shape


def shape_of(table: Table) -> tuple[int, ...]:
    return table[3] if isinstance(table, tuple) else table.shape


def as_sparse(matrix: Table) -> Data:
    """A CSR matrix of the kind that scikit-learn is set to return."""
    config = sklearn.get_config()  # type: ignore[attr-defined, no-untyped-call]
    if not isinstance(matrix, tuple):
        # SciPy's own conversion takes longer than a small fit.
        rows, columns = matrix.nonzero()
        starts = rows.searchsorted(np.arange(len(matrix) + 1))
        matrix = matrix[rows, columns], columns, starts, matrix.shape
    # Only csr_matrix narrows the indices to 32 bits where they fit, as scikit-learn's SVMs need.
    narrow = sp.csr_matrix(matrix[:3], shape=matrix[3])
    return sp.csr_array(narrow) if config.get("sparse_interface") == "sparray" else narrow


def features(estimator: Any, X: Data, *, reset: bool, keep_bytes: bool = False) -> Table:
    """X as a table, once its columns are recorded in, or compared with, the estimator."""
    table = as_table(X, estimator, keep_bytes=keep_bytes)
    width, names = shape_of(table)[1], vars(estimator).get("feature_names_in_")
    columns = getattr(X, "columns", None)
    # validate_data can take longer than a prediction, so we call it only if it may object.
    if columns is None and names is None:
        if reset:
            estimator.n_features_in_ = width
        elif width != estimator.n_features_in_:
            validate_data(estimator, to_host(X), reset=False, accept_sparse=True)
    elif reset or columns is None or names is None or list(columns) != list(names):
        named = np.broadcast_to(0.0, (1, width)) if columns is None else X
        validate_data(estimator, named, reset=reset, skip_check_array=True)
    return table


def as_column(y: Data, owner: object) -> NDArray[Any]:
    if y is None:
        name = getattr(owner, "__name__", type(owner).__name__)
        raise ValueError(f"{name} requires y to be passed, but the target y is None")
    y = to_host(y)
    plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c"
    return y if plain else column_or_1d(y, warn=True)  # type: ignore[no-any-return]


def as_numbers(values: Data, name: str) -> Floats:
    try:
        return np.require(to_host(values), np.float64, ("C", "A", "E"))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numeric: {error}") from error


def as_values(y: Data, owner: object) -> Floats:
    return as_numbers(as_column(y, owner), "y")


def as_labels(y: Data, owner: object) -> tuple[NDArray[Any], NDArray[np.uint32]]:
    """The sorted classes, and each row's index among them."""
    y = as_column(y, owner)
    if y.dtype.kind in "iu":
        # np.unique hashes integers, which takes several times as long as sorting them.
        ordered = np.sort(y)
        classes = np.concatenate((ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))
        return classes, np.asarray(classes.searchsorted(y), np.uint32)
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        row = np.flatnonzero(~np.isfinite(y))[0]
        raise ValueError(f"y contains {'NaN' if np.isnan(y[row]) else 'infinity'} at row {row}")
    try:
        # Sorting Python objects is slow, so only the distinct ones are sorted.
        classes = np.unique(np.fromiter(set(y), object) if y.dtype == object else y)
    except TypeError as error:
        row = next((row for row, label in enumerate(y) if type(label) is not type(y[0])), 0)
        raise TypeError(
            f"y has missing labels, or labels of mixed types: {y[0]!r} at row 0 and {y[row]!r} "
            f"at row {row}"
        ) from error
    if y.dtype == object and all(isinstance(label, str) for label in classes):
        numbers = {label: number for number, label in enumerate(classes)}
        return classes, np.fromiter(map(numbers.__getitem__, y), np.uint32, len(y))
    if y.dtype.kind not in "bU":
        check_classification_targets(y)
    return classes, np.asarray(classes.searchsorted(y), np.uint32)


def as_weights(sample_weight: Data, rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = as_numbers(sample_weight, "sample_weight")
    if weights.shape not in ((), (rows,)):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but X has {rows} samples")
    return weights if weights.ndim else np.full(rows, weights)


def class_weights(
    class_weight: Mapping[Any, float] | str | None,
    classes: NDArray[Any],
    labels: NDArray[np.uint32],
    weights: Floats | None,
) -> Floats:
    if class_weight is None or (weights is not None and len(weights) != len(labels)):
        return np.ones(len(classes))
    if isinstance(class_weight, Mapping):
        given = compute_class_weight(dict(class_weight), classes=classes, y=classes)
        return as_numbers(given, "class_weight")
    totals = np.bincount(labels, weights, len(classes)).astype(float)
    present = (totals > 0) & np.isfinite(totals)
    share = totals[present].mean() if present.any() else 1.0
    balanced = np.ones(len(classes))
    balanced[present] = share / totals[present]
    return balanced

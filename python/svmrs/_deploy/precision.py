"""Tries an export's arithmetic before it is written, so that it never differs in silence."""

import warnings
from typing import Any

import numpy as np

from .._bridge.records import Data, Floats
from .._explain.fitted import dense, numeric
from .._pipeline.operations import inputs_for
from . import formulas
from .plain import PlainModel

VISIBLE = 1e-3
"""The share of the decisions' spread that counts as a change. It is the solver's default tol."""
_PROBES = 256
_PROBE_WORK = 2**28
"""Fewer rows are tried where each would take more than its share of this many operations."""
_TIE_PROBES_PER_PROBE = 16
"""Only the core evaluates the rows that look for ties, so there can be more of them."""
_MOST_TIE_NUMBERS = 2**22
"""Those rows are dense, so there are fewer if they are wide."""


def float_type(dtype: Any) -> np.dtype[Any]:
    if dtype not in ("float32", "float64", np.float32, np.float64):
        raise ValueError(f"dtype must be 'float32' or 'float64', got {dtype!r}")
    return np.dtype(np.float32 if dtype in ("float32", np.float32) else np.float64)


def check_precision(model: PlainModel, dtype: np.dtype[Any], X: Data, *, by_norms: bool) -> float:
    """Returns the largest change that `dtype` makes to a decision, and warns if it is visible.

    The rows are some of X, or else rows like the model's vectors.
    """
    count = _probe_count(model)
    rows = _typical_rows(model, count) if X is None else _some_rows(model, X, count)
    inputs = formulas.transformed(model, rows)
    exact = model.reference(inputs)
    with np.errstate(all="ignore"):
        rounded = formulas.transformed(model, rows.astype(dtype))
        errors = np.abs(formulas.decisions(model, rounded, by_norms=by_norms) - exact)
    if not np.isfinite(errors).all():
        raise ValueError(f"this model's numbers overflow {dtype}; scale X{_remedy(dtype)}")
    # A machine for a class that had no weight is a constant, whose rounding changes nothing.
    varies = np.ptp(exact, axis=0) > 0
    errors, exact = errors[:, varies].ravel(), exact[:, varies]
    scales = np.broadcast_to(exact.std(axis=0), exact.shape)
    if model.fitted.task != "values":
        # An error matters less far from the boundary. However wide the spread, the margin is 1.
        scales = np.maximum(np.minimum(scales, 1.0) if model.classes else scales, np.abs(exact))
    scales = scales.ravel()
    if (errors > VISIBLE * scales).any():
        worst = np.argmax(errors / scales)
        warnings.warn(
            f"{dtype} changes this model's decisions by up to {errors[worst]:.2g}, on a scale of "
            f"{scales[worst]:.2g}, so some predictions will differ. The usual causes are a large "
            f"C and data far from the origin; refit without them{_remedy(dtype)}",
            stacklevel=3,
        )
    elif _has_ties(model, dtype, X):
        warnings.warn(
            "some rows lie exactly between two classes, as is common for categorical features "
            f"under a linear kernel. Rounding decides their labels, so the {dtype} export may give "
            "them the other class than predict does, which fits the model equally well. LinearSVC "
            "with its default loss, or the RBF kernel, seldom has such ties",
            stacklevel=3,
        )
    return float(errors.max(initial=0.0))


def _has_ties(model: PlainModel, dtype: np.dtype[Any], X: Data) -> bool:
    """Whether a change of the decisions in their last digits changes the labels of likely rows."""
    if model.classes is None:
        return False
    count = min(
        _TIE_PROBES_PER_PROBE * _probe_count(model), _MOST_TIE_NUMBERS // model.n_features + 16
    )
    rows = _rows_that_may_tie(model, count) if X is None else _some_rows(model, X, count)
    inputs = formulas.transformed(model, rows)
    exact = model.reference(inputs)
    # Each machine is moved by a different amount, so that a tie between two of them shows too.
    sizes = exact.std(axis=0) * np.linspace(1, 2, exact.shape[1])
    # A row of zeros has nothing to round, so it ties in the export too.
    is_empty = (exact == 0) & ~inputs.any(axis=1, keepdims=True)
    shifts = np.where(is_empty, 0.0, max(2 * float(np.finfo(dtype).eps), 1e-13) * sizes)
    above, below = (formulas.winners(model.classes, exact + sign * shifts) for sign in (1, -1))
    # Among continuous data, one row can come that near by chance.
    return bool((above != below).sum() > 1)


def _rows_that_may_tie(model: PlainModel, count: int) -> Floats:
    """The model's vectors, which include every tied training row, and for a linear model also
    rows of whole numbers near its boundaries, and rows of zeros and ones."""
    random, parts = np.random.default_rng(0), []
    if (vectors := _vectors(model)) is not None:
        parts.append(inputs_for(model.operations, _drawn(vectors, count, random)))
    if model.kernel is None:
        parts.append(np.rint(_typical_rows(model, count)))
        parts.append(random.integers(2, size=parts[-1].shape).astype(np.float64))
    return np.vstack(parts)


def _remedy(dtype: np.dtype[Any]) -> str:
    return ', or export with dtype="float64"' if dtype == np.float32 else ""


def _probe_count(model: PlainModel) -> int:
    size = sum(group.vectors.size for group in model.groups) + 16 * model.n_features
    return int(np.clip(_PROBE_WORK // size, 16, _PROBES))


def _some_rows(model: PlainModel, X: Data, count: int) -> Floats:
    table = numeric(X)
    if table.shape[1] != model.n_features:
        raise ValueError(f"X has {table.shape[1]} features, but the model has {model.n_features}")
    given = _drawn(table, count, np.random.default_rng(0))
    # A few rows alone would not show how widely the decisions spread.
    return given if len(given) >= 16 else np.vstack([given, _typical_rows(model, count)])


def _drawn(table: Data, count: int, random: np.random.Generator) -> Floats:
    """Up to `count` different rows."""
    return dense(table[random.permutation(table.shape[0])[:count]])


def _vectors(model: PlainModel) -> Data | None:
    vectors = getattr(model.fitted.svm, "support_vectors_", np.empty(0))
    return vectors if model.fitted.reads_columns and vectors.shape[0] else None


def _typical_rows(model: PlainModel, count: int) -> Floats:
    """Rows of input that the operations take to, or between, the model's vectors."""
    random = np.random.default_rng(0)
    if (vectors := _vectors(model)) is not None:
        rows, others = (dense(vectors[random.integers(vectors.shape[0], size=count)]) for _ in "ab")
        # Half of them move a little, and half up to half of the way to another.
        rows += (
            (others - rows)
            * random.uniform(size=(count, 1))
            * np.resize([[0.01], [0.5]], (count, 1))
        )
    else:
        # All that weights say about the data is that it lies around their hyperplanes.
        assert model.weights is not None
        machine = random.integers(len(model.weights), size=count)
        weights, intercepts = model.weights[machine], model.intercepts[machine]
        lengths = np.linalg.norm(weights, axis=1, keepdims=True)
        lengths[lengths == 0] = 1.0
        step = 1.0 if model.fitted.task == "values" else 1 / lengths
        rows = step * random.normal(size=weights.shape) - intercepts[:, None] * weights / lengths**2
    return inputs_for(model.operations, rows)

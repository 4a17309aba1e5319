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


def float_type(dtype: Any) -> np.dtype[Any]:
    if dtype not in ("float32", "float64", np.float32, np.float64):
        raise ValueError(f"dtype must be 'float32' or 'float64', got {dtype!r}")
    return np.dtype(np.float32 if dtype in ("float32", np.float32) else np.float64)


def check_precision(model: PlainModel, dtype: np.dtype[Any], X: Data, *, by_norms: bool) -> float:
    """Returns the largest change that `dtype` makes to a decision, and warns if it is visible.

    The rows are some of X, or else rows like the model's vectors.
    """
    rows = _typical_rows(model) if X is None else _some_rows(model, X)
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
    return float(errors.max(initial=0.0))


def _remedy(dtype: np.dtype[Any]) -> str:
    return ', or export with dtype="float64"' if dtype == np.float32 else ""


def _probe_count(model: PlainModel) -> int:
    size = sum(group.vectors.size for group in model.groups) + 16 * model.n_features
    return int(np.clip(_PROBE_WORK // size, 16, _PROBES))


def _some_rows(model: PlainModel, X: Data) -> Floats:
    table = numeric(X)
    if table.shape[1] != model.n_features:
        raise ValueError(f"X has {table.shape[1]} features, but the model has {model.n_features}")
    chosen = np.random.default_rng(0).permutation(table.shape[0])[: _probe_count(model)]
    given = dense(table[chosen])
    # A few rows alone would not show how widely the decisions spread.
    return given if len(given) >= 16 else np.vstack([given, _typical_rows(model)])


def _typical_rows(model: PlainModel) -> Floats:
    """Rows of input that the operations take to, or between, the model's vectors."""
    random, count, fitted = np.random.default_rng(0), _probe_count(model), model.fitted
    vectors = getattr(fitted.svm, "support_vectors_", np.empty(0))
    if fitted.reads_columns and vectors.shape[0]:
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
        step = 1.0 if fitted.task == "values" else 1 / lengths
        rows = step * random.normal(size=weights.shape) - intercepts[:, None] * weights / lengths**2
    return inputs_for(model.operations, rows)

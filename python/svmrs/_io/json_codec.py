"""Parameters and attributes as JSON, and back. Only the types named here are ever built.

A value that JSON lacks is ``{tag: content}``. The tags are part of the file format, for ever.
"""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import decomposition, feature_selection, model_selection, preprocessing
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from .. import kernels
from .._pipeline.column_selector import ColumnSelector

_ARRAY_KINDS = "biufmMUO"
_SPLITTERS = (
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
)
_SCORE_FUNCTIONS = (
    *("chi2", "f_classif", "f_regression", "r_regression"),
    *("mutual_info_classif", "mutual_info_regression"),
)
STEPS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        preprocessing.StandardScaler,
        preprocessing.MinMaxScaler,
        preprocessing.MaxAbsScaler,
        preprocessing.RobustScaler,
        preprocessing.Normalizer,
        SimpleImputer,
        decomposition.PCA,
        decomposition.TruncatedSVD,
        feature_selection.VarianceThreshold,
        feature_selection.SelectKBest,
        feature_selection.SelectPercentile,
        feature_selection.SelectFpr,
        feature_selection.SelectFdr,
        feature_selection.SelectFwe,
        feature_selection.GenericUnivariateSelect,
        ColumnSelector,
    )
}
"""The transformers that a file may name."""


class NotDataError(TypeError):
    """A value that only code could rebuild."""


def encode(value: Any) -> Any:
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = float(value) if isinstance(value, np.floating) else value.item()
    match value:
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | int() | float() | str():
            return value
        case list():
            return [encode(item) for item in value]
        case tuple() | range():
            return {"tuple": encode(list(value))}
        case Mapping():
            return {"dict": [encode(list(pair)) for pair in value.items()]}
        case np.ma.MaskedArray():
            return {"masked": [encode(value.data), encode(np.ma.getmaskarray(value))]}
        case np.ndarray() if value.dtype.kind in _ARRAY_KINDS:
            dtype = "U" if value.dtype.kind == "U" else value.dtype.name
            items = value.astype(np.int64) if value.dtype.kind in "mM" else value
            return {"array": [dtype, value.shape, encode(items.ravel().tolist())]}
        case Pipeline() if type(value) is Pipeline:
            return {"pipeline": encode(value.steps)}
        case sp.csr_array():
            return {"csr": encode([value.data, value.indices, value.indptr, value.shape])}
        case np.random.RandomState():
            return {"random_state": encode(value.get_state(legacy=False))}
    for name in _SCORE_FUNCTIONS:
        if value is getattr(feature_selection, name):
            return {"score_function": name}
    name = type(value).__name__
    for tag, find in _CLASSES.items():
        if find(name) is type(value):
            names = inspect.signature(type(value)).parameters
            return {tag: [name, {name: encode(getattr(value, name)) for name in names}]}
    raise NotDataError(f"{value!r} is not plain data")


def decode(item: Any) -> Any:
    match item:
        case list():
            return [decode(part) for part in item]
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(parts)}:
            return tuple(decode(parts))
        case {"dict": list(pairs)}:
            return dict(decode(pairs))
        case {"masked": [values, mask]}:
            return np.ma.MaskedArray(decode(values), decode(mask))
        case {"array": [str(dtype), list(shape), list(values)]}:
            return _array(np.dtype(dtype), decode(values)).reshape(shape)
        case {"csr": list(parts)}:
            *arrays, shape = decode(parts)
            matrix = sp.csr_array(tuple(arrays), shape=shape)
            matrix.check_format()
            return matrix
        case {"random_state": state}:
            generator = np.random.RandomState()
            generator.set_state(decode(state))
            return generator
        case {"score_function": name} if name in _SCORE_FUNCTIONS:
            return getattr(feature_selection, name)
        case {"pipeline": list(steps)}:
            return Pipeline(decode(steps))
        case dict():
            ((tag, (name, arguments)),) = item.items()
            if (kind := _CLASSES[tag](name)) is None:
                raise ValueError(f"there is no {tag} named {name!r}")
            return build(kind, arguments)
    return item


def build(kind: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """An argument that this release of the class lacks is ignored."""
    known = inspect.signature(kind).parameters
    return kind(**{name: decode(value) for name, value in arguments.items() if name in known})


def encode_parameters(parameters: Mapping[str, Any], *, warn: bool) -> dict[str, Any]:
    """Leaves out those that only code could rebuild."""
    encoded = {}
    for key, value in parameters.items():
        try:
            encoded[key] = encode(value)
        except NotDataError:
            if warn:
                warnings.warn(
                    f"the parameter {key} is a {type(value).__name__} and not plain data, so it "
                    "will load as its default; predictions stay",
                    stacklevel=4,
                )
    return encoded


def fitted_attributes(estimator: Any) -> dict[str, Any]:
    return {key: value for key, value in vars(estimator).items() if _is_fitted_name(key)}


def decode_attributes(encoded: Mapping[str, Any]) -> dict[str, Any]:
    for key in encoded:
        if not _is_fitted_name(key):
            raise ValueError(f"{key} is not a fitted attribute")
    return {key: decode(value) for key, value in encoded.items()}


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _array(dtype: np.dtype[Any], values: list[Any]) -> Any:
    """Builds an array from the listed values, so that a false shape cannot exhaust memory."""
    if dtype.kind == "U":
        return np.array(values, str)
    if dtype.kind not in _ARRAY_KINDS:
        raise ValueError(f"an array has the type {dtype}")
    return np.fromiter(values, dtype)


def _kernel(name: str) -> Callable[..., Any] | None:
    return getattr(kernels, name) if name in kernels.__all__ else None


def _splitter(name: str) -> Callable[..., Any] | None:
    return getattr(model_selection, name) if name in _SPLITTERS else None


_CLASSES: dict[str, Callable[[str], Callable[..., Any] | None]] = {
    "kernel": _kernel,
    "splitter": _splitter,
    "transformer": STEPS.get,
}

"""Reads scikit-learn's fitted transformers as operations, from their public attributes."""

import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn import decomposition, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._bridge.records import Floats
from .column_selector import ColumnSelector
from .operations import Clip, Impute, Normalize, Operation, Project, Scale, Select, Shift

_Operations: TypeAlias = Iterator[Operation]
_OTHER_WAYS = "Store such a pipeline with pickle, or export it with skl2onnx."


class UnknownStepError(TypeError):
    """A pipeline's step that only its own code can carry out."""


def operations_of(steps: Iterable[Any]) -> list[Operation]:
    """The operations that do what the fitted `steps` do, one after another."""
    operations: list[Operation] = []
    for step in steps:
        if type(step) is Pipeline:
            operations += operations_of(inner for _, inner in step.steps)
        elif not is_passthrough(step):
            read = _reader(step)
            check_is_fitted(step)
            operations += read(step)
    return operations


def is_passthrough(step: Any) -> bool:
    # A fitted ColumnTransformer keeps "passthrough" as a FunctionTransformer with no function.
    if type(step) is preprocessing.FunctionTransformer:
        return step.func is None
    return step is None or (isinstance(step, str) and step == "passthrough")


def _reader(step: Any) -> Callable[[Any], _Operations]:
    # A subclass may transform in its own way, so only the exact class is known.
    if type(step) in _READERS:
        return _READERS[type(step)]
    if isinstance(step, SelectorMixin) and type(step).transform is SelectorMixin.transform:
        return _selector
    known = ", ".join(kind.__name__ for kind in _READERS if kind is not ColumnSelector)
    raise UnknownStepError(
        f"the pipeline's step {type(step).__name__} is not one that svmrs can carry; those are "
        f"{known} and the feature selectors. {_OTHER_WAYS}"
    )


def _floats(values: Any) -> Floats:
    return np.array(values, np.float64, order="C")


def _standard_scaler(step: Any) -> _Operations:
    if step.with_mean:
        yield Shift(-_floats(step.mean_))
    if step.with_std:
        yield Scale(1 / _floats(step.scale_))


def _robust_scaler(step: Any) -> _Operations:
    if step.with_centering:
        yield Shift(-_floats(step.center_))
    if step.with_scaling:
        yield Scale(1 / _floats(step.scale_))


def _min_max_scaler(step: Any) -> _Operations:
    # Shifting first keeps more digits of data that is far from the origin.
    yield Shift(_floats(step.min_) / _floats(step.scale_))
    yield Scale(_floats(step.scale_))
    if step.clip:
        yield Clip(*map(float, step.feature_range))


def _max_abs_scaler(step: Any) -> _Operations:
    yield Scale(1 / _floats(step.scale_))
    if getattr(step, "clip", False):
        yield Clip(-1.0, 1.0)


def _normalizer(step: Any) -> _Operations:
    yield Normalize(step.norm)


def _imputer(step: Any) -> _Operations:
    if isinstance(step.missing_values, str) or any(isinstance(s, str) for s in step.statistics_):
        raise UnknownStepError("the pipeline's step SimpleImputer fills in text, and not numbers")
    # In a table of numbers, None and pandas.NA are NaN.
    missing = step.missing_values if isinstance(step.missing_values, numbers.Real) else np.nan
    fills = _floats(step.statistics_)
    flagged = step.indicator_.features_ if step.add_indicator else []
    yield Impute(float(missing), np.nan_to_num(fills), np.array(flagged, np.intp))
    # A column that had no value at all in training is dropped.
    kept = np.append(~np.isnan(fills), np.ones(len(flagged), bool))
    if not kept.all():
        yield Select(np.flatnonzero(kept), len(kept))


def _pca(step: Any) -> _Operations:
    yield Shift(-_floats(step.mean_))
    yield Project(_floats(step.components_))
    if step.whiten:
        deviations = np.sqrt(step.explained_variance_)
        yield Scale(1 / _floats(np.maximum(deviations, np.finfo(deviations.dtype).eps)))


def _truncated_svd(step: Any) -> _Operations:
    yield Project(_floats(step.components_))


def _selector(step: Any) -> _Operations:
    kept = step.get_support()
    yield Select(np.flatnonzero(kept), len(kept))


def _column_selector(step: Any) -> _Operations:
    yield Select(np.array(step.columns, np.intp), step.n_features_in_)


def _column_transformer(step: Any) -> _Operations:
    kept = [np.empty(0, np.intp)]
    for name, inner, columns in step.transformers_:
        if isinstance(inner, str) and inner == "drop":
            continue
        positions = _positions(step, columns)
        if len(positions) and (not is_passthrough(inner) or step.transformer_weights):
            raise UnknownStepError(
                "svmrs can carry a ColumnTransformer that only selects columns, but this one "
                f"changes those of {name!r} ({type(inner).__name__}). {_OTHER_WAYS}"
            )
        kept.append(positions)
    yield Select(np.concatenate(kept), step.n_features_in_)


def _positions(step: Any, columns: Any) -> NDArray[np.intp]:
    """The numbers of the columns that a ColumnTransformer was given by number, mask or name."""
    everything = np.arange(step.n_features_in_)
    named = {name: place for place, name in enumerate(getattr(step, "feature_names_in_", ()))}
    if isinstance(columns, slice):
        # A slice of names includes its end.
        stop = named[columns.stop] + 1 if columns.stop in named else columns.stop
        return everything[named.get(columns.start, columns.start) : stop : columns.step]
    return everything[[named.get(column, column) for column in np.atleast_1d(columns).tolist()]]


_READERS: dict[type, Callable[[Any], _Operations]] = {
    preprocessing.StandardScaler: _standard_scaler,
    preprocessing.MinMaxScaler: _min_max_scaler,
    preprocessing.MaxAbsScaler: _max_abs_scaler,
    preprocessing.RobustScaler: _robust_scaler,
    preprocessing.Normalizer: _normalizer,
    SimpleImputer: _imputer,
    decomposition.PCA: _pca,
    decomposition.TruncatedSVD: _truncated_svd,
    ColumnTransformer: _column_transformer,
    ColumnSelector: _column_selector,
}

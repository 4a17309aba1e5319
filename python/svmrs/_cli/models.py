"""Models of either file format as estimators, and the data files that go with them."""

import warnings
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from .._bridge.records import Data, Floats
from .._explain.fitted import Fitted
from .._io.files import is_saved_model, read_data
from .._io.libsvm import load_libsvm_model, read_libsvm
from .._io.persistence import load
from .._pipeline.operations import width_before
from .._pipeline.steps import operations_of
from .ranges import Ranges


def read_estimator(
    path: str, range_path: str | None, *, zero_based: bool, least_features: int = 0
) -> Any:
    """The model, after the scaling in a range file if there is one.

    A LIBSVM model file does not say how many features there are, so it gets at least these.
    """
    if is_saved_model(path):
        return load(path)
    ranges = Ranges.read(range_path) if range_path else None
    if ranges:
        least_features = max(least_features, int(ranges.indices.max(initial=0)) + zero_based)
    model = load_libsvm_model(path, zero_based=zero_based)
    if model.n_features_in_ < least_features:
        model = load_libsvm_model(path, n_features=least_features, zero_based=zero_based)
    if not ranges:
        return model
    try:
        return make_pipeline(_scaler(ranges, model, zero_based=zero_based), model)
    except ValueError as error:
        raise ValueError(f"{range_path}: {error}") from error


def _scaler(ranges: Ranges, model: Any, *, zero_based: bool) -> Any:
    """A fitted StandardScaler that does to the model's input what `svmrs scale -r` does."""
    if ranges.target:
        raise ValueError("it scales the targets too, which -r cannot undo; scale without -y")
    if model.kernel == "precomputed":
        raise ValueError("the model has a precomputed kernel, which has no features to scale")
    first = int(not zero_based)
    columns = ranges.indices - first
    if (columns < 0).any():
        raise ValueError("it has an index 0; pass -z")
    unknown = np.setdiff1d(model.support_vectors_.nonzero()[1], columns)
    if len(unknown):
        raise ValueError(
            f"it has no range for the feature {unknown[0] + first}, which the model uses, so "
            "these are not the ranges of the model's training data"
        )
    lower, upper = ranges.limits
    # A feature with no range is dropped, which for a kernel is the same as making it zero.
    means, scales = np.zeros(model.n_features_in_), np.full(model.n_features_in_, np.inf)
    scales[columns] = (ranges.highs - ranges.lows) / (upper - lower)
    means[columns] = ranges.lows - lower * scales[columns]
    # Without a shift, sparse data stays sparse.
    scaler = StandardScaler(with_mean=bool(means.any()))
    vars(scaler).update(mean_=means, scale_=scales, n_features_in_=len(means))
    return scaler


def input_width(model: Any) -> int:
    fitted = Fitted(model)
    return width_before(operations_of(fitted.steps), fitted.svm.n_features_in_)


def read_with_data(
    model_path: str, data_path: str, range_path: str | None = None, *, zero_based: bool
) -> tuple[Any, Data, Floats]:
    """The estimator, and a data file's X and y in a form that it takes."""
    # A data file cannot name its columns, so the user could do nothing about this warning.
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    data = read_data(data_path)
    if data.line_with_zero and not zero_based:
        raise ValueError(f"{data_path}: line {data.line_with_zero} has an index 0; pass -z")
    used = data.largest_index + zero_based
    model = read_estimator(model_path, range_path, zero_based=zero_based, least_features=used)
    X, y = read_libsvm(data_path, n_features=input_width(model), zero_based=zero_based)
    return model, X if get_tags(model).input_tags.sparse else X.toarray(), y

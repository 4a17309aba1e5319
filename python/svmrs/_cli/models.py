"""Models of either file format as estimators, and the data files that go with them."""

from typing import Any

from sklearn.utils import get_tags

from .._bridge.records import Data, Floats
from .._explain.fitted import Fitted
from .._io.files import is_saved_model, read_data
from .._io.libsvm import load_libsvm_model, read_libsvm
from .._io.persistence import load
from .._pipeline.operations import width_before
from .._pipeline.steps import operations_of


def read_estimator(path: str, *, zero_based: bool, least_features: int = 0) -> Any:
    """A LIBSVM model file does not say how many features there are, so it gets at least these."""
    if is_saved_model(path):
        return load(path)
    model = load_libsvm_model(path, zero_based=zero_based)
    if model.n_features_in_ >= least_features:
        return model
    return load_libsvm_model(path, n_features=least_features, zero_based=zero_based)


def input_width(model: Any) -> int:
    fitted = Fitted(model)
    return width_before(operations_of(fitted.steps), fitted.svm.n_features_in_)


def read_with_data(
    model_path: str, data_path: str, *, zero_based: bool
) -> tuple[Any, Data, Floats]:
    """The estimator, and a data file's X and y in a form that it takes."""
    data = read_data(data_path)
    if data.line_with_zero and not zero_based:
        raise ValueError(f"{data_path}: line {data.line_with_zero} has an index 0; pass -z")
    used = data.largest_index + zero_based
    model = read_estimator(model_path, zero_based=zero_based, least_features=used)
    X, y = read_libsvm(data_path, n_features=input_width(model), zero_based=zero_based)
    return model, X if get_tags(model).input_tags.sparse else X.toarray(), y

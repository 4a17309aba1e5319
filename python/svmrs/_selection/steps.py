"""The steps of a Pipeline before its SVM, which are fitted anew on each fold."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn import decomposition, feature_selection, impute, preprocessing
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from .._bridge.records import Data
from .._explain.fitted import is_sparse, numeric
from .batch import Rows

# Subclasses may behave otherwise, so only these exact types count.
_BY_COLUMN = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
_WITHOUT_Y = (
    *_BY_COLUMN,
    decomposition.PCA,
    decomposition.TruncatedSVD,
    feature_selection.VarianceThreshold,
    impute.SimpleImputer,
    preprocessing.Normalizer,
    preprocessing.OneHotEncoder,
    preprocessing.PolynomialFeatures,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
)


class Steps:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        kinds = {type(step) for _, step in pipeline.steps if step not in (None, "passthrough")}
        self.ignore_y = kinds.issubset(_WITHOUT_Y)
        """Whether they are known not to use y, so that permutations can share their fit."""
        self.work_by_column = kinds.issubset(_BY_COLUMN)
        """Whether choosing columns gives the same before them as after them."""
        first = pipeline.steps[0][1]
        self.standardize = (
            len(pipeline) == 1
            and type(first) is preprocessing.StandardScaler
            and all(value is True for value in first.get_params().values())
        )
        """Whether they are one default StandardScaler, which `standardized` can stand in for."""

    def fit_transform(self, X: Data, y: Data) -> tuple[Pipeline, Data]:
        fitted = clone(self.pipeline)
        return fitted, fitted.fit_transform(X, y)


def standardized(X: NDArray[Any], training: Rows) -> NDArray[Any] | None:
    """All of X, as a StandardScaler that is fitted on the `training` rows would transform it.

    The scaler's checks and copies take ten times as long as a small fit. It is None if a column
    varies so little that rounding matters, since the scaler has its own rule for that.
    """
    with np.errstate(all="ignore"):
        seen = X[training].astype(np.float64, copy=False)
        mean = seen.mean(axis=0)
        seen -= mean
        spread = np.sqrt(np.einsum("ij,ij->j", seen, seen) / len(seen))
        spread[spread == 0] = 1.0
        noise = max(np.finfo(X.dtype).eps ** 0.5, 2 * len(seen) * np.finfo(float).eps)
        if not (spread > noise * np.abs(mean)).all() or np.isinf(spread).any():
            return None
        table: NDArray[Any] = X - mean.astype(X.dtype)
        table /= spread.astype(X.dtype)
    return table


def in_place_of(rows: Rows, parts: list[Data], count: int) -> Data:
    """A table of `count` rows with the stacked `parts` at these `rows`, and filler elsewhere."""
    parts = [numeric(part) for part in parts]
    stacked: Any = sp.vstack(parts, format="csr") if is_sparse(parts[0]) else np.vstack(parts)
    places = np.zeros(count, np.intp)
    places[rows] = np.arange(len(rows))
    return stacked[places]

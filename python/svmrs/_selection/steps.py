"""The steps of a Pipeline before its SVM, which are fitted anew on each fold."""

from typing import Any

import numpy as np
import scipy.sparse as sp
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

    def fit_transform(self, X: Data, y: Data) -> tuple[Pipeline, Data]:
        fitted = clone(self.pipeline)
        return fitted, fitted.fit_transform(X, y)


def in_place_of(rows: Rows, parts: list[Data], count: int) -> Data:
    """A table of `count` rows with the stacked `parts` at these `rows`, and filler elsewhere."""
    parts = [numeric(part) for part in parts]
    stacked: Any = sp.vstack(parts, format="csr") if is_sparse(parts[0]) else np.vstack(parts)
    places = np.zeros(count, np.intp)
    places[rows] = np.arange(len(rows))
    return stacked[places]

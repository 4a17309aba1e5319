"""The step that stands for a saved selector which held an estimator or other steps."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._bridge.records import Data


class ColumnSelector(TransformerMixin, BaseEstimator):
    """Keeps the listed columns, in that order. A fit does not choose them again.

    `svmrs.load` puts it in place of RFE, SelectFromModel, ColumnTransformer and the like.

    Parameters
    ----------
    columns : list of int
        The numbers of the columns.
    names : list of str or None, default=None
        The names that they get. None keeps their own.
    """

    __module__ = "svmrs"  # Pickles name it, so it must not follow this file.

    def __init__(self, columns: list[int], names: list[str] | None = None) -> None:
        self.columns = columns
        self.names = names

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Data, y: Data = None) -> Self:
        """Record the number and names of the columns of X."""
        validate_data(self, X, skip_check_array=True)
        return self

    def transform(self, X: Data) -> Data:
        """Return the columns. The others need not be numbers."""
        check_is_fitted(self)
        validate_data(self, X, reset=False, skip_check_array=True)
        if hasattr(X, "tocsr"):
            return X.tocsr()[:, self.columns]
        kept = X.iloc[:, self.columns] if hasattr(X, "iloc") else np.asarray(X)[:, self.columns]
        return np.asarray(kept)

    def get_feature_names_out(self, input_features: Data = None) -> NDArray[Any]:
        """Return the names of the columns that are kept."""
        if self.names is not None:
            return np.array(self.names, object)
        names = (
            getattr(self, "feature_names_in_", None) if input_features is None else input_features
        )
        return np.array([f"x{k}" if names is None else names[k] for k in self.columns], object)

"""Data and pipelines that the tests of saving, importing and exporting share."""

import warnings

import numpy as np
import pandas as pd
import svmrs
from sklearn import feature_selection as selection
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline


def blobs(rows=160, classes=4):
    """Training rows of six features, their classes, and other rows."""
    random = np.random.default_rng(0)
    y = np.arange(2 * rows) % classes
    X = random.normal(size=(classes, 6))[y] + random.normal(size=(2 * rows, 6))
    return X[:rows], y[:rows], X[rows:]


PIPELINES = {
    "standard": [preprocessing.StandardScaler()],
    "uncentred": [preprocessing.StandardScaler(with_mean=False), "passthrough"],
    "min-max": [preprocessing.MinMaxScaler((-1, 2), clip=True)],
    "max-abs": [preprocessing.MaxAbsScaler()],
    "robust": [preprocessing.RobustScaler(unit_variance=True)],
    "l1": [preprocessing.Normalizer("l1")],
    "l2": [preprocessing.Normalizer()],
    "max": [preprocessing.Normalizer("max")],
    "impute": [SimpleImputer(), preprocessing.StandardScaler()],
    "impute and flag": [SimpleImputer(strategy="median", add_indicator=True)],
    "impute a number": [SimpleImputer(missing_values=-1, strategy="constant", fill_value=2.0)],
    "pca": [PCA(4)],
    "whitened": [make_pipeline(preprocessing.StandardScaler(), PCA(3, whiten=True))],
    "svd": [TruncatedSVD(3, random_state=0)],
    "best": [preprocessing.StandardScaler(), selection.SelectKBest(k=3)],
    "variance": [selection.VarianceThreshold(5.0)],
    "rfe": [selection.RFE(svmrs.LinearSVC(), n_features_to_select=3)],
    "from a model": [selection.SelectFromModel(svmrs.LinearSVC())],
    "columns": [
        ColumnTransformer(
            [("a", "passthrough", [4, -1]), ("b", "drop", slice(1, 3))], remainder="passthrough"
        )
    ],
    "named columns": [
        ColumnTransformer(
            [("a", "passthrough", ["e", "a"]), ("b", "passthrough", slice("a", "c"))]
        ),
        preprocessing.StandardScaler().set_output(transform="pandas"),
    ],
}


def fitted_pipeline(name, last=None):
    """A fitted pipeline, and rows to try it on."""
    X, y, T = blobs()
    X, T = X * np.arange(1, 7) + 3, 1.5 * T * np.arange(1, 7) + 3
    T[0] = 0
    if "impute" in name:
        missing = -1 if "number" in name else np.nan
        X[::5, 1], X[::7, 4], T[::3, 1], T[::4, 0] = missing, missing, missing, missing
    if "flag" in name:
        X[:, 2] = np.nan
    if "named" in name:
        X, T = (pd.DataFrame(rows, columns=list("abcdef")) for rows in (X, T))
    model = clone(make_pipeline(*PIPELINES[name], svmrs.SVC() if last is None else last))
    # The imputer warns, at every use, of the column that it drops. pytest resets the filter.
    warnings.filterwarnings("ignore", "Skipping features without any observed values")
    return model.fit(X, y), T

"""The benchmark workloads: how each data set is prepared, and the model fitted to it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler

TEST_ROWS = 10_000


@dataclass(frozen=True)
class Workload:
    """`source` names a file in the data folder, or is a function that returns X and y."""

    source: object
    estimator: str
    params: dict = field(default_factory=dict)
    scaling: str | None = "std"
    rows: int | None = None
    positive_class: int | None = None
    split: bool = True
    """Whether rows are held out for testing even if the data has no official split."""
    form: Callable | None = None
    """What turns an array into the X that each library is given."""

    def load(self, folder):
        """Return X_train, y_train, X_test, y_test."""
        X, y, official = self._read(folder)
        n_train = official or int(0.8 * len(y))
        if self.positive_class is not None:
            y = (y == self.positive_class).astype(int)
        available = n_train if self.split else official or len(y)
        train = slice(min(available, self.rows or available))
        test = slice(n_train, n_train + TEST_ROWS)
        X_train, X_test = X[train].astype(float), X[test].astype(float)
        if self.scaling == "pixels":
            X_train, X_test = X_train / 255, X_test / 255
        elif self.scaling:
            scaler = {"std": StandardScaler, "tfidf": TfidfTransformer}[self.scaling]()
            X_train, X_test = scaler.fit_transform(X_train), scaler.transform(X_test)
        if self.estimator.endswith("SVR"):
            y = (y - y[train].mean(dtype=float)) / y[train].std(dtype=float)
        return X_train, y[train], X_test, y[test]

    def _read(self, folder):
        if callable(self.source):
            X, y = self.source()
            return X, y, None
        with np.load(f"{folder}/{self.source}.npz") as file:
            y = file["y"]
            if "X" in file:
                X = file["X"]
            else:
                parts = file["data"], file["indices"].astype(np.int32), file["indptr"]
                X = sp.csr_matrix(parts, shape=tuple(file["shape"]))
            return X, y, int(file["n_train"]) if "n_train" in file else None


def clusters(rows, features, classes=2, **options):
    options = {"n_informative": min(features, 10), "n_redundant": 0, "class_sep": 1.5} | options
    return partial(
        datasets.make_classification, rows, features, n_classes=classes, random_state=0, **options
    )


def repeated(rows=25_000, distinct=5000):
    X, y = clusters(distinct, 14)()
    picks = np.random.default_rng(0).integers(distinct, size=rows)
    return X[picks], y[picks]


def documents(rows=6000, words=100_000, length=120):
    """Counts of words by Zipf's law, with a class that depends on the commoner ones."""
    rng = np.random.default_rng(0)
    columns = (words ** rng.uniform(size=rows * length)).astype(np.int32) - 1
    entries = np.ones(len(columns)), (np.arange(rows, dtype=np.int32).repeat(length), columns)
    X = sp.csr_matrix(entries, shape=(rows, words))
    scores = X[:, :300] @ rng.normal(size=300)
    return X, (scores > np.median(scores)).astype(int)


DENSE_SVC = {
    "spambase": Workload("spambase", "SVC", {"C": 10}),
    "magic": Workload("magic", "SVC", {"C": 10}),
    "magic-C1000": Workload("magic", "SVC", {"C": 1000}),
    "magic-poly": Workload("magic", "SVC", {"kernel": "poly", "coef0": 1}),
    "magic-linear": Workload("magic", "SVC", {"kernel": "linear"}),
    "ijcnn1": Workload("ijcnn1", "SVC", {"C": 32, "gamma": 2}, scaling=None),
    "covtype": Workload("covtype_116k", "SVC", {"C": 10, "gamma": 1}, positive_class=2),
    "letter": Workload("letter", "SVC", {"C": 10}),
    "shuttle": Workload("shuttle", "SVC", {"C": 100}),
    "fashion": Workload("fashion_mnist_50k", "SVC", {"C": 10}, "pixels", 20_000),
    "fashion-shirt": Workload("fashion_mnist_50k", "SVC", {"C": 10}, "pixels", 20_000, 6),
}

FAMILY = {
    "a9a": Workload("a9a", "SVC", {"gamma": 0.05}, scaling=None),
    "imdb": Workload("imdb", "SVC", {"gamma": 1}, "tfidf", 10_000),
    "magic-nu": Workload("magic", "NuSVC", {"nu": 0.35}),
    "housing-svr": Workload("california_housing", "SVR", {"C": 10}),
    "abalone-nusvr": Workload("abalone", "NuSVR", {"C": 10}),
    "http-oneclass": Workload("kdd_http", "OneClassSVM", {"nu": 0.05}, rows=100_000),
}

PEERS_OBJECTIVE = {"intercept_scaling": 1}
LINEAR = {
    "lin-imdb": Workload("imdb", "LinearSVC", PEERS_OBJECTIVE, "tfidf"),
    "lin-a9a-hinge": Workload("a9a", "LinearSVC", PEERS_OBJECTIVE | {"loss": "hinge"}, None),
    "lin-covtype": Workload("covtype_116k", "LinearSVC", PEERS_OBJECTIVE),
    "lin-fashion": Workload(
        "fashion_mnist_50k", "LinearSVC", PEERS_OBJECTIVE | {"C": 0.1}, "pixels", 20_000
    ),
    "lin-housing": Workload("california_housing", "LinearSVR", PEERS_OBJECTIVE),
}


def wide(source, estimator, scaling="std", **params):
    """Every training row, in float32."""
    params |= PEERS_OBJECTIVE if estimator == "LinearSVC" else {}
    return Workload(source, estimator, params, scaling, split=False, form=np.float32)


WIDE = {
    "arcene": wide("arcene", "SVC"),
    "arcene-linear": wide("arcene", "SVC", kernel="linear"),
    "arcene-lin": wide("arcene", "LinearSVC"),
    "tox-linear": wide("tox171", "SVC", kernel="linear"),
    "tox-lin": wide("tox171", "LinearSVC"),
    "prostate-l1": wide("prostate", "LinearSVC", penalty="l1"),
    "banking": wide("banking77_minilm", "SVC", None, C=10),
    "banking-linear": wide("banking77_minilm", "SVC", None, kernel="linear"),
    "banking-lin": wide("banking77_minilm", "LinearSVC", None),
    "chembl-svr": wide("chembl_d3", "SVR", None, C=10),
}

GENERATED = {
    "digits": Workload(partial(datasets.load_digits, return_X_y=True), "SVC", {"C": 10}, None),
    "clusters": Workload(clusters(20_000, 16, n_clusters_per_class=4), "SVC"),
    "clusters-wide": Workload(clusters(6_000, 300), "SVC"),
    "clusters-30-classes": Workload(clusters(12_000, 20, 30), "SVC", {"C": 10}),
    "friedman": Workload(partial(datasets.make_friedman1, 10_000, noise=1, random_state=0), "SVR"),
}

MOONS = partial(datasets.make_moons, 125, noise=0.3, random_state=0)
PLANE = partial(datasets.make_regression, 5000, 30, noise=30, random_state=0)
UNTUNED = {
    "100 x 2": Workload(MOONS, "SVC"),
    "400 x 40": Workload(clusters(500, 40), "SVC"),
    "800 x 5,000": Workload(clusters(1000, 5000, n_redundant=500), "SVC"),
    "4,800 x 100,000 sparse": Workload(documents, "SVC", scaling="tfidf"),
    "100 classes": Workload(clusters(7500, 24, 100), "SVC"),
    "C=0.01": Workload(clusters(20_000, 12), "SVC", {"C": 0.01}),
    "C=10,000": Workload(clusters(5000, 6, flip_y=0.1), "SVC", {"C": 10_000}),
    "narrow kernel": Workload(clusters(10_000, 10), "SVC", {"gamma": 3}),
    "wide kernel": Workload(clusters(15_000, 25), "SVC", {"gamma": 1e-3, "C": 100}),
    "float32": Workload(clusters(12_000, 40), "SVC", form=np.float32),
    "Fortran order": Workload(clusters(10_000, 64), "NuSVC", form=np.asfortranarray),
    "DataFrame": Workload(clusters(15_000, 20, 4), "SVC", form=pd.DataFrame),
    "repeated rows": Workload(repeated, "SVC"),
    "1 in 100 positive": Workload(clusters(40_000, 18, weights=[0.995]), "SVC"),
    "regression": Workload(PLANE, "SVR"),
    "mammography": Workload("mammography", "SVC", {"class_weight": "balanced"}, None),
    "reuters": Workload("reuters", "SVC", scaling=None),
}

SUITES = {
    "dense SVC": DENSE_SVC,
    "family": FAMILY,
    "linear": LINEAR,
    "wide": WIDE,
    "generated": GENERATED,
    "untuned": UNTUNED,
}

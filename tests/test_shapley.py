"""Shapley values equal their definition, enumerated over every coalition."""

import itertools
import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, decide
from sklearn import svm
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, Normalizer, OneHotEncoder, StandardScaler
from svmrs import (
    SVC,
    SVCCV,
    SVR,
    SVRCV,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    kernels,
    shapley_values,
)
from svmrs._explain import shapley as _shapley


def enumerated(model, X, background):
    def worth(row, coalition):
        mixed = background.copy()
        for j in np.flatnonzero(coalition):
            if hasattr(X, "iloc"):
                mixed[X.columns[j]] = X.iloc[row, j]
            else:
                mixed[:, j] = X[row, j]
        return decide(model, mixed).mean(axis=0)

    d, values = X.shape[1], []
    for row in range(len(X)):
        table = {c: worth(row, c) for c in itertools.product((0, 1), repeat=d)}
        values.append(
            [
                sum(
                    (table[(*c[:j], 1, *c[j + 1 :])] - table[c]) / (d * math.comb(d - 1, sum(c)))
                    for c in table
                    if not c[j]
                )
                for j in range(d)
            ]
        )
    return np.array(values)


def assert_exact(model, X, background):
    expected = enumerated(model, X, background)
    assert np.abs(expected).max() > 1e-3
    assert_allclose(shapley_values(model, X, background), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("d", range(1, 9))
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_each_width_matches_enumeration(d, kernel):
    X, y = blobs(d=d)
    assert_exact(SVC(kernel=kernel).fit(X, y), X[:3], X[10:17])


@pytest.mark.parametrize("kernel", ["rbf", kernels.RBF(sigma=0.8), kernels.Linear(2.0)], ids=str)
@pytest.mark.parametrize(
    "model",
    [
        SVC(decision_function_shape="ovo"),
        SVC(multi_class="ovr"),
        NuSVC(nu=0.8, decision_function_shape="ovo"),
        SVR(),
        NuSVR(),
        OneClassSVM(),
    ],
    ids=str,
)
def test_each_estimator_matches_enumeration(model, kernel):
    X, y = blobs(80, d=4, k=4)
    model = clone(model).set_params(kernel=kernel).fit(X, y, 1 + np.arange(80) % 3)
    assert_exact(model, X[:2], X[10:15])


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(
    "model", [LinearSVC(), LinearSVC(multi_class="crammer_singer"), LinearSVR()], ids=str
)
def test_linear_estimators_match_enumeration(model, k):
    X, y = blobs(k=k)
    assert_exact(make_pipeline(StandardScaler(), clone(model)).fit(X, y), X[:2], X[10:15])


@pytest.mark.parametrize("gamma", [1e-3, 30, 1e4])
def test_extreme_widths_stay_exact(gamma):
    X, y = blobs(d=6)
    assert_exact(SVC(gamma=gamma).fit(X, y), X[:2], X[1:6])


@pytest.mark.parametrize("gamma", ["scale", 0.05, 1.0])
def test_few_nodes_give_what_the_full_rule_does(gamma, monkeypatch):
    X, y = blobs(d=120, sep=0.2)
    model = SVC(gamma=gamma).fit(X, y)
    values = shapley_values(model, X[:2], X[2:6])
    assert_allclose(values.sum(axis=1), decide(model, X[:2]) - decide(model, X[2:6]).mean())
    monkeypatch.setattr(_shapley, "_nodes_needed", lambda players, change: players // 2)
    assert_allclose(values, shapley_values(model, X[:2], X[2:6]), rtol=0, atol=1e-14)


def test_tiles_bound_the_memory_and_add_up():
    X, y = blobs(1500, d=40, sep=0.05)
    model = SVC().fit(X, y)
    tracemalloc.start()
    values = shapley_values(model, X[:3], X[3:103])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6 < len(model.support_) * 100 * 40 * 8 / 4
    assert_allclose(values.sum(axis=1), decide(model, X[:3]) - decide(model, X[3:103]).mean())


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("density", [0.03, 0.5])
@pytest.mark.parametrize("scaled", [False, True])
def test_sparse_input_gives_the_dense_values(kernel, density, scaled):
    X, y = blobs(d=70, k=3)
    X *= np.random.default_rng(1).random(X.shape) < density
    X[[0, 4]] = 0
    model = make_pipeline(MaxAbsScaler(), SVC(kernel=kernel)) if scaled else SVC(kernel=kernel)
    expected = shapley_values(clone(model).fit(X, y), X[:3], X[3:8])
    S = sp.csr_matrix(X)
    model.fit(S, y)
    assert_allclose(shapley_values(model, S[:3], S[3:8].tocsc()), expected, atol=1e-3)
    assert_allclose(
        shapley_values(model, S[:3], S[3:8]), shapley_values(model, X[:3], X[3:8]), atol=1e-13
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_background_weight_is_so_many_copies(kernel):
    X, y = blobs()
    model = SVC(kernel=kernel).fit(X, y)
    weighted = shapley_values(model, X[:4], X[4:7], background_weight=[3, 0, 1])
    assert_allclose(weighted, shapley_values(model, X[:4], X[[4, 4, 4, 6]]))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_a_pipeline_attributes_to_its_input_columns(kernel, sparse_threshold):
    numbers, y = blobs()
    numbers[1::7, 0] = np.nan
    X = pd.DataFrame(numbers * [1, 100, 1], columns=["a", "b", "dropped"])
    X.insert(1, "kind", [f"k{row % 5 + 5 * label}" for row, label in enumerate(y)])
    columns = make_column_transformer(
        (OneHotEncoder(), ["kind"]),
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["b", "a"]),
        sparse_threshold=sparse_threshold,
    )
    model = make_pipeline(columns, "passthrough", SVC(kernel=kernel)).fit(X, y)
    assert_exact(model, X[:2], X[5:10])
    assert_exact(model, X[:1], X[3:4])


def test_a_search_is_its_best_estimator():
    X, y = blobs()
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [0.1, 1]}, cv=2)
    for model in (search, make_pipeline(StandardScaler(), SVCCV()), SVRCV(Cs=[1, 3])):
        assert_exact(model.fit(X, y), X[:2], X[2:6])


def test_set_params_after_the_fit_changes_nothing():
    X, y = blobs(k=3)
    model = SVC(kernel=kernels.RBF(gamma=0.3)).fit(X, y)
    before = shapley_values(model, X[:2], X[2:6])
    model.set_params(kernel__gamma=9).set_params(kernel="poly", multi_class="ovr")
    assert_array_equal(shapley_values(model, X[:2], X[2:6]), before)


def test_a_model_with_no_support_vectors_attributes_nothing():
    X, y = blobs()
    assert_array_equal(shapley_values(SVR(epsilon=9).fit(X, y), X[:2], X), np.zeros((2, 3)))


@pytest.mark.parametrize("kernel", ["poly", "laplace", "precomputed", lambda A, B: A @ B.T])
def test_other_kernels_point_to_permutation_importance(kernel):
    X, y = blobs()
    X = X @ X.T if kernel == "precomputed" else X
    with pytest.raises(ValueError, match="permutation_importance"):
        shapley_values(SVC(kernel=kernel).fit(X, y), X, X)


@pytest.mark.parametrize("step", [PCA(), Normalizer()], ids=str)
def test_a_pipeline_that_mixes_columns_is_refused(step):
    X, y = blobs()
    with pytest.raises(ValueError, match=r"mixes its input columns.*model\[-1\]"):
        shapley_values(make_pipeline(step, SVC()).fit(X, y), X[:1], X[1:2])


def test_bad_input_names_its_cause():
    X, y = blobs()
    model, frame = SVC().fit(X, y), pd.DataFrame(X, columns=list("abc"))
    for arguments, error, message in [
        ((SVC(), X, X), NotFittedError, "not fitted"),
        ((svm.SVC().fit(X, y), X, X), TypeError, "svmrs estimator.*sklearn"),
        ((model, X[:, :2], X), ValueError, "2 features"),
        ((model, X, X[:0]), ValueError, "background.*0 sample"),
        ((model, X, X * np.nan), ValueError, "background.*NaN"),
        ((SVC().fit(frame, y), frame, frame[list("cba")]), ValueError, "background.*names"),
    ]:
        with pytest.raises(error, match=message):
            shapley_values(*arguments)
    for weights in ([1], [0, 0], [2, -1], [1, np.nan]):
        with pytest.raises(ValueError, match="background_weight must be 2"):
            shapley_values(model, X, X[:2], background_weight=weights)
    texts = ["one word", "two words"]
    with pytest.raises(ValueError, match="no columns"):
        shapley_values(make_pipeline(TfidfVectorizer(), SVC()).fit(texts, [0, 1]), texts, texts)

"""Weight k is k copies, and weight 0 is absence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, decide, kkt_violation
from sklearn import svm
from sklearn.base import clone
from svmrs import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM, QuantileSVR


@pytest.mark.parametrize("n", [60, 900])
@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        SVC(class_weight="balanced"),
        NuSVC(),
        SVR(),
        NuSVR(),
        OneClassSVM(),
        SVDD(kernel="linear"),
        QuantileSVR(quantile=0.8),
    ],
    ids=str,
)
def test_a_weight_is_so_many_copies(model, n):
    X, y = blobs(n, k=3)
    weights = np.random.default_rng(1).choice([0, 1, 1, 5], n)
    rows = np.repeat(np.arange(n), weights)
    weighted, repeated = clone(model).fit(X, y, weights), clone(model).fit(X[rows], y[rows])
    assert_allclose(decide(weighted, X), decide(repeated, X), atol=1e-9)
    assert kkt_violation(repeated, X[rows], y[rows]) <= model.tol


@pytest.mark.parametrize("precomputed", [False, True])
def test_rows_of_weight_zero_keep_the_others_indices(precomputed):
    X, y = blobs()
    model = SVC(kernel="precomputed" if precomputed else "rbf")
    whole, rest = (X @ X.T, X[10:] @ X[10:].T) if precomputed else (X, X[10:])
    weighted = clone(model).fit(whole, y, np.arange(60) >= 10)
    dropped = clone(model).fit(rest, y[10:])
    assert_array_equal(weighted.support_, dropped.support_ + 10)
    assert_allclose(weighted.decision_function(whole[10:]), dropped.decision_function(rest))


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_a_class_of_weight_zero_keeps_its_column(multi_class):
    X, y = blobs(30, 2, 3, sep=8)
    model = SVC(multi_class=multi_class, probability=True).fit(X, y, y != 0)
    assert_array_equal(model.predict(X[y != 0]), y[y != 0])
    assert 0 not in model.predict(X)
    assert model.decision_function(X).shape == (30, 3)
    assert_array_equal(model.predict_proba(X)[:, 0], 0)


def test_class_weights_of_nu_svc_are_sample_weights():
    X, y = blobs()
    by_class = NuSVC(nu=0.4, class_weight={1: 3}).fit(X, y)
    by_sample = NuSVC(nu=0.4).fit(X, y, 1 + 2 * y)
    assert_allclose(by_class.decision_function(X), by_sample.decision_function(X), atol=1e-10)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 4, 2: 0.5}])
def test_class_weights_of_svc_are_scikit_learns(class_weight):
    X, y = blobs(100, k=4)
    y = np.minimum(y, 2)
    ours, theirs = (m(class_weight=class_weight, tol=1e-9).fit(X, y) for m in (SVC, svm.SVC))
    assert_allclose(ours.class_weight_, theirs.class_weight_)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)

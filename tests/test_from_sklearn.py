"""Imported models predict as scikit-learn's do."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import svmrs
from deployed import blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

pytestmark = pytest.mark.filterwarnings("ignore:The `probability` parameter:FutureWarning")
X, Y, T = blobs()
NAMES = np.array(["d", "a", "c", "b"])[Y]
MODELS = [
    (svm.SVC(probability=True), Y == 1),
    (svm.SVC(probability=True, class_weight="balanced"), NAMES),
    (svm.SVC(kernel="linear", coef0=3.0, decision_function_shape="ovo"), NAMES),
    (svm.SVC(kernel="sigmoid", gamma="auto", break_ties=True), Y),
    (svm.NuSVC(kernel="poly", degree=2, coef0=1.0), Y % 3),
    (svm.SVR(C=3), X[:, 0]),
    (svm.NuSVR(), X[:, 0]),
    (svm.OneClassSVM(), None),
    (svm.LinearSVC(), NAMES),
    (svm.LinearSVC(fit_intercept=False), Y == 1),
    (svm.LinearSVR(max_iter=10**5), X[:, 0]),
]


def assert_same(ours, theirs, rows):
    if hasattr(theirs, "decision_function"):
        assert_array_equal(ours.predict(rows), theirs.predict(rows))
        assert_allclose(ours.decision_function(rows), theirs.decision_function(rows), atol=1e-9)
    else:
        assert_allclose(ours.predict(rows), theirs.predict(rows), atol=1e-9)
    assert hasattr(ours, "predict_proba") == hasattr(theirs, "predict_proba")
    if hasattr(theirs, "predict_proba"):
        # scikit-learn stops its coupling at an error of 0.005 / classes in the gradient.
        assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), atol=0.01)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, pd.DataFrame])
@pytest.mark.parametrize(("model", "y"), MODELS, ids=lambda value: type(value).__name__)
def test_every_estimator(model, y, form, tmp_path):
    rows, others = (form(a).add_prefix("x") if form is pd.DataFrame else form(a) for a in (X, T))
    theirs = clone(model).fit(rows, y)
    ours = svmrs.from_sklearn(theirs)
    assert type(ours) is getattr(svmrs, type(theirs).__name__)
    assert np.isnan(ours.objective_)
    svmrs.save(ours, tmp_path / "model")
    for copy in (ours, svmrs.load(tmp_path / "model"), pickle.loads(pickle.dumps(ours))):
        assert_same(copy, theirs, others)
    if hasattr(theirs, "support_"):
        assert_array_equal(ours.support_, theirs.support_)
    assert np.isfinite(ours.fit(rows, y).objective_)


def test_a_precomputed_kernel_and_no_support_vectors():
    theirs = svm.SVC(kernel="precomputed").fit(X @ X.T, Y)
    assert_same(svmrs.from_sklearn(theirs), theirs, T @ X.T)
    theirs = svm.SVR(epsilon=100).fit(X, X[:, 0])
    assert_same(svmrs.from_sklearn(theirs), theirs, T)


@pytest.mark.parametrize(
    "options", [{"kernel": "linear"}, {"gamma": 50}, {"gamma": 50, "break_ties": True}]
)
@pytest.mark.parametrize("classes", [2, 3])
def test_decisions_of_exactly_zero(classes, options):
    theirs = svm.SVC(**options, decision_function_shape="ovr").fit(
        np.eye(classes), np.arange(classes)
    )
    rows = np.outer([0, 1, 64], np.ones(classes))
    pairs = clone(theirs).set_params(decision_function_shape="ovo", break_ties=False)
    assert not pairs.fit(np.eye(classes), np.arange(classes)).decision_function(rows)[2].any()
    assert_array_equal(svmrs.from_sklearn(theirs).predict(rows), theirs.predict(rows))


def test_tied_votes():
    theirs = svm.SVC().fit(X, np.random.default_rng(0).integers(5, size=len(X)))
    assert (theirs.predict(T) != theirs.decision_function(T).argmax(axis=1)).any()
    assert_same(svmrs.from_sklearn(theirs), theirs, T)


def test_pipelines_and_searches():
    inner = make_pipeline(PolynomialFeatures(), GridSearchCV(svm.SVC(), {"C": [1, 5]}, cv=2))
    theirs = GridSearchCV(inner, {}, cv=2).fit(X, Y)
    ours = svmrs.from_sklearn(theirs)
    assert type(ours[-1]) is svmrs.SVC
    assert ours[0] is not theirs.best_estimator_[0]
    assert type(theirs.best_estimator_[-1]) is GridSearchCV
    assert_same(ours, theirs, T)


def test_the_other_tools_point_to_it(tmp_path):
    theirs = make_pipeline(svm.SVC()).fit(X, Y)
    for tool in (lambda m: svmrs.compress(m, X), lambda m: svmrs.save(m, tmp_path / "model")):
        with pytest.raises(TypeError, match="from_sklearn"):
            tool(theirs)


def test_refusals():
    with pytest.raises(TypeError, match="Ridge"):
        svmrs.from_sklearn(Ridge().fit(X, Y))
    with pytest.raises(NotFittedError):
        svmrs.from_sklearn(svm.SVC())
    with pytest.raises(ValueError, match="Python function"):
        svmrs.from_sklearn(svm.SVC(kernel=lambda a, b: a @ b.T).fit(X, Y))
    with pytest.raises(ValueError, match="zero weight"):
        svmrs.from_sklearn(svm.SVC().fit(X, Y, sample_weight=Y != 1))
    with pytest.raises(ValueError, match="from_sklearn"):
        svmrs.diagnose(svmrs.from_sklearn(svm.SVC().fit(X, Y)), X, Y)

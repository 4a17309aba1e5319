"""The estimators are a drop-in for sklearn.svm."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
import svmrs
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, dense
from sklearn import svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import RFE, SequentialFeatureSelector
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks
from svmrs import SVC, SVR, NuSVC, NuSVR, OneClassSVM, kernels

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore::UserWarning")
@parametrize_with_checks(
    [
        *(getattr(svmrs, name)() for name in NAMES if name != "NuSVC"),
        # The checks' weighted classes allow a nu of 0.35 at most.
        NuSVC(nu=0.3),
        SVC(kernel="linear", multi_class="ovr"),
        SVC(kernel="precomputed"),
        svmrs.LinearSVC(),
        svmrs.LinearSVR(),
        svmrs.SVCCV(Cs=[1, 10], gammas=[0.05], cv=2),
        svmrs.LinearSVCCV(Cs=[1], cv=2),
        svmrs.SVRCV(Cs=[1, 10], gammas=[0.05], epsilons=[0.1], cv=2),
        SVR(kernel=kernels.Laplace()),
        SVC(kernel="tanimoto"),
        SVC(kernel="chi2"),
        SVR(kernel=kernels.Intersection()),
        SVC(kernel=0.5 * kernels.RBF() + kernels.Linear() * kernels.Columns(kernels.RBF(), [0])),
        svmrs.SVDD(),
        svmrs.SVDD(kernel="linear"),
        svmrs.QuantileSVR(),
        svmrs.OneClassSVMCV(nus=[0.5]),
        svmrs.SupportVectorClustering(),
    ]
)
def test_estimator_checks(estimator, check):
    is_weight_check = check.func.__name__ == "check_class_weight_classifiers"
    if isinstance(estimator, NuSVC) and is_weight_check:
        # Its class weights of 1e7 to 1 leave no feasible nu above 3e-7.
        with pytest.raises(ValueError, match="largest feasible nu"):
            check(estimator)
    elif is_weight_check and get_tags(estimator).input_tags.positive_only:
        # This check ignores the tag, and passes negative values.
        with pytest.raises(ValueError, match="Negative values"):
            check(estimator)
    else:
        check(estimator)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize(
    ("name", "classes"), [*((name, 2) for name in NAMES), ("SVC", 4), ("NuSVC", 4)]
)
def test_attributes_have_scikit_learns_layout_and_signs(name, classes, kernel, container):
    X, y = blobs(90, 4, classes, sep=1.2)
    y = y + np.sin(X[:, 0]) if name.endswith("SVR") else y
    X = container(X + 3 * (name == "OneClassSVM"))
    ours, theirs = (getattr(m, name)(kernel=kernel, tol=1e-9).fit(X, y) for m in (svmrs, svm))
    assert_array_equal(ours.support_, theirs.support_)
    # Without classes, scikit-learn 1.6 counts the stored values of sparse support vectors.
    counts = theirs.n_support_ if name.endswith("SVC") else [len(theirs.support_)]
    assert_array_equal(ours.n_support_, counts)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert (ours.shape_fit_, ours.fit_status_) == (theirs.shape_fit_, 0)
    assert ours.gamma_ == pytest.approx(1 / (4 * dense(X).var()))
    attributes = ["support_vectors_", "dual_coef_", "intercept_"]
    for attribute in attributes + ["coef_"] * (kernel == "linear"):
        found, expected = getattr(ours, attribute), getattr(theirs, attribute)
        assert type(found) is type(expected)
        assert_allclose(dense(found), dense(expected), rtol=2e-3, atol=2e-3)
    for shape in ("ovr", "ovo"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        method = "predict" if name.endswith("SVR") else "decision_function"
        queries = dense(X) + 0.1
        assert_allclose(getattr(ours, method)(queries), getattr(theirs, method)(queries), atol=2e-3)


@pytest.mark.parametrize("break_ties", [False, True])
def test_tied_votes_go_as_in_scikit_learn(break_ties):
    X, y = blobs(120, 2, 5, sep=0.2)
    queries = np.random.default_rng(1).normal(size=(500, 2))
    ours, theirs = (m.SVC(break_ties=break_ties, tol=1e-9).fit(X, y) for m in (svmrs, svm))
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    tied = ours.classes_[ours.decision_function(queries).argmax(axis=1)] != ours.predict(queries)
    assert tied.any() != break_ties


@pytest.mark.parametrize("labels", [["b", "a", "c"], [True, False], [-1.0, 7.0], [5, -3, 0]])
def test_labels_and_data_frames(labels):
    X, codes = blobs(k=len(labels), sep=9)
    frame, y = pd.DataFrame(X, columns=list("abc")), pd.Series(np.array(labels)[codes])
    model = SVC().fit(frame, y)
    assert model.predict(frame).tolist() == y.tolist()
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "a", "c"]])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("model", [SVC(probability=True), NuSVR(), OneClassSVM()], ids=str)
def test_pickles_and_copies_are_whole(model):
    X, y = blobs(k=3)
    model = clone(model).fit(X, y)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert vars(twin).keys() == vars(model).keys()
        assert_array_equal(twin.predict(X), model.predict(X))
        assert_array_equal(twin.dual_coef_, model.dual_coef_)


@pytest.mark.parametrize(
    "meta",
    [
        make_pipeline(StandardScaler(), NuSVC()),
        GridSearchCV(SVC(kernel=kernels.RBF()), {"kernel__sigma": [0.01, 2], "C": [1, 10]}),
        CalibratedClassifierCV(SVC()),
        BaggingClassifier(SVC(), random_state=0),
        OneVsRestClassifier(SVC()),
        make_pipeline(SequentialFeatureSelector(SVC(), n_features_to_select=2), SVC()),
        RFE(SVC(kernel="linear"), n_features_to_select=2),
    ],
    ids=lambda meta: type(meta).__name__,
)
def test_works_inside_meta_estimators(meta):
    X, y = blobs(90, k=3, sep=4)
    assert meta.fit(X, y).score(X, y) > 0.95


def test_a_precomputed_kernel_is_split_on_both_axes():
    X, y = blobs()
    expected = cross_val_score(SVC(kernel="linear"), X, y)
    assert_array_equal(cross_val_score(SVC(kernel="precomputed"), X @ X.T, y), expected)


def test_metadata_routing_delivers_weights():
    X, y = blobs()
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVC().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        weights = {"sample_weight": np.where(y == 0, 1e-3, 1)}
        fitted = cross_validate(model, X, y, params=weights, return_estimator=True)["estimator"]
    assert all(np.all(fold.predict(X) == 1) for fold in fitted)

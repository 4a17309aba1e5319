"""Calibrated probabilities."""

import numpy as np
import pytest
import svmrs
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from scipy.special import expit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from svmrs import SVC, NuSVC


@pytest.mark.parametrize("n", [2, 3, 5, 8, 40])
@pytest.mark.parametrize("sep", [0, 3])
def test_probability_never_falls_as_the_decision_rises(n, sep):
    X, y = blobs(n, 1, sep=sep)
    grid = np.linspace(-3, 6, 50)[:, None]
    for seed in range(5):
        model = SVC(probability=True, random_state=seed).fit(X, y)
        order = model.decision_function(grid).argsort()
        assert np.all(np.diff(model.predict_proba(grid)[order, 1]) >= 0)


def test_two_points():
    probabilities = SVC(probability=True).fit([[0], [1]], [0, 1]).predict_proba([[0], [1]])
    assert_allclose(probabilities[:, 1], [1 / 3, 2 / 3])


@pytest.mark.parametrize(
    ("model", "classes"), [(SVC(), 2), (NuSVC(), 2), (SVC(), 4), (SVC(multi_class="ovr"), 3)]
)
def test_probabilities_are_near_the_true_ones_and_change_nothing_else(model, classes):
    X, y = blobs(3000, 2, classes, sep=1.5)
    truth = softmax(-0.5 * ((X[:, None] - 1.5 * np.arange(classes)[:, None]) ** 2).sum(2), axis=1)
    plain = model.fit(X, y).decision_function(X)
    found = model.set_params(probability=True, random_state=0).fit(X, y).predict_proba(X)
    assert_array_equal(model.decision_function(X), plain)
    assert_allclose(found.sum(axis=1), 1)
    theirs = CalibratedClassifierCV(model.set_params(probability=False), ensemble=False).fit(X, y)
    assert np.abs(found - truth).mean() < np.abs(theirs.predict_proba(X) - truth).mean() + 0.005
    assert_allclose(np.exp(model.predict_log_proba(X)), found)


def test_a_model_that_memorises_noise_is_not_confident():
    X, y = blobs(600, 5, sep=0)
    model = SVC(C=1e3, gamma=2, probability=True, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert np.abs(model.predict_proba(X) - 0.5).max() < 0.15


def test_weights_are_copies_in_any_order():
    X, y = blobs(90, k=3)
    weights = np.arange(90) % 4
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(90), weights))
    model = SVC(probability=True, random_state=0)
    expected = model.fit(X, y, weights).predict_proba(X)
    assert_allclose(model.fit(X[rows], y[rows]).predict_proba(X), expected, atol=1e-7)


def test_weights_that_sum_to_one_are_not_one_observation():
    X, y = blobs(90, 3, 3)
    plain = SVC(probability=True, random_state=0).fit(X, y)
    shares = SVC(C=90, probability=True, random_state=0).fit(X, y, np.full(90, 1 / 90))
    assert_allclose(shares.predict_proba(X), plain.predict_proba(X), atol=1e-6)


def test_the_sigmoid_is_in_libsvms_terms():
    X, y = blobs(61)
    model = SVC(probability=True).fit(X, y)
    first = expit(model.probA_ * model.decision_function(X) - model.probB_)
    assert_allclose(model.predict_proba(X)[:, 0], first)


def test_probabilities_need_asking_for():
    assert not hasattr(SVC().fit(*blobs()), "predict_proba")


@pytest.mark.parametrize("classes", [2, 4])
def test_linear_probabilities_are_those_of_platt_scaling(classes, tmp_path):
    X, y = blobs(4000, 3, classes)
    model = svmrs.LinearSVC(probability=True, random_state=0).fit(X[:2000], y[:2000])
    found, plain = model.predict_proba(X[2000:]), svmrs.LinearSVC().fit(X[:2000], y[:2000])
    assert_allclose(found.sum(axis=1), 1)
    assert_allclose(model.coef_, plain.coef_)
    assert not hasattr(plain, "predict_proba")
    peer = CalibratedClassifierCV(svmrs.LinearSVC(), cv=3, ensemble=False).fit(X[:2000], y[:2000])
    assert_allclose(found, peer.predict_proba(X[2000:]), atol=0.03)
    svmrs.save(model, tmp_path / "model")
    assert_allclose(svmrs.load(tmp_path / "model").predict_proba(X[2000:]), found)
    svmrs.to_c(model, tmp_path / "model.h")
    assert "model_probabilities" in (tmp_path / "model.h").read_text()
    with pytest.raises(ValueError, match="no probabilities"):
        model.to_sklearn()


def test_linear_probabilities_of_noise_and_of_tiny_or_absent_classes():
    X, y = blobs(120, 300, sep=0)
    model = svmrs.LinearSVC(probability=True, random_state=0)
    assert np.abs(model.fit(X[:90], y[:90]).predict_proba(X[90:]) - 0.5).mean() < 0.15
    y[0], y[1] = 2, 3
    found = model.fit(X, y, y != 3).predict_proba(X)
    assert_allclose(found.sum(axis=1), 1)
    assert found[:, 3].max() < 1e-100


@pytest.mark.parametrize("kind", [svmrs.SVC, svmrs.LinearSVC])
def test_one_fold_calibrates_a_large_fit(kind):
    X, y = blobs(8000, 2)
    found = kind(probability=True, random_state=0).fit(X[:3200], y[:3200]).predict_proba(X[3200:])
    true = 1 / (1 + np.exp(1 - X[3200:].sum(axis=1)))
    assert log_loss(y[3200:], found) < log_loss(y[3200:], true) + 0.04

"""Each formulation reaches the optimum that an interior-point solver finds, and proves it."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import blobs, kkt_violation, model_gram, optimum
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from svmrs import SVC, SVR, NuSVC, NuSVR, OneClassSVM

KERNELS = [{"kernel": "linear"}, {"kernel": "poly", "coef0": 1}, {"kernel": "rbf"}]
FAMILY = [SVC(C=3), NuSVC(nu=0.6), SVR(C=3), NuSVR(C=3, nu=0.4), OneClassSVM(nu=0.3)]


def problem(model, n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4)) + isinstance(model, OneClassSVM)
    signal = np.sin(2 * X[:, 0]) + X[:, 1] + 0.4 * rng.normal(size=n)
    return X, (signal > 0).astype(int) if isinstance(model, SVC | NuSVC) else signal


def assert_optimal(model, X, y, weights=None):
    K = model_gram(model, X, X)
    coefficients, intercept, objective = optimum(model, K, y, weights)
    assert model.objective_ == pytest.approx(objective, rel=1e-6)
    assert 0 <= model.duality_gap_ <= 1e-6 * abs(objective)
    decide = getattr(model, "decision_function", model.predict)
    expected = K @ coefficients + intercept
    # With no free support vector, the intercept may lie anywhere in an interval.
    difference = decide(X) - expected
    assert np.ptp(difference) <= 1e-4 * max(1, np.abs(expected).max())
    return coefficients, np.median(difference)


@pytest.mark.parametrize("n", [80, 330])
@pytest.mark.parametrize("C", [1e-3, 0.1, 10, 1e4])
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_svc_matches_the_reference(kernel, C, n):
    X, y = problem(SVC(), n, seed=n)
    # At the largest C, the worst that float64 can do to a cubic kernel is 9e-8.
    model = SVC(C=C, tol=1e-7 if C == 1e4 and "coef0" in kernel else 1e-8, **kernel).fit(X, y)
    assert_optimal(model, X, y)
    assert kkt_violation(model, X, y) <= 1e-7


@pytest.mark.parametrize("n", [70, 280])
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize("template", FAMILY, ids=str)
def test_each_formulation_matches_the_reference_with_weights(template, kernel, n):
    X, y = problem(template, n, seed=1)
    weights = np.random.default_rng(2).uniform(0.5, 2, n)
    model = type(template)(**template.get_params() | kernel | {"tol": 1e-9}).fit(X, y, weights)
    coefficients, offset = assert_optimal(model, X, y, weights)
    assert abs(offset) < 1e-4 * max(1, abs(model.intercept_[0]))
    if kernel["kernel"] == "rbf":
        found = np.zeros(n)
        found[model.support_] = model.dual_coef_[0]
        assert_allclose(found, coefficients, atol=2e-3 * np.abs(coefficients).max())


def test_a_hard_margin_matches_the_reference():
    X, y = blobs(100, 3, sep=5)
    model = SVC(C=np.inf, kernel="linear").fit(X, y)
    assert_optimal(model, X, y)
    assert np.min((2 * y - 1) * model.decision_function(X)) == pytest.approx(1, abs=1e-10)


@pytest.mark.parametrize("features", [5, 90])
@pytest.mark.parametrize("template", [*FAMILY, SVC(C=1000), SVC(kernel="sigmoid")], ids=str)
def test_the_reported_violation_is_the_true_one(template, features):
    X, y = problem(template, 4500 if features == 5 else 1200, seed=3)
    X = np.c_[X, 0.1 * np.random.default_rng(4).normal(size=(len(X), features - 4))]
    model = type(template)(**template.get_params()).fit(X, y)
    assert model.kkt_violation_ <= model.tol
    assert kkt_violation(model, X, y) == pytest.approx(model.kkt_violation_, abs=1e-7)


@pytest.mark.parametrize(
    "template", [SVC(), SVC(C=1000), SVR(epsilon=0.3), NuSVC(nu=0.004), OneClassSVM(nu=0.002)]
)
def test_a_large_fit_reports_its_true_violation(template):
    X, y = blobs(61_000, 7, sep=2.4)
    model = clone(template).fit(X, y)
    found = kkt_violation(model, X, y, kernel=partial(rbf_kernel, gamma=model.gamma_))
    assert model.kkt_violation_ == pytest.approx(found, abs=1e-7)
    assert found <= model.tol


def test_the_duality_gap_is_primal_less_dual():
    X, y = problem(SVC(), 600, seed=5)
    model = SVC(C=5, tol=0.1).fit(X, y)
    beta, vectors = model.dual_coef_[0], model.support_vectors_
    norm = beta @ model_gram(model, vectors, vectors) @ beta
    primal = norm / 2 + 5 * np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).sum()
    assert model.objective_ == pytest.approx(primal, rel=1e-6)
    assert model.duality_gap_ == pytest.approx(primal - np.abs(beta).sum() + norm / 2, rel=1e-2)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("template", [SVC(), NuSVC(nu=0.4)], ids=str)
def test_every_machine_of_a_multiclass_model_is_optimal(template, multi_class):
    X, y = blobs(1200, 90, k=4, sep=0.3)
    model = type(template)(**template.get_params() | {"multi_class": multi_class}).fit(X, y)
    assert kkt_violation(model, X, y) <= model.tol

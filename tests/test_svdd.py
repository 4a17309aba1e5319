"""SVDD finds the smallest ball, and proves it."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
import svmrs
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, kkt_violation, model_gram, optimum
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from svmrs import SVDD, OneClassSVM, diagnose, kernels

KERNELS = [{"kernel": name, "coef0": 1} for name in ("linear", "poly", "rbf", "anova")]


@pytest.mark.parametrize("n", [70, 280])
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_it_matches_the_reference(kernel, n):
    X, y = blobs(n, 4)
    weights = np.random.default_rng(2).uniform(0.5, 2, n)
    model = SVDD(nu=0.3, tol=1e-8, **kernel).fit(X, None, weights)
    K = model_gram(model, X, X)
    beta, intercept, objective = optimum(model, K, y, weights)
    total = beta.sum()
    expected = K @ beta - total / 2 * K.diagonal() + intercept
    assert model.objective_ == pytest.approx(objective, rel=1e-6)
    assert 0 <= model.duality_gap_ <= 1e-6 * objective
    assert_allclose(model.decision_function(X), expected, atol=1e-4 * np.abs(expected).max())
    squares = K.diagonal() - 2 * K @ beta / total + beta @ K @ beta / total**2
    assert_allclose(model.radius_**2 - 2 * expected / total, squares, rtol=1e-4)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(3000, 4), (900, 90), (300, 400)])
@pytest.mark.parametrize("kernel", KERNELS[:2], ids=str)
def test_the_certificate_bounds_the_true_violation(kernel, shape, container):
    X, y = blobs(*shape)
    model = SVDD(nu=0.1, **kernel).fit(container(X))
    assert kkt_violation(model, X, y) <= model.kkt_violation_ <= model.tol
    labels = model.predict(container(X))
    assert_array_equal(labels == -1, model.decision_function(X) < 0)
    assert 0 < np.mean(labels == -1) <= 0.1


def test_the_certificate_covers_the_rounding_of_the_targets():
    X = blobs(40, 3)[0] + 1e7
    with pytest.warns(ConvergenceWarning, match="float64"):
        model = SVDD(kernel="linear").fit(X)
    exact, beta = np.vectorize(Fraction)(X), np.zeros(len(X))
    beta[model.support_] = model.dual_coef_[0]
    gradients = 10 * (exact**2).sum(axis=1) - exact @ (np.vectorize(Fraction)(beta) @ exact)
    assert model.tol < gradients[beta < 1].max() - gradients[beta > 0].min() <= model.kkt_violation_


@pytest.mark.parametrize("kernel", ["rbf", "laplace"])
def test_under_a_distance_kernel_it_is_the_one_class_machine(kernel):
    X = blobs(500)[0]
    ball, plane = (kind(nu=0.1, kernel=kernel).fit(X) for kind in (SVDD, OneClassSVM))
    assert_array_equal(ball.decision_function(X), plane.decision_function(X))


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_linear_ball_encloses_centred_rows_at_any_scale(scale):
    inner = np.random.default_rng(0).uniform(-0.7, 0.7, (600, 2))
    X = scale * np.vstack([inner, [[1, 0], [-1, 0], [0, 1], [0, -1]]])
    model = SVDD(kernel="linear", nu=1e-3).fit(X)
    assert model.radius_ == pytest.approx(scale, rel=1e-3)
    assert_allclose(model.center_, 0, atol=1e-3 * scale)
    assert (model.predict(X) == 1).all()
    assert (model.predict(1.01 * X[-4:]) == -1).all()
    assert not hasattr(model, "coef_")


def test_a_gross_outlier_does_not_spoil_the_certificate():
    X = np.vstack([blobs(500)[0], [[1e6, 0, 0]]])
    model = SVDD(kernel="linear", nu=0.2).fit(X)
    assert model.fit_status_ == 0
    assert model.predict(X[-1:]) == -1


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Tanimoto(),
        kernels.Chi2(1.0),
        kernels.RBF(0.1) + kernels.Columns(kernels.Linear(), [0, 2]),
    ],
    ids=str,
)
def test_every_kind_of_kernel_gives_distances_from_the_centre(kernel):
    X = np.random.default_rng(0).random((300, 24)) < 0.3
    X[0] = False
    model = SVDD(kernel=kernel, nu=0.2).fit(X)
    K, beta = kernel(X, X), model.dual_coef_[0] / 60
    sums = K[:, model.support_] @ beta
    squares = K.diagonal() - 2 * sums + sums[model.support_] @ beta
    assert_allclose(model.decision_function(X) / 30, model.radius_**2 - squares, atol=1e-5)


def test_a_function_is_the_same_as_the_built_in_kernel():
    X = blobs(300)[0]
    built_in = SVDD(kernel="poly", degree=2, gamma=1, coef0=1, tol=1e-8).fit(X)
    called = SVDD(kernel=lambda A, B: (A @ B.T + 1) ** 2, tol=1e-8).fit(X)
    assert_allclose(called.decision_function(2 * X), built_in.decision_function(2 * X), atol=1e-3)
    assert called.radius_ == pytest.approx(built_in.radius_)
    with pytest.raises(ValueError, match=r"K\(x, x\)"):
        SVDD(kernel="precomputed").fit(X @ X.T)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_it_is_saved_diagnosed_and_searched(kernel, tmp_path):
    X, y = blobs(200)
    search = GridSearchCV(SVDD(**kernel), {"nu": [0.2, 0.3]}, scoring="roc_auc", cv=2).fit(X, y)
    model = search.best_estimator_
    svmrs.save(model, tmp_path / "model")
    for twin in svmrs.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.decision_function(X), model.decision_function(X))
        assert twin.radius_ == model.radius_
    report = diagnose(model, X)
    assert report.margin_width == model.radius_
    assert report.nu_bounds[0] <= model.nu <= report.nu_bounds[1]
    assert report.role_counts["on boundary"] > 0
    assert not report.findings


def test_exports_hold_an_rbf_ball_and_refuse_the_others(tmp_path):
    X = blobs(200)[0]
    model, path = SVDD(nu=0.2).fit(X), tmp_path / "model"
    svmrs.save_libsvm_model(model, path)
    for twin in model.to_sklearn(), svmrs.load_libsvm_model(path):
        assert_allclose(twin.decision_function(X), model.decision_function(X), atol=1e-9)
    model = SVDD(kernel="linear").fit(X)
    for export in (
        model.to_sklearn,
        lambda: svmrs.save_libsvm_model(model, path),
        lambda: svmrs.to_onnx(model),
        lambda: svmrs.to_c(model, tmp_path / "model.c"),
        lambda: svmrs.compress(model, X),
        lambda: svmrs.shapley_values(model, X[:2], X),
    ):
        with pytest.raises(ValueError, match="SVDD"):
            export()

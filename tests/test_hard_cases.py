"""Inputs with known answers, on which solvers tend to hang or to go wrong in silence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, kkt_violation
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from svmrs import SVC, SVR, NuSVC, NuSVR, OneClassSVM, kernels


def test_a_textbook_hyperplane():
    X = [[-3, -1], [0, -2], [-2.5, 2], [-1, -1], [3, 0.5], [0.5, 3], [-3, -3]]
    model = SVC(kernel="linear").fit(X, [0, 1, 0, 1, 1, 0, 1])
    assert_allclose(np.r_[model.coef_[0], model.intercept_], [1, -1, 1])
    assert model.predict([[2, 4], [3, 3.5]]).tolist() == [0, 1]


@pytest.mark.parametrize("n", [60, 700])
def test_a_narrow_hard_margin_memorises(n):
    X, y = blobs(n, sep=0)
    model = SVC(C=np.inf, kernel=kernels.RBF(sigma=0.05)).fit(X, y)
    assert model.score(X, y) == 1
    assert len(model.support_) > 0.95 * n


@pytest.mark.parametrize("nu", [0.3, 0.55, 1])
def test_nu_bounds_margin_errors_and_support_vectors(nu):
    X, y = blobs(200)
    model = NuSVC(nu=nu).fit(X, y)
    errors = np.mean((2 * y - 1) * model.decision_function(X) < 1 - 1e-9)
    assert errors <= nu <= len(model.support_) / 200


def test_only_support_vectors_matter():
    X, y = blobs(200, sep=2)
    model = SVC(gamma=0.3).fit(X, y)
    refit = SVC(gamma=0.3).fit(X[model.support_], y[model.support_])
    assert_allclose(refit.decision_function(X), model.decision_function(X), atol=1e-10)


def test_a_huge_constant_column_under_a_polynomial():
    X = [[1, 99999], [2, 99999]]
    model = SVC(kernel="poly", degree=2, gamma="auto").fit(X, [0, 1])
    assert_allclose(model.decision_function(X), [-1, 1], atol=1e-4)
    assert_allclose(model.dual_coef_, [[-4.00008e-10, 4.00008e-10]], rtol=1e-5)


def test_a_linear_kernel_on_large_values():
    X, y = blobs(100, 2)
    model = SVC(kernel="linear").fit(X * 1e4, y)
    assert model.score(X * 1e4, y) == 0.74
    assert model.objective_ == pytest.approx(60.1528, abs=1e-4)
    assert model.n_iter_[0] < 20_000


@pytest.mark.parametrize(("C", "objective"), [(1, 48.87573), (100, 2892.0885)])
def test_raw_breast_cancer(C, objective):
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear", C=C).fit(X, y)
    assert model.objective_ == pytest.approx(objective, rel=1e-6)
    assert model.n_iter_[0] < 100_000


@pytest.mark.parametrize(
    ("X", "y", "kernel"),
    [
        ([[0], [1], [2]], [0, 1, 0], "linear"),
        ([[0], [1], [1]], [0, 1, 0], "rbf"),
        (*blobs(3000, 5), "linear"),
        (*blobs(1000, 2), "poly"),
    ],
)
def test_a_hard_margin_needs_separable_classes(X, y, kernel):
    with pytest.raises(ValueError, match=r"not separable.*finite C"):
        SVC(C=np.inf, kernel=kernel).fit(X, y)


@pytest.mark.parametrize("n", [60, 1000])
@pytest.mark.parametrize("kernel", ["rbf", "laplace", "linear"])
def test_a_shift_changes_nothing(kernel, n):
    X, y = blobs(n)
    X = (X + 1.7e9) - 1.7e9
    plain, shifted = (
        SVC(kernel=kernel, tol=1e-6).fit(X + s, y).decision_function(X + s) for s in (0, 1.7e9)
    )
    assert_allclose(shifted, plain, atol=1e-5)


@pytest.mark.parametrize("n", [200, 3000])
@pytest.mark.parametrize("spread", [1e4, 1e5])
def test_the_proof_holds_for_the_stored_hyperplane(spread, n):
    X, y = blobs(n)
    X[:, 0] = X[:, 0] * spread + 1.7e9
    model = SVC(kernel="linear").fit(X, y)
    margins = (2 * y - 1) * model.decision_function(X)
    assert np.delete(margins, model.support_).min() >= 1 - model.tol
    assert margins[model.support_].max() <= 1 + model.tol
    objective = (model.coef_**2).sum() / 2 + np.maximum(0, 1 - margins).sum()
    assert model.objective_ == pytest.approx(objective, rel=0.1 * model.tol)


def test_a_nu_below_the_overlap_is_refused_without_a_long_search():
    with pytest.raises(ValueError, match="raise nu"):
        NuSVC(max_iter=2_000_000).fit(*blobs(2000, 2, sep=0.5))


def test_a_hard_tube():
    X, _ = blobs(80)
    y = np.sin(X[:, 0])
    assert np.abs(SVR(C=np.inf).fit(X, y).predict(X) - y).max() == pytest.approx(0.1)


def test_far_apart_clusters():
    X, y = blobs(800)
    X[400:] += 1e8
    model = SVC(gamma=0.5).fit(X, y)
    assert kkt_violation(model, X, y) <= model.tol
    assert_array_equal(model.predict(X), model.decision_function(X) > 0)


@pytest.mark.parametrize("n", [60, 800])
@pytest.mark.parametrize("scale", [1e-12, 1e-4, 1e7])
def test_regression_scales_with_its_targets(scale, n):
    X, _ = blobs(n)
    y = np.sin(X[:, 0]) + 0.3 * X[:, 1]
    for plain, scaled in [(SVR(), SVR(C=scale, epsilon=0.1 * scale)), (NuSVR(), NuSVR(C=scale))]:
        expected = plain.set_params(tol=1e-9).fit(X, y).predict(X)
        # Within tol at the training rows' edge of the tube, a few times that elsewhere.
        assert_allclose(scaled.fit(X, y * scale).predict(X) / scale, expected, atol=5e-3)


def test_an_infeasible_nu_states_the_largest():
    X, y = blobs(100)[0], np.arange(100) < 15
    with pytest.raises(ValueError, match=r"largest feasible nu is 0\.3;"):
        NuSVC(nu=0.31).fit(X, y)
    assert NuSVC(nu=0.3).fit(X, y).n_support_[1] == 15


@pytest.mark.parametrize("nu", [0.1, 0.57])
def test_a_nu_whose_optimum_is_no_classifier(nu):
    X, y = blobs(200, 2)
    with pytest.raises(ValueError, match=r"w = 0.*raise nu"):
        NuSVC(nu=nu, kernel="linear").fit(X, y)
    assert NuSVC(nu=0.572, kernel="linear").fit(X, y).score(X, y) > 0.7


@pytest.mark.parametrize("nu", [1e-6, 0.01, 0.2])
@pytest.mark.parametrize("X", [np.random.default_rng(0).uniform(size=(500, 4)), np.ones((500, 4))])
def test_one_class_flags_at_most_a_share_nu(X, nu):
    assert np.mean(OneClassSVM(nu=nu).fit(X).predict(X) == -1) <= nu


@pytest.mark.parametrize("n", [100, 3000])
def test_one_class_around_the_origin_says_so(n):
    with pytest.warns(UserWarning, match="w = 0"):
        OneClassSVM(kernel="linear").fit(blobs(n, sep=0)[0])


def test_near_duplicates_with_opposite_labels_and_a_huge_c():
    X, y = blobs(300)
    X, y = np.r_[X, X[:100] + 1e-7], np.r_[y, 1 - y[:100]]
    model = SVC(C=1e6).fit(X, y)
    assert kkt_violation(model, X, y) <= model.tol


def test_what_float64_cannot_reach_is_a_warning():
    X, y = blobs(400)
    with pytest.warns(ConvergenceWarning, match=r"KKT violation of .*float64.*scale X"):
        model = SVC(kernel="poly", degree=1, gamma=1).fit(X * 1e9, y)
    assert model.fit_status_ == 1
    assert model.kkt_violation_ > model.tol


def test_pairs_without_a_margin_are_given_up_in_a_few_rounds():
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.4, (400, 3)), np.arange(400) % 10
    X[y == 0] += 3
    with pytest.warns(ConvergenceWarning, match="a larger nu was used"):
        model = NuSVC().fit(X, y)
    # Each of the 45 pairs tries at most five values of nu.
    assert model.fit_stats_["rounds"] < 45 * 5 * 2

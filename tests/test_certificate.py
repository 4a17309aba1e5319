"""The certificate on the data that defeats estimates, and sound models under default settings."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from reference import blobs, dense, gram, kkt_violation
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from svmrs import SVC, SVR, LinearSVC, NuSVC, OneClassSVM


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", [SVC(C=100), SVR(C=30), SVC(C=10, kernel="poly")], ids=str)
def test_isolated_outliers_hide_no_violation(model, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2500, 8))
    y = np.where(np.sin(2 * X[:, 0]) + X[:, 1] > 0, 1.0, -1.0)
    X[:75] = (100 if model.kernel == "rbf" else 10) * rng.normal(size=(75, 8))
    model.fit(X, y)
    assert kkt_violation(model, X, y) <= model.kkt_violation_ + 1e-9 <= model.tol


def linear_violation(model, X, signs):
    """From the stored weights, in exact arithmetic."""
    weights, beta = [Fraction(w) for w in dense(model.coef_)[0]], np.zeros(len(signs))
    beta[model.support_] = np.abs(dense(model.dual_coef_)[0])
    outputs = [sum(w * Fraction(x) for w, x in zip(weights, row, strict=True)) for row in dense(X)]
    gradient = signs - np.array([float(output - outputs[0]) for output in outputs])
    below, above = beta < model.C, beta > 0
    rises, falls = np.where(signs > 0, below, above), np.where(signs > 0, above, below)
    return gradient[rises].max() - gradient[falls].min()


@pytest.mark.parametrize("seed", range(4))
def test_a_linear_kernel_with_heavy_tails(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy(size=(500, 6))
    signs = np.where(np.tanh(X[:, 0]) + rng.normal(size=500) > 0, 1, -1)
    model = SVC(kernel="linear", C=1e4).fit(X, signs)
    assert linear_violation(model, X, signs) <= model.kkt_violation_ + 1e-12 <= model.tol


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("columns", [3, 40, 300])
@pytest.mark.parametrize("spread", [1, 1e4, 1e7])
def test_a_linear_kernel_with_a_raw_timestamp(form, columns, spread):
    rng = np.random.default_rng(columns)
    group, moment = rng.integers(columns, size=150), rng.normal(size=150)
    X = np.c_[np.eye(columns)[group], 1.7e9 + spread * moment]
    signs = np.where(group % 2 + 0.7 * moment + 0.3 * rng.normal(size=150) > 0.5, 1, -1)

    def objective(model):
        losses = np.maximum(0, 1 - signs * model.decision_function(X))
        return (dense(model.coef_) ** 2).sum() / 2 + losses.sum()

    model = SVC(kernel="linear").fit(form(X), signs)
    assert linear_violation(model, X, signs) <= model.kkt_violation_ + 1e-12 <= model.tol
    assert objective(model) <= 1.002 * objective(LinearSVC(loss="hinge").fit(X, signs))


@pytest.mark.parametrize("order", "CF")
def test_a_slightly_asymmetric_matrix_is_checked_as_predict_reads_it(order):
    X, y = blobs(500)
    K = gram("rbf", X, X, 0.3) + 2e-6 * np.random.default_rng(0).normal(size=(500, 500))
    model, rows = SVC(kernel="precomputed", C=30).fit(np.array(K, order=order), y), np.arange(500)
    found = kkt_violation(model, rows, y, kernel=lambda a, b: K[np.ix_(a, b)])
    assert found <= model.kkt_violation_ + 1e-11 <= model.tol


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("rows", "nu"), [(200, 0.05), (1000, 0.01), (4000, 0.003)])
@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_gross_outliers_are_flagged_within_nu(kernel, rows, nu, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 8))
    X[:4] += 9 * rng.choice([-1, 1], size=(4, 8))
    given = X if kernel == "rbf" else gram("rbf", X, X, 1 / 8)
    model = OneClassSVM(kernel=kernel, nu=nu).fit(given)
    flagged = model.predict(given) < 0
    assert flagged[:4].all()
    assert flagged.sum() <= nu * rows
    if kernel == "rbf":
        assert kkt_violation(model, X, np.ones(rows)) <= model.kkt_violation_ + 1e-12 <= model.tol


def test_one_overlapping_pair_gets_a_larger_nu():
    X, y = make_blobs(1200, centers=[[0, 0], [0.3, 0], [6, 6], [-6, 6]], random_state=1)
    with pytest.warns(ConvergenceWarning, match="classes a and b overlap"):
        model = NuSVC(probability=True).fit(X, np.array(list("abcd"))[y])
    assert np.mean(model.predict(X) == np.array(list("abcd"))[y]) > 0.76
    assert model.fit_status_ == 1


@pytest.mark.parametrize("rows", [200, 300, 3000])
def test_a_wide_kernel_is_not_blamed_on_overlap(rows):
    X, y = blobs(rows, 2, sep=20)
    assert NuSVC(gamma=1e-12).fit(X, y).score(X, y) == 1
    with pytest.raises(ValueError, match="nearly the same for every pair"):
        NuSVC(gamma=1e-18).fit(X, y)


def test_a_much_repeated_row_is_calibrated_like_its_jittered_copies():
    rng = np.random.default_rng(0)
    y = (rng.random(6000) < 0.05).astype(int)
    X = rng.normal(size=(6000, 4)) + 1.5 * y[:, None]
    X[(rng.random(6000) < 0.35) & (y == 0)] = 2.5
    for seed in range(3):
        losses = []
        for train in (X[:1500], X[:1500] + 1e-9 * rng.normal(size=(1500, 4))):
            model = SVC(class_weight="balanced", probability=True, random_state=seed)
            losses.append(log_loss(y[1500:], model.fit(train, y[:1500]).predict_proba(X[1500:])))
        assert losses[0] <= 1.1 * losses[1]

"""On a device, each formulation reaches its optimum and proves it, however the device rounds."""

from fractions import Fraction

import array_api_strict as strict
import numpy as np
import pytest
import test_certificate
import test_optimum
import test_quantile
import test_svdd
from devices import on, reroute
from reference import blobs, kkt_violation
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from svmrs import SVC, SVDD, SVR, QuantileSVR
from svmrs._device import libraries
from svmrs.model_selection import cross_val_predict
from test_optimum import FAMILY, KERNELS, problem

ALL = [*FAMILY, QuantileSVR(quantile=0.8), SVDD(kernel="poly", coef0=1, nu=0.2)]


@pytest.fixture
def rerouted(monkeypatch, put):
    reroute(monkeypatch, put)


def assert_proven(model, X, y):
    assert "device" in model.fit_stats_["paths"]
    assert kkt_violation(model, X, y) <= model.kkt_violation_ + 1e-12 <= model.tol


@pytest.mark.usefixtures("rerouted")
class TestAsOnTheCpu:
    test_weights = staticmethod(
        test_optimum.test_each_formulation_matches_the_reference_with_weights
    )
    test_quantile = staticmethod(test_quantile.test_it_matches_the_reference)
    test_hard_margin = staticmethod(test_optimum.test_a_hard_margin_matches_the_reference)
    test_violation = staticmethod(test_optimum.test_the_reported_violation_is_the_true_one)
    test_gap = staticmethod(test_optimum.test_the_duality_gap_is_primal_less_dual)
    test_classes = staticmethod(test_optimum.test_every_machine_of_a_multiclass_model_is_optimal)

    @pytest.mark.parametrize("C", [1e-3, 10])
    @pytest.mark.parametrize("kernel", [*KERNELS, {"kernel": "laplace"}], ids=str)
    def test_svc(self, kernel, C):
        test_optimum.test_svc_matches_the_reference(kernel, C, 330)

    @pytest.mark.parametrize("kernel", test_svdd.KERNELS[:3], ids=str)
    def test_svdd(self, kernel):
        test_svdd.test_it_matches_the_reference(kernel, 280)

    @pytest.mark.parametrize("model", [SVC(C=100), SVC(C=10, kernel="poly")], ids=str)
    def test_isolated_outliers(self, model):
        test_certificate.test_isolated_outliers_hide_no_violation(model, 0)

    def test_gross_outliers(self):
        test_certificate.test_gross_outliers_are_flagged_within_nu("rbf", 1000, 0.01, 0)


@pytest.mark.parametrize("kernel", ["rbf", "laplace"])
@pytest.mark.parametrize("far", [1e3, 1e6])
def test_far_clusters_and_near_copies_keep_their_distances(put, kernel, far):
    X, y = blobs(600, 5)
    X[300:400] = X[:100] + 1e-9
    X[::7, 0] += far
    assert_proven(SVC(kernel=kernel, gamma=0.5, C=10, tol=1e-6).fit(put(X), y), X, y)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
def test_data_beyond_float32_is_solved_in_float64(put, kernel, scale):
    X, y = blobs(400)
    model = SVC(kernel=kernel).fit(put(scale * X), y)
    assert model.fit_stats_["precision"] == "float64"
    assert_proven(model, scale * X, y)


def test_the_certificate_covers_what_float64_loses(put):
    X, y = blobs(40, 3)
    X, signs, beta = X + 1e7, 2 * y - 1, np.zeros(40)
    with pytest.warns(ConvergenceWarning, match="float64"):
        model = SVC(kernel="poly", degree=1, gamma=1).fit(put(X), y)
    beta[model.support_], exact = model.dual_coef_[0], np.vectorize(Fraction)
    gradients = signs - exact(X) @ (exact(beta) @ exact(X))
    rises, falls = beta < np.maximum(signs, 0), beta > np.minimum(signs, 0)
    assert gradients[rises].max() - gradients[falls].min() <= model.kkt_violation_


def round_products(monkeypatch, bits, *, results):
    """Makes float32 products round their operands, and perhaps their results, to so many bits."""
    matmul = strict.matmul

    def rounded(array):
        mantissas, exponents = np.frexp(libraries.to_host(array))
        values = np.ldexp(np.round(mantissas * 2**bits) / 2**bits, exponents)
        return strict.asarray(values, device=array.device)

    def coarse(a, b):
        if a.dtype != strict.float32:
            return matmul(a, b)
        product = matmul(rounded(a), rounded(b))
        return rounded(product) if results else product

    monkeypatch.setattr(strict, "matmul", coarse)


ROUNDINGS = [pytest.param(11, False, id="TF32"), pytest.param(8, True, id="bfloat16")]


@pytest.mark.parametrize(("bits", "results"), ROUNDINGS)
@pytest.mark.parametrize(
    "template", [*ALL, SVC(C=1000), SVC(kernel="linear"), SVR(kernel="laplace")], ids=str
)
def test_a_coarse_product_still_converges(monkeypatch, template, bits, results):
    round_products(monkeypatch, bits, results=results)
    X, y = problem(template, 900, seed=6)
    model = clone(template).fit(on("device1")(X), y)
    assert "float32" in model.fit_stats_["precision"]
    assert_proven(model, X, y)


@pytest.mark.parametrize(("bits", "results"), ROUNDINGS)
def test_a_coarse_product_does_not_show_in_held_out_predictions(monkeypatch, bits, results):
    round_products(monkeypatch, bits, results=results)
    X, y = problem(SVR(), 900, seed=7)
    found = cross_val_predict(SVR(C=10), on("device1")(X), y, cv=2)
    exact = cross_val_predict(SVR(C=10, tol=1e-7), X, y, cv=2)
    assert np.abs(found - exact).max() < 5e-3


@pytest.mark.parametrize("n", [100, 900])
@pytest.mark.parametrize("template", [*ALL, SVC(kernel="linear")], ids=str)
def test_without_float64_the_host_certifies(template, n):
    X, y = problem(template, n, seed=8)
    X = X.astype(np.float32)
    model = clone(template).fit(on("no_float64")(X), y)
    assert "float64 on the host" in model.fit_stats_["paths"]
    assert ("float32" in model.fit_stats_["precision"]) == (n == 900)
    assert_proven(model, X, y)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("cache_size", [0.001, 0.2, None])
@pytest.mark.parametrize("free", [2**20, 2**30])
def test_any_tiles_and_cache_give_the_optimum(monkeypatch, put, classes, cache_size, free):
    monkeypatch.setattr(libraries, "free_bytes", lambda array: free)
    monkeypatch.setattr("svmrs._device.device._SMALLEST_TILE", 1)
    X, y = blobs(1500, 6, k=classes, sep=0.5)
    model = SVC(cache_size=cache_size).fit(put(X), y)
    # A wrong cached row would fail the first certificate, and bring on rounds in float64.
    assert model.fit_stats_["precision"] == "float32"
    assert (model.fit_stats_["cache_hits"] > 0) == (cache_size != 0.001)
    assert_proven(model, X, y)
    found = libraries.to_host(model.decision_function(put(X)))
    np.testing.assert_allclose(found, model.decision_function(X), atol=1e-10)

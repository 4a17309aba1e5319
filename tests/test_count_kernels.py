"""Kernels for bits, counts and histograms, in whatever type and layout those come."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import svmrs
from numpy.testing import assert_allclose, assert_array_equal
from reference import dense, gram, kkt_violation, optimum
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import chi2_kernel
from svmrs import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM, _core, kernels
from svmrs._bridge.records import KernelSpec, Run

NAMES = ["tanimoto", "intersection", "chi2"]


def counts(rows, features, density=0.3, highest=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(1, highest + 1, (rows, features)) * (rng.random((rows, features)) < density)
    return X.astype(np.uint8), X[:, ::2].sum(axis=1) + rng.normal(size=rows) > X[:, 1::2].sum(1)


LAYOUTS = {
    "bool": lambda X: X.astype(bool),
    "uint8": np.asarray,
    "Fortran": np.asfortranarray,
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "int64": lambda X: X.astype(np.int64),
    "float32": lambda X: X.astype(np.float32),
    "sparse bool": lambda X: sp.csr_array(X.astype(bool)),
    "sparse float": lambda X: sp.csc_matrix(X.astype(float)),
    "frame": lambda X: pd.DataFrame(X.astype(bool)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("features", "density"), [(31, 0.5), (64, 0.3), (167, 0.3), (1024, 0.1)])
def test_bits_give_the_jaccard_index(layout, features, density):
    X, Z = counts(55, features, density)[0], counts(131, features, density, seed=1)[0]
    X[3], Z[100] = 0, 0
    found = kernels.Tanimoto()(LAYOUTS[layout](X), LAYOUTS[layout](Z))
    assert_allclose(found, 1 - cdist(X > 0, Z > 0, "jaccard"), rtol=0, atol=2e-16)
    assert found[3, 100] == 1


@pytest.mark.parametrize("name", ["tanimoto", "intersection"])
@pytest.mark.parametrize("density", [0.15, 0.5])
def test_bits_meet_counts_and_fractions(name, density):
    bits, many = counts(100, 256, density)[0], counts(30, 256, density, highest=255)[0]
    mixed, stats = np.vstack([bits, many, bits[:9] / 3]), {}
    found = _core.gram(KernelSpec(name), bits, mixed, Run(stats=stats))
    assert {"bits", "unpacked bits"} <= set(stats["paths"])
    assert_allclose(found, gram(name, bits, mixed), rtol=1e-13)


def test_chi2_is_scikit_learns():
    X = np.random.default_rng(0).dirichlet(np.full(20, 0.1), 50).round(3)
    assert_allclose(kernels.Chi2()(X), chi2_kernel(X), rtol=1e-13)
    assert_allclose(kernels.Chi2(3)(sp.csr_array(X), X), chi2_kernel(X, gamma=3), rtol=1e-13)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
@pytest.mark.parametrize("highest", [1, 9])
def test_every_machine_reaches_the_reference_optimum(name, kind, highest):
    X, y = counts(50, 40, highest=highest)
    weights, y = 1.0 + np.arange(50) % 3, y.astype(float)
    model = kind(kernel=name, tol=1e-8).fit(X, y, weights)
    expected = optimum(model, gram(name, X, X, model.gamma_), y, weights)[2]
    assert model.objective_ == pytest.approx(expected, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("features", "density", "highest"), [(48, 0.4, 1), (300, 0.05, 1), (90, 0.1, 9)]
)
def test_a_larger_fit_is_certified_and_saved(name, features, density, highest, tmp_path):
    X, y = counts(700, features, density, highest)
    model = SVC(kernel=name).fit(X, y)
    assert kkt_violation(model, X, y) <= model.kkt_violation_ <= model.tol
    assert_array_equal(model.support_vectors_, X[model.support_])
    expected = model.decision_function(X)
    assert_array_equal(model.predict(X), expected > 0)
    for other in (X.astype(float), sp.csr_array(X)):
        assert_allclose(SVC(kernel=name).fit(other, y).decision_function(X), expected, atol=5e-3)
    svmrs.save(model, tmp_path / "model")
    assert_array_equal(svmrs.load(tmp_path / "model").decision_function(dense(X)), expected)


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_bytes_are_not_copied(dtype):
    X, y = counts(600, 2048)
    X = X.astype(dtype)
    tracemalloc.start()
    SVC(kernel="tanimoto").fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("kernel", ["linear", "rbf", "spline"])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sp.csr_array])
def test_any_model_predicts_from_bytes(kernel, layout):
    X, y = counts(100, 6, highest=255)
    model = SVC(kernel=kernel).fit(X / 255, y)
    assert_allclose(
        model.decision_function(layout(X)), model.decision_function(X * 1.0), rtol=1e-12
    )


@pytest.mark.parametrize("name", NAMES)
def test_search_and_diagnosis(name):
    X, y = counts(150, 24, highest=3)
    search = SVCCV(kernel=name, cv=3).fit(X, y)
    assert ("gamma" in search.best_params_) == (name == "chi2")
    assert search.best_score_ > 0.7
    assert f"{name} kernel" in str(svmrs.diagnose(search, X, y))

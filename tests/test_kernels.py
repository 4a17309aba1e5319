"""Kernels have their textbook values, however the samples or the kernel are supplied."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, gram, kkt_violation
from scipy.spatial.distance import cdist
from svmrs import SVC, SVCCV, SVR, OneClassSVM, kernels

KERNELS = [
    (kernels.Linear(), "linear", {}),
    (kernels.Polynomial(5, 0.1, 0.5), "poly", {"degree": 5, "gamma": 0.1, "coef0": 0.5}),
    (kernels.RBF(0.2), "rbf", {"gamma": 0.2}),
    (kernels.Laplace(0.3), "laplace", {"gamma": 0.3}),
    (kernels.Laplace(0.1, "l1"), "laplace_l1", {"gamma": 0.1}),
    (kernels.Sigmoid(0.05, -0.5), "sigmoid", {"gamma": 0.05, "coef0": -0.5}),
    (kernels.Bessel(1.3, 1.5, 2), "bessel", {"gamma": 1.3, "order": 1.5, "degree": 2}),
    (kernels.ANOVA(0.7, 2), "anova", {"gamma": 0.7, "degree": 2}),
    (kernels.Spline(), "spline", {}),
    (kernels.Tanimoto(), "tanimoto", {}),
    (kernels.Intersection(), "intersection", {}),
    (kernels.Chi2(0.4), "chi2", {"gamma": 0.4}),
]
each_kernel = pytest.mark.parametrize(
    ("kernel", "name", "params"), KERNELS, ids=[k[1] for k in KERNELS]
)


def samples(rows, features, density, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(size=(rows, features)) * (rng.uniform(size=(rows, features)) < density)


@pytest.mark.parametrize(
    ("kernel", "value"),
    [
        (kernels.Laplace(0.7), 0.334127646643825),
        (kernels.Laplace(0.7, metric="l1"), 0.167797061000186),
        (kernels.Sigmoid(0.7, coef0=-1), -0.53526823464325),
        (kernels.Bessel(1.3, order=1, degree=2), 0.318144463428192),
        (kernels.ANOVA(0.7, degree=2), 3.2881285074946),
        (kernels.Spline(), 1.72961805555556),
        (kernels.Linear(constant=2), 2.575),
    ],
    ids=str,
)
def test_known_values(kernel, value):
    assert kernel([[0.2, 1.5, 0]], [[1, 0.25, 0.5]])[0, 0] == pytest.approx(value, rel=1e-13)


def test_rbf_by_sigma():
    assert kernels.RBF(sigma=1)([[2]], [[3]])[0, 0] == pytest.approx(0.6065, abs=5e-5)
    with pytest.raises(ValueError, match="both gamma and sigma"):
        kernels.RBF(gamma=1, sigma=1)([[2]])


@each_kernel
@pytest.mark.parametrize(("features", "density"), [(1, 1), (7, 1), (19, 0.6), (70, 0.1)])
def test_gram_matrices_match_the_formulas(kernel, name, params, features, density):
    X, Z = samples(53, features, density), samples(131, features, density, seed=1)
    Z[:5] = X[:5] * (1 + 1e-9)
    expected = gram(name, X, Z, **params)
    for left, right in [(X, Z), (sp.csr_array(X), np.asfortranarray(Z)), (X, sp.coo_matrix(Z))]:
        assert_allclose(kernel(left, right), expected, rtol=1e-12, atol=1e-13)
    assert_array_equal(kernel(X), kernel(X).T)


@each_kernel
def test_sparse_rows_with_common_and_rare_columns(kernel, name, params):
    # More rows than one sweep of the rare columns takes, and columns of every frequency.
    X, Z = (samples(rows, 300, 0.5 / np.arange(1, 301) ** 0.7, rows) for rows in (1700, 21))
    found = kernel(sp.csr_array(X), sp.csr_array(Z))
    assert_allclose(found, gram(name, X, Z, **params), rtol=1e-11, atol=1e-13)
    assert_array_equal(kernel(sp.csr_array(X[:200])), kernel(X[:200]).T)


@pytest.mark.parametrize("order", [0, 0.5, 1, 3.3, 20, 100])
def test_bessel_at_every_distance(order):
    t = np.r_[0, np.geomspace(1e-6, 1e4, 600)][:, None]
    expected = gram("bessel", t, [[0]], degree=1, order=order)
    assert_allclose(kernels.Bessel(1, order)(t, [[0]]), expected, rtol=0, atol=1e-13)


@each_kernel
@pytest.mark.parametrize(("features", "density"), [(4, 1), (60, 0.1)])
def test_every_way_to_supply_a_kernel_gives_one_model(kernel, name, params, features, density):
    X, queries = samples(400, features, density), samples(70, features, density, seed=1)
    y = X[:, ::2].sum(axis=1) + 0.1 * np.sin(np.arange(400)) > X[:, 1::2].sum(axis=1)

    def function(A, B):
        return gram(name, A, B, **params)

    def fit(kernel, X):
        return SVC(kernel=kernel, tol=1e-8).fit(X, y)

    native = fit(kernel, X)
    assert kkt_violation(native, X, y, kernel=function) <= 2e-8
    expected = native.decision_function(queries)
    assert_array_equal(native.predict(queries), expected > 0)
    others = [
        native.decision_function(sp.csr_array(queries)),
        fit(kernel, sp.csr_array(X)).decision_function(queries),
    ]
    # An indefinite kernel has several optima, and rounding decides which is found.
    if name not in ("sigmoid", "bessel"):
        others.append(fit(function, X).decision_function(queries))
        others.append(fit("precomputed", function(X, X)).decision_function(function(queries, X)))
    for found in others:
        assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["rbf", "laplace", "bessel", "anova", "poly", "chi2"])
def test_gamma_scale_does_not_depend_on_the_unit(name):
    X, y = blobs()
    X = np.abs(X)
    small, large = (SVC(kernel=name).fit(X * s, y).decision_function(X * s) for s in (1e-6, 1e6))
    assert_allclose(small, large, atol=1e-8)


@pytest.mark.parametrize("name", ["spline", "tanimoto", "intersection", "chi2"])
def test_some_kernels_refuse_negative_values(name):
    X, y = blobs()
    with pytest.raises(ValueError, match=name + r" kernel is defined for X >= 0.*row 0, column 1"):
        SVC(kernel=name).fit(X, y)
    with pytest.raises(ValueError, match=f"{name} kernel"):
        SVC(kernel=name).fit(np.abs(X), y).predict(X)


def shared_letters(left, right):
    return [[len(set(a) & set(b)) for b in right] for a in left]


def test_a_function_over_strings():
    words, y = ["cat", "cart", "tact", "dog", "good", "gold"], [0, 0, 0, 1, 1, 1]
    model = SVC(kernel=shared_letters).fit(words, y)
    assert model.predict(["attack", "logo"]).tolist() == [0, 1]
    assert model.support_vectors_ == [words[row] for row in model.support_]


def test_a_function_sees_blocks_and_then_only_support_vectors():
    X, y = blobs(4000, sep=2.5)
    shapes = []

    def function(A, B):
        shapes.append((len(A), len(B)))
        return gram("rbf", A, B, gamma=0.3)

    model = SVC(kernel=function).fit(X, y)
    assert max(a * b for a, b in shapes) <= 2**20
    assert sum(a * b for a, b in shapes) < len(X) ** 2 / 2
    shapes.clear()
    model.predict(X)
    assert {columns for _, columns in shapes} == {len(model.support_)}


def test_an_exception_in_a_function_passes_through():
    error = KeyError("mine")

    def function(A, B):
        raise error

    with pytest.raises(KeyError) as raised:
        SVR(kernel=function).fit(*blobs())
    assert raised.value is error


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda A, B: np.ones(len(A)), r"must return a \(len\(A\), len\(B\)\) matrix"),
        (lambda A, B: np.full((len(A), len(B)), np.nan), "kernel is NaN for rows 0 and 0"),
        (lambda A, B: A @ (B + 1).T, "not symmetric"),
    ],
)
def test_a_bad_function_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        OneClassSVM(kernel=function).fit(blobs()[0])


BATCH_DEPENDENT = {
    "variance of B": lambda A, B: gram("rbf", A, B, 1 / (1 + B.var())),
    "variance of A": lambda A, B: gram("rbf", A, B, 1 / (10 + A.var())),
    "median distance": lambda A, B: np.exp(-cdist(A, B) / (1e-9 + np.median(cdist(A, B)))),
    "largest value": lambda A, B: A @ B.T / np.abs(A @ B.T).max(),
    "centred": lambda A, B: (A - A.mean(axis=0)) @ (B - B.mean(axis=0)).T,
    "count": lambda A, B: A @ B.T / len(B),
    "ridge if square": lambda A, B: A @ B.T + (len(A) == len(B)) * np.eye(len(A), len(B)),
    "ridge if the same": lambda A, B: A @ B.T + (A is B) * np.eye(len(A), len(B)),
}


@pytest.mark.parametrize("name", BATCH_DEPENDENT)
@pytest.mark.parametrize(("kind", "rows"), [(SVC, 6), (SVR, 300), (OneClassSVM, 3000), (SVCCV, 60)])
def test_a_function_that_depends_on_its_batch_is_refused(name, kind, rows):
    with pytest.raises(ValueError, match="depend on the batch"):
        kind(kernel=BATCH_DEPENDENT[name]).fit(*blobs(rows))


@pytest.mark.parametrize("features", [3, 300])
@pytest.mark.parametrize("name", ["linear", "rbf", "laplace"])
def test_a_float32_function_may_round_differently_in_each_batch(name, features):
    def function(A, B):
        A, B = A.astype(np.float32), B.astype(np.float32)
        squares = np.maximum((A**2).sum(1)[:, None] + (B**2).sum(1) - 2 * A @ B.T, 0) / features
        values = {"linear": A @ B.T, "rbf": np.exp(-squares), "laplace": np.exp(-np.sqrt(squares))}
        return values[name] * np.float32(1 + 2.0**-23 * (len(B) % 3))

    X, y = blobs(300, features, sep=3)
    assert SVC(kernel=function).fit(X, y).score(X, y) > 0.98


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_precomputed_kernel_is_not_copied(dtype, order):
    X, y = blobs(1500, sep=3)
    K = np.asarray(gram("rbf", X, X), dtype, order=order)
    tracemalloc.start()
    model = SVC(kernel="precomputed").fit(K, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < K.nbytes / 4
    assert model.score(K, y) > 0.99

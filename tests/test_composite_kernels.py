"""Sums, products and multiples of kernels, and kernels on chosen columns."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import svmrs
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, gram, kkt_violation, optimum
from sklearn.model_selection import GridSearchCV
from svmrs import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM
from svmrs.kernels import RBF, Chi2, Columns, Laplace, Linear, Polynomial, Scaled, Sum, Tanimoto

BITS, NUMBERS = list(range(3, 43)), [2, 0]


def mixed(rows, density=0.3, seed=0):
    """Three columns of numbers of either sign, then forty of bits, and some that are empty."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(rows, 3)), rng.random((rows, 40)) < density, np.zeros((rows, 4))]
    return X, X[:, 0] * X[:, 2] + X[:, 3:9].sum(axis=1) > 6 * density


def on(name, columns, **params):
    return lambda A, B: gram(name, A[:, columns], B[:, columns], **params)


CASES = {
    "sum": (
        0.5 * RBF(0.1) + Linear(),
        lambda A, B: 0.5 * gram("rbf", A, B, 0.1) + gram("linear", A, B),
    ),
    "product": (
        Columns(Tanimoto(), BITS) * Columns(RBF(0.4), NUMBERS),
        lambda A, B: on("tanimoto", BITS)(A, B) * on("rbf", NUMBERS, gamma=0.4)(A, B),
    ),
    "nested": (
        Columns(Polynomial(2, 0.3, 1) * (Columns(Chi2(1), [0, 2]) + Laplace(0.2)) * 3, [7, 1, 4]),
        lambda A, B: (
            on("poly", [1, 4, 7], gamma=0.3, degree=2, coef0=1)(A, B)
            * (on("chi2", [7, 4])(A, B) + on("laplace", [1, 4, 7], gamma=0.2)(A, B))
            * 3
        ),
    ),
}
each_case = pytest.mark.parametrize(("kernel", "function"), CASES.values(), ids=CASES)


@each_case
@pytest.mark.parametrize("density", [0.05, 0.4])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sp.csr_array])
def test_values(kernel, function, density, layout):
    X, Z = mixed(101, density)[0], mixed(70, density, seed=1)[0]
    assert_allclose(kernel(layout(X), layout(Z)), function(X, Z), rtol=1e-12, atol=1e-13)


@each_case
@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
def test_every_machine_reaches_the_reference_optimum(kernel, function, kind):
    X, y = mixed(50)
    weights, y = 1.0 + np.arange(50) % 3, y.astype(float)
    model = kind(kernel=kernel, tol=1e-8).fit(X, y, weights)
    expected = optimum(model, function(X, X), y, weights)[2]
    assert model.objective_ == pytest.approx(expected, rel=1e-5)


@each_case
@pytest.mark.parametrize(("layout", "density"), [(np.asarray, 0.4), (sp.csr_array, 0.05)])
def test_a_larger_fit_is_certified_and_saved(kernel, function, layout, density, tmp_path):
    X, y = mixed(700, density)
    model = SVC(kernel=kernel).fit(layout(X), y)
    assert kkt_violation(model, X, y, kernel=function) <= model.kkt_violation_ <= model.tol
    expected = model.decision_function(X)
    assert_array_equal(model.predict(X), expected > 0)
    svmrs.save(model, tmp_path / "model")
    for copy in (svmrs.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.decision_function(X), expected)
        assert repr(copy.kernel) == repr(kernel)


def test_columns_keep_their_numbers_among_many_empty_ones():
    X, y = blobs(80)
    wide = sp.hstack([sp.csr_array((80, 5000)), sp.csr_array(X)]).tocsr()
    found = SVC(kernel=Columns(RBF(), [5001, 5002]), tol=1e-8).fit(wide, y).decision_function(wide)
    assert_allclose(found, SVC(tol=1e-8).fit(X[:, 1:], y).decision_function(X[:, 1:]), atol=1e-6)


@pytest.mark.parametrize("gamma", ["scale", "auto", 0.3])
def test_each_part_settles_gamma_as_it_would_alone(gamma):
    X, y = blobs(80, 5)
    X, weights = X * [1, 1, 1, 30, 30], np.arange(80) % 3
    parts = [(RBF, [0, 1, 2]), (Laplace, [3, 4])]
    alone = [
        Columns(kind(SVC(kernel=kind(), gamma=gamma).fit(X[:, own], y, weights).gamma_), own)
        for kind, own in parts
    ]
    together = Sum(*(Columns(kind(), own) for kind, own in parts))
    found, expected = (
        SVC(kernel=kernel, gamma=gamma, tol=1e-8).fit(X, y, weights).decision_function(X)
        for kernel in (together, Sum(*alone))
    )
    assert_allclose(found, expected, atol=1e-6)


def test_parameters_are_tuned_by_name():
    X, y = mixed(120)
    model = SVC(kernel=1e-6 * Columns(RBF(), [0, 2]) + Columns(Tanimoto(), BITS))
    grid = {"kernel__k1__weight": [1e-6, 10], "kernel__k1__kernel__kernel__gamma": [1e-6, 0.5]}
    best = GridSearchCV(model, grid, cv=3).fit(X, y).best_params_
    assert best == {"kernel__k1__weight": 10, "kernel__k1__kernel__kernel__gamma": 0.5}


@pytest.mark.parametrize("other", [Linear(), Laplace(0.2), Laplace()])
def test_the_search_agrees_with_refits(other):
    X, y = mixed(90)
    kernel = Columns(RBF(), NUMBERS) + 0.1 * other
    ours = SVCCV(kernel=kernel, Cs=[1, 10], gammas=[0.01, 1], cv=3, tol=1e-6).fit(X, y)
    grid = {"C": [1, 10], "gamma": [0.01, 1]}
    theirs = GridSearchCV(SVC(kernel=kernel, tol=1e-6), grid, cv=3).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    searched = SVCCV(kernel=kernel, cv=3).fit(X, y).best_params_
    assert ("gamma" in searched) == (getattr(other, "gamma", 1) is not None)


def test_diagnosis_compares_only_the_columns_of_one_part():
    X, y = blobs(200, 4, sep=2)
    X *= [1, 1, 1e4, 1e4]

    def codes(first, second):
        model = SVC(kernel=Columns(RBF(), first) + Columns(RBF(), second)).fit(X, y)
        return [finding.code for finding in svmrs.diagnose(model, X, y).findings]

    assert "unscaled_columns" not in codes([0, 1], [2, 3])
    assert codes([0, 2], [1, 3]).count("unscaled_columns") == 1


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (-1 * RBF(), "'weight' parameter of Scaled"),
        (Scaled(RBF(), np.inf), "'weight' parameter of Scaled"),
        (Sum(RBF(), "linear"), "'k2' parameter of Sum"),
        (Columns("rbf", [0]), "'kernel' parameter of Columns"),
        (RBF(-1) + Linear(), "'gamma' parameter of RBF"),
        *(
            (Columns(RBF(), bad), "distinct integers")
            for bad in ([], [0, 0], [-1], ["a"], [True], 1)
        ),
        (Columns(RBF(), [3]), "reads column 3, but X has 3 features"),
        (Columns(RBF(1), [3]), "reads column 3, but X has 3 features"),
        (Columns(Columns(RBF(), [2]), [0, 1]), "column 2 of only 2"),
        (RBF() + Columns(Chi2(), [2]), r"chi2 kernel is defined for X >= 0.*column 2"),
        (1e300 * Linear() * (1e300 * Linear()), "overflows"),
    ],
)
def test_a_bad_kernel_is_refused(kernel, message):
    with pytest.raises(ValueError, match=message):
        SVC(kernel=kernel).fit(*blobs())


def test_what_cannot_take_a_composite_kernel_names_it(tmp_path):
    X, y = blobs()
    model = SVC(kernel=RBF() + Linear()).fit(X, y)
    for refused in (
        lambda: model.to_sklearn(),
        lambda: svmrs.compress(model, X),
        lambda: svmrs.save_libsvm_model(model, tmp_path / "model"),
        lambda: svmrs.shapley_values(model, X, X),
    ):
        with pytest.raises(ValueError, match="composite"):
            refused()

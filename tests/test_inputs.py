"""Every layout of the same data gives the same model, and bad input is refused by name."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, kkt_violation
from svmrs import SVC, SVR, NuSVC, OneClassSVM

X, y = blobs(300, 5)
X = np.round(4 * X).astype(float)


def untidy_csr(X):
    """Read-only, with int64 indices that are out of order and repeated."""
    rows, columns = np.nonzero(X[:, ::-1])
    columns = X.shape[1] - 1 - columns
    matrix = sp.csr_array(X.shape)
    matrix.data = np.repeat(X[rows, columns] / 2, 2)
    matrix.indices = np.repeat(columns, 2).astype(np.int64)
    matrix.indptr = 2 * np.searchsorted(rows, np.arange(len(X) + 1)).astype(np.int64)
    for part in (matrix.data, matrix.indices, matrix.indptr):
        part.flags.writeable = False
    return matrix


LAYOUTS = {
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "big-endian": lambda X: X.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "unaligned": lambda X: np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape),
    "list": lambda X: X.tolist(),
    "frame": pd.DataFrame,
    "mixed frame": lambda X: pd.DataFrame(X).astype({0: np.int8, 1: np.float32, 2: np.int64}),
    "nullable frame": lambda X: pd.DataFrame(X).convert_dtypes(),
    "sparse frame": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "untidy csr": untidy_csr,
    **{kind: lambda X, kind=kind: sp.coo_array(X).asformat(kind) for kind in ("csc", "lil", "dok")},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_agree(layout):
    expected = SVC(gamma=0.01).fit(X, y).decision_function(X)
    given = LAYOUTS[layout](X)
    assert_array_equal(SVC(gamma=0.01).fit(given, y).decision_function(given), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [2, 64, 149])
def test_wide_queries_in_column_order_give_the_same_bits(dtype, rows):
    samples = np.random.default_rng(0).normal(size=(149, 75)).astype(dtype)
    model = SVC().fit(samples, np.arange(149) % 3)
    for method in (model.predict, model.decision_function):
        assert_array_equal(method(np.asfortranarray(samples[:rows])), method(samples[:rows]))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_very_wide_data_stays_sparse(kernel):
    narrow = sp.random_array((300, 200), density=0.05, random_state=0, format="csr")
    wide = sp.csr_array((narrow.data, narrow.indices * 10**7, narrow.indptr), (300, 2 * 10**9))
    found, expected = (
        SVC(kernel=kernel, gamma=0.3, tol=1e-8).fit(M, y).decision_function(M)
        for M in (wide, narrow)
    )
    assert_allclose(found, expected, atol=1e-6)


def test_sparse_data_with_one_huge_column():
    dense = sp.random_array((400, 80), density=0.05, random_state=0).toarray()
    dense[:, 3] = 1.7e9 + np.arange(400) % 3
    labels = np.arange(400) % 2
    model = SVC(gamma=0.5).fit(sp.csr_array(dense), labels)
    assert kkt_violation(model, dense, labels) <= model.tol


def edited(array, index, value):
    array = np.array(array, dtype=type(value))
    array[index] = value
    return array


def broken(part, index, value, kind=sp.csr_array):
    matrix = kind(X)
    getattr(matrix, part)[index] = value
    return matrix


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (SVC(), (edited(X, (7, 2), np.nan), y), "X contains NaN at row 7, column 2"),
        (SVC(), (sp.csr_array(edited(X, (7, 2), -np.inf)), y), "infinity.*row 7, column 2"),
        (SVC(), (edited(X, (1, 0), 1e200), y), "1e200 at row 1, column 0"),
        (SVC(), (pd.DataFrame(X).assign(city="Oslo").rename(columns=str), y), "'Oslo'.*'city'"),
        (SVC(), (np.ma.masked_less(X, 0), y), "masked"),
        (SVC(), (X[:0], y[:0]), "0 sample"),
        (SVC(), (X[:, :0], y), "0 feature"),
        (SVC(), (X[:, 0], y), "2D array"),
        (SVC(), (X, y[1:]), "y has 299 values, but X has 300 samples"),
        (SVC(), (X, 0 * y), "at least 2 classes"),
        (SVC(), (X, edited(y, 4, np.nan)), "y contains NaN at row 4"),
        (SVC(), (X, [None, *map(str, y[1:])]), "None at row 0"),
        (SVC(), (X, pd.Series(y).astype("string").where(y > 0)), "<NA> at row 0"),
        (SVC(), (X, y.astype(object)), "Unknown label type"),
        (SVC(), (X, y + 0.5), "continuous"),
        (SVR(), (X, edited(y, 4, np.inf)), "y contains inf at row 4"),
        (SVR(), (X, ["high"] * 300), "y must be numeric.*high"),
        (SVC(), (X, y, edited(y, 9, np.nan)), "sample_weight contains NaN at index 9"),
        (SVC(), (X, y, edited(y, 9, -1.0)), "sample_weight contains -1.0 at index 9"),
        (SVC(), (X, y, y[1:]), r"sample_weight has the shape \(299,\)"),
        (OneClassSVM(), (X, y, 0 * y), "weights are zero"),
        (SVC(class_weight={0: -2}), (X, y), "class_weight contains -2"),
        (SVC(), (broken("indices", 3, 5), y), "broken CSR.*indices"),
        (SVC(), (broken("indices", 3, -1), y), "broken CSR.*indices"),
        (SVC(), (broken("indptr", 3, 10**6), y), "broken CSR.*indptr"),
        (SVC(), (broken("indices", 3, 10**6, sp.csc_array), y), "must be < 300"),
        (SVC(kernel="precomputed"), (X, y), "must be square, got 300x5"),
        (SVC(kernel="poly", degree=400, gamma=9), (X, y), "overflows.*lower gamma or degree"),
        (SVC(), (np.arange(3e3)[:, None], np.arange(3000)), "3000 classes.*regressor"),
        (SVC(C=0), (X, y), "'C' parameter of SVC must be a number > 0. Got 0"),
        (SVR(C=np.inf, kernel="linear"), (X, y), "within epsilon=0.1.*finite C"),
        (SVC(), (X * 1e-170, y), "tiny values"),
        (SVC(gamma="big"), (X, y), "'gamma' parameter.*Got 'big'"),
        (SVC(kernel="gauss"), (X, y), "'kernel' parameter.*Got 'gauss'"),
        (SVC(tol=np.nan), (X, y), "'tol' parameter"),
        (SVC(n_jobs=0), (X, y), "'n_jobs' parameter"),
        (NuSVC(nu=1.5), (X, y), "'nu' parameter"),
    ],
)
def test_bad_input_is_refused_with_its_cause(model, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*arguments)
    assert not [name for name in vars(model) if name.endswith("_")]


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        (X[:, :4], "X has 4 features, but SVC is expecting 5"),
        (edited(X, (2, 1), np.nan), "NaN at row 2, column 1"),
        (X * 1e120, "overflows"),
    ],
)
def test_bad_queries_are_refused(queries, message):
    model = SVC(kernel="poly").fit(X, y)
    for method in (model.predict, model.decision_function):
        with pytest.raises(ValueError, match=message):
            method(queries)


@pytest.mark.parametrize("rows", [list(X), X.tolist()], ids=["arrays", "lists"])
def test_a_column_that_holds_a_vector_in_each_cell(rows):
    frame = pd.DataFrame({"embedding": rows})
    for given in (frame, frame["embedding"]):
        with pytest.raises(ValueError, match=r"X has an array .* np\.stack"):
            SVC().fit(given, y)
    assert SVC().fit(np.stack(frame["embedding"]), y).n_features_in_ == X.shape[1]

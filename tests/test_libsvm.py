"""LIBSVM's data files, and its model files from Python."""

import bz2
import gzip
import lzma
import shutil
import subprocess

import numpy as np
import pytest
import scipy.sparse as sp
import svmrs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_svmlight_file, make_blobs
from svmrs import SVC, SVR, NuSVC, NuSVR, OneClassSVM, kernels, read_libsvm, write_libsvm

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-train"), reason="needs LIBSVM's tools")
CLEAN = b"1 1:0.5 3:3504\n-1 2:-0.25\n2\n"
TABLE, LABELS = [[0.5, 0, 3504], [0, -0.25, 0], [0, 0, 0]], [1, -1, 2]
X, y = make_blobs(120, n_features=4, centers=4, cluster_std=5, random_state=1)
X, y = X / 10, np.array([7, -2, 30, 0])[y]


@pytest.fixture
def file(tmp_path):
    def make(content, name="data"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return make


SPELLINGS = {
    "clean": CLEAN,
    "comments": b"# made by hand\n" + CLEAN.replace(b"\n", b" # 9:9, \xe9\n"),
    "qid": b"1 qid:4 1:0.5 3:3504\n-1 qid:4 2:-0.25\n2 qid:5\n",
    "CRLF": CLEAN.replace(b"\n", b"\r\n"),
    "CR": CLEAN.replace(b"\n", b"\r"),
    "byte-order mark": CLEAN.decode().encode("utf-8-sig"),
    "UTF-16": CLEAN.decode().encode("utf-16"),
    "tabs": CLEAN.replace(b" ", b"\t"),
    "spaces": b" " + CLEAN.replace(b" ", b"  ").replace(b"\n", b" \n"),
    "blank lines": b"\n" + CLEAN.replace(b"\n", b"\n \n"),
    "no final newline": CLEAN[:-1],
    "numbers": b"+1 01:.5 2:0 3:3504.\n-1.0 2:-2.5E-1\n2e0 3:-0\n",
    "aligned values": b"1 1:  0.5 3:\t3504\n-1 2: -0.25\n2\n",
    "signed indices": b"1 +1:0.5 +3: 3504\n-1 0000000000000000002:-0.25\n2\n",
    "hexadecimal": b"0x1 1:0x1p-1 3:0X1.B6P+11\n-0x1p0 2:-0x.4\n2\n",
    "zero-based": b"1 0:0.5 2:3504\n-1 1:-0.25\n2\n",
    "gzip": gzip.compress(CLEAN),
    "bzip2": bz2.compress(CLEAN),
    "xz": lzma.compress(CLEAN),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_files_as_people_have_them(content, file):
    table, labels = read_libsvm(file(content))
    assert table.format == "csr"
    assert (table.toarray().tolist(), labels.tolist()) == (TABLE, LABELS)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1,0.5,3", "looks like CSV"),
        (b"1 0.5 3", 'expected index:value, found "0.5"'),
        (b"1,2 1:3", "multilabel"),
        (b"1:3 2:4", "not with a label"),
        (b"cat 1:3", 'label "cat"'),
        (b"nan 1:3", "not a finite number"),
        (b"1 1:1e999", "not a finite number"),
        (b"1 1:0,5", "not a finite number"),
        (b"1 1:", "not a finite number"),
        (b"1 1: 2:3", "not a finite number"),
        (b"1 1:0x", "not a finite number"),
        (b"1 1:0x1p9999", "not a finite number"),
        (b"1 -1:3", "whole number"),
        (b"1 99999999999999999999:3", "too large"),
        (b"1 2147483647:3", "too large"),
        (b"1 2:3 2:4", "index 2 follows 2"),
        (b"\x93NUMPY\x01\x00", "binary"),
    ],
)
def test_anything_else_names_the_file_the_line_and_the_cause(line, cause, file):
    with pytest.raises(ValueError, match=f"data: line 3: .*{cause}"):
        read_libsvm(file(b"1 1:1\r\n\r\n" + line))


@pytest.mark.parametrize(
    ("content", "cause"), [(b"# nothing\n", "no samples"), (gzip.compress(CLEAN)[:-9], "truncated")]
)
def test_files_without_a_line_to_blame(content, cause, file):
    with pytest.raises(ValueError, match=f"data: .*{cause}"):
        read_libsvm(file(content))


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        (b"1 1:1 3:1", b"1 2:5", [[1, 0, 1], [0, 5, 0]]),
        (b"1 1:1", b"1 3:5", [[1, 0, 0], [0, 0, 5]]),
        (b"1 0:1 2:1", b"1 1:5", [[1, 0, 1], [0, 5, 0]]),
        (b"1 1:1 2:1", b"1 0:5", [[0, 1, 1], [5, 0, 0]]),
    ],
)
def test_files_read_together_share_their_columns(train, test, expected, file):
    first, _, second, _ = read_libsvm(file(train), file(test, "test"))
    assert sp.vstack([first, second]).toarray().tolist() == expected


def test_a_file_read_to_match_another_never_guesses_its_base(file):
    assert read_libsvm(file(CLEAN), n_features=3)[0].toarray().tolist() == TABLE
    with pytest.raises(ValueError, match="pass zero_based"):
        read_libsvm(file(CLEAN), n_features=4)
    assert read_libsvm(file(CLEAN), n_features=4, zero_based=True)[0][0, 1] == 0.5
    assert read_libsvm(file(CLEAN), n_features=4, zero_based=False)[0].shape == (3, 4)
    with pytest.warns(UserWarning, match="dropped 1 values"):
        narrow, _ = read_libsvm(file(CLEAN), n_features=2, zero_based=False)
    assert narrow.toarray().tolist() == [row[:2] for row in TABLE]
    with pytest.raises(ValueError, match="line 2: there is an index 0"):
        read_libsvm(file(b"1 1:1\n1 0:1"), zero_based=False)


@pytest.mark.parametrize("name", ["data", "data.gz"])
@pytest.mark.parametrize("zero_based", [False, True])
def test_written_numbers_read_back_exactly(name, zero_based, tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 9)) * 10.0 ** rng.integers(-300, 300, (200, 9))
    values[:, 1], values[:, 2] = rng.integers(0, 2**53, 200) >> rng.integers(0, 53, 200), 0
    write_libsvm(values[:, 1:], values[:, 0], tmp_path / name, zero_based=zero_based)
    for read in read_libsvm, load_svmlight_file:
        table, labels = read(tmp_path / name, zero_based=zero_based)
        assert_array_equal(np.column_stack([labels, table.toarray()]), values)


@pytest.mark.parametrize(
    ("table", "labels", "cause"),
    [
        ([[1, np.nan]], [1], "NaN at row 0, column 1"),
        ([[1]], ["cat"], "numeric"),
        ([[1]], [np.inf], "y contains inf"),
        ([[1]], [1, 2], "y has 2 values"),
    ],
)
def test_what_a_data_file_cannot_hold_is_refused(table, labels, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        write_libsvm(table, labels, tmp_path / "data")
    assert not list(tmp_path.iterdir())


FITS = {
    "classes": lambda: SVC(probability=True, random_state=0).fit(X, y),
    "pair": lambda: NuSVC(kernel="poly", coef0=1, probability=True, random_state=0).fit(X, y % 2),
    "absent class": lambda: SVC(kernel="linear").fit(X, y, y != 0),
    "regression": lambda: SVR(kernel="sigmoid", gamma=0.1).fit(sp.csr_matrix(X), y),
    "nu regression": lambda: NuSVR().fit(X, y),
    "no support": lambda: SVR(epsilon=99).fit(X, y),
    "constant": lambda: OneClassSVM(kernel=kernels.Linear(3.0)).fit(X + 0.1),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_a_model_file_reads_back(fit, tmp_path):
    model = fit()
    svmrs.save_libsvm_model(model, tmp_path / "model")
    loaded = svmrs.load_libsvm_model(tmp_path / "model", n_features=4)
    svmrs.save(loaded, tmp_path / "saved")
    for copy in loaded, svmrs.load(tmp_path / "saved"):
        assert type(copy) is type(model)
        assert_allclose(copy.predict(X), model.predict(X), atol=1e-10)
        if hasattr(model, "predict_proba"):
            assert_allclose(copy.predict_proba(X), model.predict_proba(X), atol=1e-10)


@needs_libsvm
@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_svm_predict_agrees_with_the_estimator(fit, tmp_path):
    model = fit()
    write_libsvm(X, y, tmp_path / "data")
    svmrs.save_libsvm_model(model, tmp_path / "model")
    subprocess.run(
        ["svm-predict", "-q", "data", "model", "out"], cwd=tmp_path, check=True, timeout=60
    )
    assert_allclose(np.loadtxt(tmp_path / "out"), model.predict(X), atol=1e-10)


@needs_libsvm
@pytest.mark.parametrize("labels", [y, y % 2, 1 - y % 2], ids=["four", "pair", "other pair"])
@pytest.mark.parametrize("kernel", ["0", "2", "4"])
def test_the_estimator_agrees_with_svm_predict(labels, kernel, tmp_path):
    queries = X @ X.T if kernel == "4" else X
    table = np.column_stack([np.arange(len(X)) + 1, queries]) if kernel == "4" else X
    write_libsvm(table, labels, tmp_path / "data", zero_based=kernel == "4")
    for command in (
        f"svm-train -q -b 1 -t {kernel} data model",
        "svm-predict -q data model votes",
        "svm-predict -q -b 1 data model shares",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True, timeout=60)
    model = svmrs.load_libsvm_model(tmp_path / "model", n_features=queries.shape[1])
    assert_array_equal(model.predict(queries), np.loadtxt(tmp_path / "votes"))
    header, *rows = (tmp_path / "shares").read_text().splitlines()
    columns = [header.split().index(str(label)) for label in model.classes_]
    assert_allclose(model.predict_proba(queries), np.loadtxt(rows)[:, columns], atol=5e-3)


MODEL = b"""svm_type c_svc
kernel_type rbf
gamma 1
nr_class 2
total_sv 2
rho 0
label 1 2
nr_sv 1 1
SV
1 1:1
-1 2:1
"""


@pytest.mark.parametrize("labels", [b"1 2", b"2 1"])
def test_a_decision_of_zero_goes_to_the_second_label_as_in_libsvm(labels, file):
    model = svmrs.load_libsvm_model(file(MODEL.replace(b"label 1 2", b"label " + labels)))
    first, second = map(int, labels.split())
    assert model.classes_.tolist() == [1, 2]
    assert model.predict([[1, 0], [0, 1], [99, 99]]).tolist() == [first, second, second]


def test_a_model_file_that_may_be_cut_in_its_last_line_warns(file):
    with pytest.warns(UserWarning, match="may be truncated"):
        assert svmrs.load_libsvm_model(file(MODEL[:-1])).n_features_in_ == 2


def test_a_linear_model_may_be_one_weight_vector(file):
    text = b"svm_type nu_svr\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho 1\nSV\n2 1:3 2:4\n"
    assert svmrs.load_libsvm_model(file(text)).predict([[1, 10]]).tolist() == [85]


@pytest.mark.parametrize(
    ("kind", "line"),
    [(b"epsilon_svr", b"probA 0.25"), (b"one_class", b"prob_density_marks 1 2 3 4 5 6 7 8 9 10")],
)
def test_probabilities_without_classes_survive_every_format(kind, line, file):
    text = MODEL.replace(b"c_svc", kind).replace(b"label 1 2\nnr_sv 1 1", line)
    path = file(text)
    svmrs.save(svmrs.load_libsvm_model(path), path)
    svmrs.save_libsvm_model(svmrs.load(path), path)
    assert path.read_bytes() == text


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"-1 2:1\n", b"", "truncated"),
        (b"total_sv 2", b"total_sv 2000000000", "but 2 support vectors follow"),
        (b"nr_class 2", b"nr_class 2000000000", "line 6: rho has 1 values"),
        (b"nr_sv 1 1", b"nr_sv 2 1", "adds up to 3"),
        (b"gamma 1\n", b"", "no line `gamma`"),
        (b"rbf", b"chi", 'line 2: kernel_type has "chi"'),
        (b"label 1 2", b"label 1 1", "same label"),
        (b"1 1:1", b"1:1", "line 10: expected 1 coefficients"),
        (b"svm_type", b"solver_type", "LIBLINEAR"),
    ],
)
def test_a_damaged_model_file_names_the_cause(old, new, cause, file):
    with pytest.raises(ValueError, match=f"data: .*{cause}"):
        svmrs.load_libsvm_model(file(MODEL.replace(old, new)))


@pytest.mark.parametrize(
    ("model", "labels", "name"),
    [
        (SVC(kernel="laplace"), y, "laplace kernel"),
        (SVC(kernel=lambda a, b: a @ b.T), y, "kernel <function"),
        (SVC(multi_class="ovr"), y, "one-vs-rest"),
        (SVC(break_ties=True), y, "break_ties"),
        (SVC(), np.where(y > 0, "cat", "dog"), "label 'cat'"),
        (SVC(), y + 2**40, "label 1099511627774"),
    ],
)
def test_what_a_model_file_cannot_hold_is_refused_by_name(model, labels, name, tmp_path):
    with pytest.raises(ValueError, match=name):
        svmrs.save_libsvm_model(model.fit(X, labels), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@needs_libsvm
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array, sp.coo_matrix])
def test_libsvm_reads_a_written_kernel_matrix_with_zeros(form, tmp_path):
    words = 1.0 * (np.random.default_rng(0).random((120, 40)) < 0.08)
    labels, gram = 1 * (words[:, :20].sum(1) > words[:, 20:].sum(1)), words @ words[:80].T
    table = np.column_stack([np.arange(120) + 1, gram])
    for name, rows in ("train", slice(80)), ("test", slice(80, None)):
        write_libsvm(form(table[rows]), labels[rows], tmp_path / name, zero_based=True)
    for command in "svm-train -q -t 4 -e 1e-7 train model", "svm-predict -q test model out":
        subprocess.run(command.split(), cwd=tmp_path, check=True, timeout=60)
    model = SVC(kernel="precomputed", tol=1e-7).fit(gram[:80], labels[:80])
    assert_array_equal(np.loadtxt(tmp_path / "out"), model.predict(gram[80:]))


def test_only_dense_features_keep_their_zeros(tmp_path):
    write_libsvm([[3, 0], [0, 2]], [1, 2], tmp_path / "dense")
    write_libsvm(sp.csr_array([[3, 0], [0, 2]]), [1, 2], tmp_path / "sparse", zero_based=True)
    assert (tmp_path / "dense").read_text() == "1 1:3 2:0\n2 1:0 2:2\n"
    assert (tmp_path / "sparse").read_text() == "1 0:3\n2 1:2\n"


def test_an_imported_model_claims_no_certificate(file):
    model = svmrs.load_libsvm_model(file(MODEL))
    assert np.isnan([model.kkt_violation_, model.objective_, model.duality_gap_]).all()

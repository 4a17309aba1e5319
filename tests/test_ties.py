"""A decision of exactly zero, or a tied vote, has the same class wherever the model goes."""

import itertools
import pickle
import shutil
import subprocess
import warnings

import numpy as np
import pytest
import svmrs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import get_scorer
from svmrs import SVC, NuSVC, OneClassSVM

pytestmark = [
    pytest.mark.skipif(not shutil.which("svm-train"), reason="needs LIBSVM's tools"),
    pytest.mark.filterwarnings(
        "ignore:Attribute `prob:FutureWarning", "ignore::DeprecationWarning"
    ),
]
LINE = np.arange(-2.0, 9)[:, None]
FAR = np.array([[0.0], [100], [200], [300], [1000], [-1000]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def svm_predict(queries, *flags):
    svmrs.write_libsvm(queries, np.zeros(len(queries)), "queries")
    subprocess.run(["svm-predict", "-q", *flags, "queries", "model", "out"], check=True, timeout=60)
    return np.loadtxt("out", skiprows=1 if flags else 0)


def onnx_predict(twin, queries):
    skl2onnx, runtime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    rows = queries.astype(np.float32)
    graph = skl2onnx.to_onnx(twin, rows[:1]).SerializeToString()
    session = runtime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    return np.ravel(session.run(None, {"X": rows})[0])


def assert_labels_everywhere(model, queries, labels):
    svmrs.save(model, "saved")
    svmrs.save_libsvm_model(model, "model")
    imported = svmrs.load_libsvm_model("model", n_features=queries.shape[1])
    assert_array_equal(svm_predict(queries), labels)
    for copy in model, svmrs.load("saved"), pickle.loads(pickle.dumps(model)), imported:
        assert_array_equal(copy.predict(queries), labels)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "scikit-learn gives a tied vote")
            twin = copy.to_sklearn()
        assert_array_equal(twin.predict(queries), labels)
        assert_array_equal(onnx_predict(twin, queries), labels)


TIES = {
    "pair, far": (SVC(gamma=1), FAR[:2], [0, 1], FAR),
    "classes, far": (SVC(gamma=1), FAR[:4], [5, 2, 9, 7], FAR),
    "nu, far": (NuSVC(gamma=1), FAR[:3], [2, 1, 0], FAR),
    "pair, midway": (SVC(kernel="linear"), [[0], [2]], [0, 1], LINE),
    "reversed pair, midway": (SVC(kernel="linear"), [[2], [4]], [1, 0], LINE),
    "classes, midway": (SVC(kernel="linear"), [[0], [2], [4]], [1, 0, 2], LINE),
}


@pytest.mark.parametrize(("model", "X", "y", "queries"), TIES.values(), ids=TIES)
def test_a_decision_of_zero_keeps_its_class(model, X, y, queries):
    assert (model.fit(X, y)._predict(queries, "decisions") == 0).any()
    assert_labels_everywhere(model, queries, model.predict(queries))


def test_a_one_class_decision_of_zero_stays_an_inlier():
    model = OneClassSVM(kernel="linear").fit([[2], [4]], None)
    boundary = model.offset_[:, None] / model.coef_
    assert model.decision_function(boundary) == 0
    assert_labels_everywhere(model, np.r_[boundary, [[1], [3]]], [1, -1, 1])


@pytest.mark.parametrize("labels", [*itertools.permutations([1, 2, 3]), (1, 2), (2, 1)], ids=str)
@pytest.mark.parametrize("kernel", ["0", "2"])
def test_libsvms_zeros_keep_their_class(labels, kernel):
    X, queries = (LINE[2:7:2], LINE) if kernel == "0" else (FAR, FAR)
    svmrs.write_libsvm(X[: len(labels)], labels, "rows")
    subprocess.run(["svm-train", "-q", "-t", kernel, "rows", "model"], check=True, timeout=60)
    model = svmrs.load_libsvm_model("model")
    assert model.classes_.tolist() == sorted(labels)
    assert_labels_everywhere(model, queries, svm_predict(queries))


def test_libsvms_one_class_zero_stays_an_outlier():
    svmrs.write_libsvm([[2], [4]], [1, 1], "rows")
    subprocess.run(
        ["svm-train", "-q", "-s", "2", "-t", "0", "rows", "model"], check=True, timeout=60
    )
    labels = svm_predict(LINE)
    assert labels[LINE[:, 0] == 2] == -1
    assert_labels_everywhere(svmrs.load_libsvm_model("model"), LINE, labels)


def test_an_imported_model_has_sorted_classes_and_libsvms_tied_votes():
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(2, 200, 3)).round(2)
    y = np.r_[30, -2, 7, 0, rng.choice([30, -2, 7, 0], 196)]
    svmrs.write_libsvm(X, y, "rows")
    subprocess.run(
        ["svm-train", "-q", "-c", "100", "-b", "1", "rows", "model"], check=True, timeout=60
    )
    model, labels = svmrs.load_libsvm_model("model"), svm_predict(queries)
    assert model.classes_.tolist() == [-2, 0, 7, 30]
    first_of_sorted = model.classes_[np.rint(model.decision_function(queries)).argmax(axis=1)]
    assert (first_of_sorted != labels).any()
    shares = svm_predict(queries, "-b", "1")[:, 1:]
    assert_allclose(model.predict_proba(queries)[:, model.tie_order_], shares, atol=5e-3)
    assert_labels_everywhere(model, queries, labels)
    assert_allclose(svm_predict(queries, "-b", "1")[:, 1:], shares, atol=1e-6)
    with pytest.warns(UserWarning, match="the LIBSVM file's order"):
        assert_allclose(model.to_sklearn().predict_proba(queries), shares, atol=5e-3)
    assert 0 < get_scorer("roc_auc_ovr")(model, X, y) < 1
    assert not hasattr(model.fit(X, y), "tie_order_")


def test_break_ties_is_kept_or_named():
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(2, 200, 3))
    model = SVC(C=100).fit(X, rng.integers(4, size=200))
    by_votes = model.predict(queries)
    labels = model.set_params(break_ties=True).predict(queries)
    assert (labels != by_votes).any()
    with pytest.warns(UserWarning, match="skl2onnx ignores it"):
        assert_array_equal(model.to_sklearn().predict(queries), labels)
    with pytest.raises(ValueError, match="break_ties"):
        svmrs.save_libsvm_model(model, "model")

"""to_sklearn, and ONNX through it."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
import svmrs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import make_blobs
from svmrs import SVC, SVR, NuSVC, NuSVR, OneClassSVM, kernels

X, y = make_blobs(300, n_features=4, centers=4, cluster_std=5, random_state=1)
X, QUERIES, y = X[:150] / 10, X[150:].astype(np.float32) / 10, y[:150]
NAMES = np.array(["ash", "elm", "fir", "oak"])[y]

FITS = {
    "classes": lambda: SVC().fit(X, NAMES),
    "calibrated": lambda: SVC(probability=True, random_state=0).fit(X, y),
    "pair": lambda: NuSVC(kernel="poly", probability=True, random_state=0).fit(X, y % 2),
    "sparse": lambda: SVC(kernel="linear").fit(sp.csr_matrix(X), y),
    "sparse pair": lambda: SVC().fit(sp.csr_matrix(X), y % 2),
    "regression": lambda: SVR(kernel=kernels.RBF(sigma=2.0)).fit(X, y),
    "sparse regression": lambda: NuSVR(kernel="sigmoid", gamma=0.1).fit(sp.csr_matrix(X), y),
    "one class": lambda: OneClassSVM(nu=0.2).fit(X),
    "constant": lambda: OneClassSVM(kernel=kernels.Linear(3.0)).fit(X + 1),
    "linear": lambda: svmrs.LinearSVC().fit(X, NAMES),
    "linear regression": lambda: svmrs.LinearSVR().fit(X, y),
    "search": lambda: svmrs.SVCCV(Cs=[1, 4], gammas=[1]).fit(X, y),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_the_twin_predicts_the_same(fit):
    model = fit()
    twin = model.to_sklearn()
    assert type(twin) is getattr(svm, type(model).__name__.removesuffix("CV"))
    for name in "predict", "decision_function", "score_samples", "predict_proba":
        if hasattr(model, name):
            ours, theirs = getattr(model, name)(QUERIES), getattr(twin, name)(QUERIES.astype(float))
            if ours.dtype.kind == "f":
                assert_allclose(theirs, ours, atol=5e-3 if name == "predict_proba" else 1e-9)
            else:
                assert_array_equal(theirs, ours)


@pytest.mark.filterwarnings("ignore:Attribute `prob:FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_onnx_predicts_the_same(fit):
    skl2onnx, runtime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    model = fit()
    graph = skl2onnx.to_onnx(model.to_sklearn(), QUERIES[:1])
    session = runtime.InferenceSession(
        graph.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    found, expected = np.ravel(session.run(None, {"X": QUERIES})[0]), model.predict(QUERIES)
    if expected.dtype.kind == "f":
        assert_allclose(found, expected, atol=1e-4)
    else:
        assert found.tolist() == expected.tolist()


def test_feature_names_and_a_precomputed_kernel_carry_over():
    frame = pd.DataFrame(X, columns=list("abcd"))
    assert SVC().fit(frame, y).to_sklearn().feature_names_in_.tolist() == list("abcd")
    model, gram = SVC(kernel="precomputed").fit(X @ X.T, y), QUERIES @ X.T
    assert_array_equal(model.to_sklearn().predict(gram), model.predict(gram))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (SVC(kernel="laplace"), "no kernel 'laplace'"),
        (SVC(kernel=lambda a, b: a @ b.T), "no kernel <function"),
        (SVC(multi_class="ovr"), "one-vs-one"),
        (SVC(class_weight={0: 0}), "zero weight"),
    ],
)
def test_what_scikit_learn_lacks_is_refused(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y).to_sklearn()


def test_a_twin_that_disagrees_is_never_returned(monkeypatch):
    monkeypatch.setattr(svm.SVR, "predict", lambda self, X: np.zeros(len(X)))
    with pytest.raises(RuntimeError, match=r"could not reproduce this SVR.*predict differs"):
        SVR().fit(X, y).to_sklearn()


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="needs the setting")
@pytest.mark.parametrize("name", ["sparse", "sparse pair", "sparse regression"])
def test_the_twin_of_a_sparse_model_under_sparse_arrays(name):
    with sklearn.config_context(sparse_interface="sparray"):
        model = FITS[name]()
        assert_allclose(model.to_sklearn().predict(sp.csr_array(X)), model.predict(X), atol=1e-9)

"""ONNX graphs, run by onnxruntime, and C headers, compiled, give what Python gives."""

import ctypes
import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
import skl2onnx
import svmrs
from deployed import PIPELINES, blobs, fitted_pipeline
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from svmrs import SVC, kernels
from svmrs._explain.fitted import Fitted

X, Y, T = blobs()
VALUES = np.sin(X[:, 0]) + X[:, 1]
COMPILER = shutil.which("cc")
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Wshadow", "-Werror"]
TOLERANCE = {"float32": 2e-4, "float64": 1e-9}


def run_graph(graph, rows):
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"X": rows}), strict=True))


def through_onnx(model, rows, dtype, folder):
    graph = svmrs.to_onnx(model, dtype=dtype)
    onnx.checker.check_model(graph, full_check=True)
    return run_graph(graph, np.asarray(rows, dtype))


def through_c(model, rows, dtype, folder):
    if COMPILER is None or sys.platform == "win32":
        pytest.skip("needs a C compiler")
    svmrs.to_c(model, folder / "m.h", name="m", dtype=dtype)
    fitted, real = Fitted(model), "float" if dtype == "float32" else "double"
    calibrated = hasattr(model, "predict_proba")
    (folder / "m.c").write_text(
        f"""#include "m.h"
        #include "m.h"
        void run(const {real} *x, int rows, {real} *predicted, {real} *decisions, {real} *p) {{
            for (int i = 0; i < rows; i++, x += M_FEATURES) {{
                predicted[i] = m_predict(x);
                m_decisions(x, decisions + i * M_DECISIONS);
                {"m_probabilities(x, p + i * M_CLASSES);" if calibrated else "(void)p;"}
            }}
        }}"""
    )
    command = [COMPILER, *STRICT, "-O1", "-shared", "-fPIC", "m.c", "-o", "m.so", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    classes = getattr(model, "classes_", ())
    machines = len(np.atleast_1d(fitted.svm.intercept_))
    rows = np.ascontiguousarray(rows, dtype)
    outputs = [np.zeros((len(rows), width), dtype) for width in (1, machines, len(classes))]
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in (rows, *outputs)]
    ctypes.CDLL(str(folder / "m.so")).run(pointers[0], len(rows), *pointers[1:])
    predicted = outputs[0].ravel()
    if fitted.task == "values":
        return {"prediction": predicted}
    found = {"label": classes[predicted.astype(int)] if len(classes) else predicted}
    return found | {"machines": outputs[1]} | ({"probabilities": outputs[2]} if calibrated else {})


@pytest.fixture(params=[through_onnx, through_c], ids=["onnx", "c"])
def agrees(request, tmp_path_factory):
    def check(model, rows=T, dtype="float32", tolerance=None):
        # A library that is loaded again from the same path would be the old one.
        found = request.param(model, rows, dtype, tmp_path_factory.mktemp("export"))
        fitted, tolerance = Fitted(model), tolerance or TOLERANCE[dtype]
        if fitted.task != "values":
            np.testing.assert_array_equal(found.pop("label"), model.predict(rows))
        assert ("probabilities" in found) == hasattr(model, "predict_proba")
        for name, values in found.items():
            methods = {"prediction": "predict", "probabilities": "predict_proba"}
            if name == "machines":
                expected = fitted.decisions(fitted.transform(rows))
            else:
                expected = getattr(model, methods.get(name, "decision_function"))(rows)
            assert values.shape == expected.shape
            np.testing.assert_allclose(values, expected, rtol=tolerance, atol=tolerance)

    return check


CALIBRATED = {"probability": True, "random_state": 0}
ESTIMATORS = {
    "two classes": (SVC(**CALIBRATED), Y == 1),
    "pairs": (SVC(**CALIBRATED), np.array(["a", "b", "ç", "d"])[Y]),
    "pairs shown": (SVC(decision_function_shape="ovo"), Y * 7 - 3),
    "one-vs-rest": (SVC(multi_class="ovr", **CALIBRATED), Y.astype(float)),
    "nu": (svmrs.NuSVC(nu=0.3), Y),
    "linear kernel": (SVC(kernel="linear", **CALIBRATED), Y),
    "regression": (svmrs.SVR(), VALUES),
    "no vectors": (svmrs.SVR(epsilon=100), VALUES),
    "nu regression": (svmrs.NuSVR(), VALUES),
    "one class": (svmrs.OneClassSVM(nu=0.2), None),
    "ball": (svmrs.SVDD(nu=0.2), None),
    "tuned one class": (svmrs.OneClassSVMCV(false_alarm_rate=0.1), None),
    "quantile": (svmrs.QuantileSVR(quantile=0.8), VALUES),
    "one class with a constant": (svmrs.OneClassSVM(kernel=kernels.Linear(2.0), nu=0.2), None),
    "LinearSVC": (svmrs.LinearSVC(), Y),
    "LinearSVC of two": (svmrs.LinearSVC(), Y % 2),
    "LinearSVR": (svmrs.LinearSVR(), VALUES),
    "search": (svmrs.SVCCV(Cs=[1, 2], gammas=[0.1], cv=2), Y),
    "GridSearchCV": (GridSearchCV(make_pipeline(StandardScaler(), SVC()), {}, cv=2), Y),
}


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator(name, dtype, agrees):
    model, y = ESTIMATORS[name]
    offset = 3 * ("constant" in name)
    agrees(model.fit(X + offset, y), T + offset, dtype)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Polynomial(3, coef0=-0.5),
        kernels.Sigmoid(0.05, -0.2),
        kernels.Laplace(),
        kernels.Laplace(metric="l1"),
        kernels.ANOVA(degree=2),
        kernels.Spline(),
        kernels.Tanimoto(),
        kernels.Intersection(),
        kernels.Chi2(),
        0.5 * kernels.RBF() + kernels.Columns(kernels.Linear(1.0), [4, 1]) * kernels.Laplace(),
    ],
    ids=repr,
)
def test_every_kernel(kernel, dtype, agrees):
    agrees(SVC(kernel=kernel, C=0.4).fit(abs(X) / 3, Y), abs(T) / 3, dtype)


def test_a_precomputed_kernel(agrees):
    agrees(SVC(kernel="precomputed").fit(kernels.RBF()(X), Y), kernels.RBF()(T, X))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_compressed_models(kernel, agrees):
    model = SVC(kernel=kernel, **CALIBRATED).fit(X, Y, sample_weight=Y != 2)
    agrees(svmrs.compress(model, X, n_vectors=3))


def test_sparse_vectors(agrees):
    agrees(SVC().fit(sp.csr_array(X * (X > 0)), Y))


@pytest.mark.parametrize("name", PIPELINES)
def test_every_step(name, agrees):
    agrees(*fitted_pipeline(name), dtype="float64" if len(name) % 2 else "float32")


@pytest.mark.parametrize("break_ties", [False, True])
def test_tied_votes(break_ties, agrees):
    labels = np.random.default_rng(0).integers(5, size=len(X))
    model = SVC(break_ties=break_ties).fit(X, labels)
    votes = np.sort(np.rint(model.decision_function(T)))
    assert (votes[:, -1] == votes[:, -2]).sum() > 5
    agrees(model, dtype="float64")


@pytest.mark.parametrize("classes", [2, 3])
def test_decisions_of_exactly_zero(classes, agrees):
    model = SVC(gamma=50).fit(np.eye(classes) * 10, np.arange(classes))
    far = np.full((1, classes), 100.0)
    assert not Fitted(model).decisions(far).any()
    agrees(model, far)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_a_class_of_zero_weight(multi_class, agrees):
    agrees(SVC(multi_class=multi_class, **CALIBRATED).fit(X, Y, sample_weight=Y != 1))


NOISE = np.random.default_rng(0).integers(2, size=len(X))
FRAGILE = {
    "large C": (SVC(C=1e7, gamma=0.02), X[:, :2], NOISE),
    "far": (SVC(), X + 1e6, Y),
    "far and scaled": (make_pipeline(StandardScaler(), SVC()), X + 1e6, Y),
    "far and linear": (svmrs.LinearSVC(), X + 1e6, Y),
    "far targets": (svmrs.SVR(), X, VALUES + 1e7),
}


@pytest.mark.parametrize("name", FRAGILE)
def test_float32_never_differs_in_silence(name, agrees, tmp_path):
    model, rows, y = FRAGILE[name]
    model.fit(rows, y)
    for given in (None, rows):
        with pytest.warns(UserWarning, match='dtype="float64"'):
            svmrs.to_onnx(model, X=given)
        with pytest.warns(UserWarning, match='dtype="float64"'):
            svmrs.to_c(model, tmp_path / "m.h", X=given)
    agrees(model, rows, "float64", tolerance=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel="linear"),
        make_pipeline(StandardScaler(), SVC(kernel="linear")),
        svmrs.LinearSVC(loss="hinge", tol=1e-10),
    ],
    ids=["kernel", "scaled", "hinge"],
)
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_rows_on_the_boundary_never_differ_in_silence(model, dtype, tmp_path):
    cells = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], dtype=float)
    rows, y = cells.repeat(20, axis=0), np.r_[[0] * 20, [0, 1] * 20, [1] * 20]
    assert abs(model.fit(rows, y).decision_function(cells[1:3])).max() < 1e-13
    for given in (None, rows):
        with pytest.warns(UserWarning, match="exactly between two classes"):
            svmrs.to_onnx(model, dtype=dtype, X=given)
        with pytest.warns(UserWarning, match="exactly between two classes"):
            svmrs.to_c(model, tmp_path / "m.h", dtype=dtype, X=given)


def test_a_zero_row_without_an_intercept_is_no_tie(agrees):
    model = svmrs.LinearSVC(fit_intercept=False, C=1e4).fit(X / 100, Y % 2)
    agrees(model, np.vstack([T / 100, np.zeros(6)]))


WHOLE = {
    "search with a preprocessor": svmrs.SVCCV(
        Cs=[1], gammas=[0.1], cv=2, preprocessor=make_pipeline(SimpleImputer(), StandardScaler())
    ),
    "calibrated LinearSVC": make_pipeline(
        SimpleImputer(), StandardScaler(), svmrs.LinearSVC(**CALIBRATED)
    ),
}


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", WHOLE)
def test_the_whole_way_from_a_fit_to_an_export(name, classes, agrees, tmp_path):
    rows, new = 30 * X + 100, 30 * T + 100
    rows[::9, 2], new[::4, 2] = np.nan, np.nan
    model = clone(WHOLE[name]).fit(rows, np.array(list("dcba"))[Y % classes])
    small = svmrs.compress(model, rows, n_vectors=12)
    assert np.mean(small.predict(new) != model.predict(new)) < 0.08
    for original in (model, small):
        svmrs.save(original, tmp_path / "model")
        loaded = svmrs.load(tmp_path / "model")
        for method in ("predict", "decision_function", "predict_proba"):
            assert hasattr(loaded, method) == hasattr(model, method)
            if hasattr(model, method):
                found, wanted = (getattr(each, method)(new) for each in (loaded, original))
                np.testing.assert_array_equal(found, wanted)
        agrees(loaded, new)


def test_refusals(tmp_path):
    path = tmp_path / "m.h"
    for export in (svmrs.to_onnx, lambda model, **options: svmrs.to_c(model, path, **options)):
        with pytest.raises(ValueError, match="'bessel'"):
            export(SVC(kernel="bessel").fit(X, Y))
        with pytest.raises(ValueError, match="Python function"):
            export(SVC(kernel=lambda a, b: a @ b.T).fit(X, Y))
        with pytest.raises(TypeError, match="PolynomialFeatures"):
            export(make_pipeline(PolynomialFeatures(), SVC()).fit(X, Y))
        with pytest.raises(ValueError, match="not fitted"):
            export(SVC())
        with pytest.raises(ValueError, match="dtype"):
            export(SVC().fit(X, Y), dtype="float16")
        with pytest.raises(ValueError, match="overflow float32"):
            export(SVC().fit(X * 1e40, Y))
    for name in ("", "1st", "a b", "x(){};", "model\n"):
        with pytest.raises(ValueError, match="identifier"):
            svmrs.to_c(SVC().fit(X, Y), path, name=name)
    assert not path.exists()


@pytest.mark.skipif(COMPILER is None, reason="needs a C compiler")
def test_names_and_labels_stay_text(tmp_path):
    texts = ['"; int x; /*', "*/ ??/ \\", "$name\n#error é1", "%s %n", "a  b", "${NAME}"]
    model = SVC().fit(pd.DataFrame(X, columns=texts), np.array(texts)[Y])
    svmrs.to_c(model, tmp_path / "m.h", name="m")
    svmrs.to_c(svmrs.SVR().fit(X, VALUES), tmp_path / "other.h", name="other")
    (tmp_path / "m.c").write_text(
        """#include <stdio.h>
        #include "m.h"
        #include "other.h"
        int main(void) {
            float x[M_FEATURES] = {NAN};
            for (int k = 0; k < M_CLASSES; k++) printf("%s|", m_label(k));
            for (int k = 0; k < M_FEATURES; k++) printf("%s|", m_feature_name(k));
            return printf("%d", m_predict(x)) < 0;
        }"""
    )
    subprocess.run([COMPILER, *STRICT, "m.c", "-o", "m", "-lm"], cwd=tmp_path, check=True)
    shown = subprocess.check_output([tmp_path / "m"], encoding="utf-8")
    assert shown.split("|") == [*model.classes_, *texts, "-1"]
    stored = {item.key: json.loads(item.value) for item in svmrs.to_onnx(model).metadata_props}
    assert stored == {"feature_names": texts, "classes": model.classes_.tolist()}


@pytest.mark.parametrize("name", ["pairs", "nu", "regression", "one class", "LinearSVC", "search"])
def test_skl2onnx_converts_other_pipelines(name):
    estimator, y = ESTIMATORS[name]
    model = make_pipeline(PolynomialFeatures(), StandardScaler(), estimator).fit(X, y)
    rows = T.astype(np.float32)
    # The first conversion registers the class, and the second finds it registered.
    for options in ({id(estimator): {"zipmap": False}}, None):
        found = run_graph(skl2onnx.to_onnx(model, rows[:1], options=options), rows)
        if name == "regression":
            np.testing.assert_allclose(found["variable"].ravel(), model.predict(T), atol=1e-4)
            continue
        np.testing.assert_array_equal(found.pop("label"), model.predict(T))
        ((kind, values),) = found.items()
        method = model.predict_proba if kind == "probabilities" else model.decision_function
        np.testing.assert_allclose(values, method(T), atol=1e-4)


def test_skl2onnx_converts_a_kernel_with_a_loop():
    model = make_pipeline(StandardScaler(), SVC(kernel="laplace")).fit(X, Y)
    found = run_graph(skl2onnx.to_onnx(model, T[:1], options={"zipmap": False}), T)
    np.testing.assert_allclose(found["scores"], model.decision_function(T), atol=1e-9)

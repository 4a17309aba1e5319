"""Writes the models in tests/models, which every later release must open.

    python tests/kept_models.py            the saved files of the current format, in v<version>
    python tests/kept_models.py RELEASE    a release's pickles and saved files, in RELEASE

Never rewrite the folder of a format or release that has been published. Make pickles with the
oldest NumPy, SciPy and scikit-learn that we support, since those cannot read a newer one's.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import svmrs
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from svmrs import _core, kernels

KEPT = Path(__file__).parent / "models"
METHODS = ("predict", "decision_function", "predict_proba", "score_samples")
ESTIMATORS = [name for name in svmrs.__all__ if hasattr(getattr(svmrs, name), "to_sklearn")]

X = np.repeat([[4, 0], [0, 4], [1, 1]], 6, axis=0) + np.random.RandomState(0).rand(18, 2).round(2)
LABELS, VALUES = np.repeat(["east", "north", "home"], 6), np.sin(X[:, 0]) - X[:, 1]
QUERIES = np.array([[4.25, 0.25], [0.25, 4.25], [1.25, 1.25]])
LIBSVM_MODEL = """svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 3
total_sv 3
rho 0.1 -0.1 0.2
label 7 2 5
nr_sv 1 1 1
SV
1 1 1:4
-1 1 2:4
-1 -1 1:1 2:1
"""


def as_input(model, rows):
    return rows @ X.T if getattr(model, "kernel", None) == "precomputed" else rows


def targets(model):
    return LABELS if is_classifier(model) else VALUES


def fit(model, convert=np.asarray):
    return model.fit(convert(as_input(model, X)), targets(model))


def saveable(folder):
    """Every estimator, and each form that a model can take."""
    (folder / "libsvm").write_text(LIBSVM_MODEL)
    imported = svmrs.load_libsvm_model(folder / "libsvm")
    (folder / "libsvm").unlink()
    composite = 2 * kernels.Tanimoto() + kernels.Columns(kernels.RBF(), [1]) * kernels.Chi2(0.5)
    grids = {"Cs": [1, 4], "gammas": [0.5], "epsilons": [0.1], "cv": 2}
    models = {name: getattr(svmrs, name)() for name in ESTIMATORS}
    for model in models.values():
        model.set_params(**{key: grids[key] for key in grids.keys() & model.get_params().keys()})
    return {name: fit(model) for name, model in models.items()} | {
        "calibrated": fit(svmrs.SVC(probability=True, random_state=0, class_weight={"east": 2})),
        "one_vs_rest": fit(svmrs.SVC(multi_class="ovr"), np.float32),
        "precomputed": fit(svmrs.SVC(kernel="precomputed")),
        "kernel_object": fit(svmrs.SVR(kernel=kernels.Bessel(order=2.0))),
        "composite_on_bytes": fit(svmrs.SVC(kernel=composite), np.uint8),
        "linear_kernel": fit(svmrs.SVC(kernel=kernels.Linear(2.0))),
        "sparse_linear_kernel": fit(svmrs.SVR(kernel="linear"), sp.csr_matrix),
        "linear_ball": fit(svmrs.SVDD(kernel="linear")),
        "sparsified": fit(svmrs.LinearSVC(penalty="l1")).sparsify(),
        "imported": imported,
        "pipeline": fit(make_pipeline(StandardScaler(), svmrs.NuSVC())),
        "compressed": svmrs.compress(fit(svmrs.SVC()), X, n_vectors=3),
    }


def only_picklable():
    return {
        "callable": fit(svmrs.SVC(kernel=rbf_kernel)),
        "unconverged": fit(svmrs.LinearSVR(max_iter=1)),
    }


def plain(value):
    """A value as JSON, with the types that a user would notice."""
    if sp.issparse(value):
        return {"sparse": plain(value.toarray())}
    if isinstance(value, np.ndarray):
        return {"kind": value.dtype.kind, "values": plain(value.tolist())}
    if isinstance(value, Pipeline):
        return plain(value[-1])
    if isinstance(value, BaseEstimator):
        names = [name for name in dir(value) if name[0] != "_" and name[-1] == "_"]
        state = {name: getattr(value, name) for name in names if hasattr(value, name)}
        state.pop("fit_stats_", None)
        return {"class": type(value).__name__} | plain(value.get_params(deep=False) | state)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else getattr(value, "__name__", value)


def outputs(model, queries):
    return {name: getattr(model, name)(queries) for name in METHODS if hasattr(model, name)}


def expectation(model):
    queries = as_input(model, QUERIES)
    results = {name: values.tolist() for name, values in outputs(model, queries).items()}
    return {
        "estimator": type(model).__name__,
        "X": queries.tolist(),
        "state": plain(model),
    } | results


def main(release=None):
    folder = KEPT / (release or f"v{_core.FORMAT_VERSION}")
    folder.mkdir(exist_ok=True)
    models = saveable(folder)
    for name, model in models.items():
        svmrs.save(model, folder / f"{name}.svmrs")
    if release:
        models |= only_picklable()
        others = {
            "unfitted": [getattr(svmrs, name)(tol=0.01) for name in ESTIMATORS],
            "diagnosis": svmrs.diagnose(models["unconverged"], X, VALUES),
        }
        for name, value in (models | others).items():
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
    lines = [f'"{name}": {json.dumps(expectation(model))}' for name, model in models.items()]
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

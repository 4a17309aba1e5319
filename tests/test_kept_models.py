"""The saved files and pickles of every earlier format and release open whole."""

import json
import pickle
import pickletools
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import svmrs
from kept_models import ESTIMATORS, KEPT, VALUES, X, as_input, fit, outputs, plain, targets
from numpy.testing import assert_equal
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from svmrs import _core

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
RELEASED = KEPT / "0.1.0"
EXPECTED = {file.parent: json.loads(file.read_text()) for file in KEPT.glob("*/expected.json")}
FILES = sorted(file for file in KEPT.glob("*/*") if file.stem in EXPECTED[file.parent])


def each(files):
    return pytest.mark.parametrize(
        "file", files, ids=lambda file: f"{file.parent.name}/{file.name}"
    )


def opened(file):
    return svmrs.load(file) if file.suffix == ".svmrs" else pickle.loads(file.read_bytes())


def assert_includes(found, expected, where=""):
    """Later releases may add keys, and may round differently."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_includes(found[key], value, f"{where}.{key}")
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_includes(*pair, where)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-12, nan_ok=True), where
    else:
        assert found == expected, where


@each(FILES)
def test_a_kept_model_has_its_outputs_and_attributes(file):
    expected, model = dict(EXPECTED[file.parent][file.stem]), opened(file)
    queries = np.array(expected.pop("X"))
    if hasattr(model, "feature_names_in_"):
        queries = pd.DataFrame(queries, columns=model.feature_names_in_)
    found = {name: values.tolist() for name, values in outputs(model, queries).items()}
    found |= {"estimator": type(model).__name__, "state": plain(model)}
    if file.parent == RELEASED and file.stem == "imported":
        # A LIBSVM file states no violation, which is now shown as NaN.
        expected["state"] = expected["state"] | {"kkt_violation_": np.nan}
    assert_includes(found, expected)


@each([file for file in FILES if file.parent == RELEASED])
def test_a_released_model_can_be_diagnosed_saved_and_refitted(file, tmp_path):
    model = opened(file)
    samples = as_input(model, X)
    if file.stem == "imported":
        with pytest.raises(ValueError, match="LIBSVM model file"):
            svmrs.diagnose(model, X)
    else:
        codes = {
            finding.code for finding in svmrs.diagnose(model, samples, targets(model)).findings
        }
        assert ("not_converged" in codes) == (file.stem == "unconverged")
    copies = [pickle.loads(pickle.dumps(model))]
    if file.stem != "callable":
        svmrs.save(model, tmp_path / "model")
        copies.append(svmrs.load(tmp_path / "model"))
    for copy in copies:
        assert_equal(plain(copy), plain(model))
        assert_equal(outputs(copy, samples), outputs(model, samples))
    if file.stem == "unconverged":
        model.set_params(max_iter=1000)
    assert_equal(outputs(fit(model), samples), outputs(fit(clone(model)), samples))


def test_a_nu_svr_without_its_epsilon_finds_it_from_the_data():
    old = svmrs.load(RELEASED / "NuSVR.svmrs")
    widths = [svmrs.diagnose(model, X, VALUES).margin_widths for model in (old, fit(clone(old)))]
    assert widths[0] > 0.01
    assert widths[0] == pytest.approx(widths[1], abs=4e-3)


def test_released_pickles_of_unfitted_estimators_and_diagnoses_open():
    for model in opened(RELEASED / "unfitted.pickle"):
        assert model.get_params() == type(model)(tol=0.01).get_params()
        assert len(fit(model).predict(X)) == len(X)
    diagnosis = opened(RELEASED / "diagnosis.pickle")
    assert isinstance(diagnosis, svmrs.Diagnosis)
    assert diagnosis.findings[0].message in " ".join(str(diagnosis).split())


def test_a_released_pickle_opens_before_svmrs_is_imported():
    script = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')))"
    command = [sys.executable, "-c", script, RELEASED / "SVC.pickle"]
    assert subprocess.check_output(command, text=True, timeout=120).strip() == "SVC()"


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_new_pickle_names_no_module_that_may_move(name, tmp_path):
    model = svmrs.load(KEPT / f"v{_core.FORMAT_VERSION}" / f"{name}.svmrs")
    words = {
        word for _, word, _ in pickletools.genops(pickle.dumps(model)) if isinstance(word, str)
    }
    assert {word for word in words if word.startswith("svmrs")} <= {"svmrs", "svmrs._core"}
    joblib.dump(model, tmp_path / "model")
    assert_equal(plain(joblib.load(tmp_path / "model")), plain(model))


def test_a_saved_linear_estimator_has_its_certificate_in_the_model(tmp_path):
    with pytest.warns(ConvergenceWarning):
        model = fit(svmrs.LinearSVC(max_iter=1, tol=1e-12))
    svmrs.save(model, tmp_path / "model")
    certificate = _core.unpack((tmp_path / "model").read_bytes())[0].certificate()
    assert certificate.status == _core.Status.ITERATION_LIMIT
    assert (certificate.objective, certificate.duality_gap) == (
        model.objective_,
        model.duality_gap_,
    )


def test_a_linear_estimator_that_was_fitted_elsewhere_has_no_certificate(tmp_path):
    svmrs.save(svmrs.from_sklearn(fit(svm.LinearSVC())), tmp_path / "model")
    assert _core.unpack((tmp_path / "model").read_bytes())[0].certificate() is None


def test_every_estimator_has_a_kept_file_of_the_current_version():
    kept = EXPECTED[KEPT / f"v{_core.FORMAT_VERSION}"]
    assert set(ESTIMATORS) <= kept.keys(), "run python tests/kept_models.py"

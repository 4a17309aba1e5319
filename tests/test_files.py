"""save, load and pickles."""

import json
import os
import pickle
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import svmrs
from kept_models import KEPT, outputs
from numpy.testing import assert_array_equal, assert_equal
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from svmrs import SVC, SVR, NuSVC, NuSVR, OneClassSVM, _core, kernels

X, y = make_blobs(60, n_features=3, centers=3, cluster_std=4, random_state=0)
X = np.abs(X) / 10
NAMES = np.array(["ash", "élm", "oak"])[y]

FITS = {
    "calibrated": lambda: SVC(probability=True, random_state=np.random.RandomState(0)).fit(X, y),
    "hard margin": lambda: SVC(C=np.inf, gamma=50.0).fit(X, y == 1),
    "text labels": lambda: NuSVC(nu=0.3, class_weight={"ash": 2}).fit(X, NAMES),
    "object labels": lambda: SVC(multi_class="ovr").fit(X, NAMES.astype(object)),
    "large labels": lambda: SVC().fit(X, y.astype(np.uint64) + np.uint64(2**63)),
    "dates": lambda: SVC().fit(X, y.astype("datetime64[D]")),
    "absent class": lambda: SVC(multi_class="ovr", probability=True).fit(X, y, y > 0),
    "sparse": lambda: SVR(kernel="linear").fit(sp.csr_matrix(X), y),
    "float32": lambda: NuSVR(C=np.float32(2)).fit(X.astype(np.float32), y),
    "no support": lambda: SVR(epsilon=9).fit(X, y),
    "one class": lambda: OneClassSVM(nu=0.2).fit(X),
    "changed since": lambda: SVC().fit(X, y).set_params(kernel="poly", multi_class="ovr"),
    "linear pair": lambda: svmrs.LinearSVC().fit(X, y == 0),
    "linear classes": lambda: svmrs.LinearSVC(penalty="l1").fit(X, NAMES).sparsify(),
    "linear regression": lambda: svmrs.LinearSVR().fit(X, y),
    "search": lambda: svmrs.SVCCV(Cs=[1, 4], gammas=np.array([1, 3.0]), cv=KFold(3)).fit(X, NAMES),
    "regression search": lambda: svmrs.SVRCV(Cs=(1, 4), gammas=[1], epsilons=[0.1]).fit(X, y),
} | {
    repr(kernel): lambda kernel=kernel: SVR(kernel=kernel).fit(X, y)
    for kernel in (
        kernels.Linear(2.0),
        kernels.Polynomial(2, coef0=1.0),
        kernels.RBF(sigma=2.0),
        kernels.Sigmoid(0.1, -1.0),
        kernels.Laplace(metric="l1"),
        kernels.Bessel(order=2.0),
        kernels.ANOVA(degree=2),
        kernels.Spline(),
    )
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.svmrs"


def comparable(parameter):
    if isinstance(parameter, np.random.RandomState):
        return parameter.get_state()
    return repr(parameter) if isinstance(parameter, kernels.Kernel | KFold) else parameter


def assert_same_state(found, expected):
    assert type(found) is type(expected)
    for name, value in expected.get_params(deep=False).items():
        assert_equal(comparable(getattr(found, name)), comparable(value), name)
    vars(expected).pop("fit_stats_", None)
    vars(found).pop("fit_stats_", None)
    assert vars(found).keys() == vars(expected).keys()
    for name, value in vars(expected).items():
        if name == "best_estimator_":
            assert_same_state(found.best_estimator_, value)
        elif sp.issparse(value):
            assert_array_equal(getattr(found, name).toarray(), value.toarray(), strict=True)
        elif name.endswith("_"):
            assert_equal(getattr(found, name), value, name)
            assert getattr(getattr(found, name), "dtype", None) == getattr(value, "dtype", None)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_a_saved_or_pickled_estimator_comes_back_the_same(fit, path):
    model = fit()
    svmrs.save(model, path)
    for copy in svmrs.load(path), pickle.loads(pickle.dumps(model)):
        assert_same_state(copy, model)
        assert_equal(outputs(copy, X), outputs(model, X))


def test_feature_names_are_kept_and_enforced(path):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    svmrs.save(SVC().fit(frame, y), path)
    with pytest.raises(ValueError, match="feature names"):
        svmrs.load(path).predict(frame[["b", "a", "c"]])


def test_precomputed_and_compressed(tmp_path):
    model = SVC(kernel="precomputed").fit(X @ X.T, y)
    svmrs.save(model, tmp_path / "model.gz")
    assert (tmp_path / "model.gz").read_bytes()[:2] == b"\x1f\x8b"
    assert_equal(outputs(svmrs.load(tmp_path / "model.gz"), X @ X.T), outputs(model, X @ X.T))


def dot(left, right):
    return left @ right.T


class Subclass(SVC):
    pass


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: SVC(), NotFittedError, "not fitted"),
        (lambda: SVC(kernel=dot).fit(X, y), TypeError, "kernel <function dot"),
        (lambda: Subclass().fit(X, y), TypeError, "subclass Subclass"),
    ],
)
def test_what_needs_code_is_refused_but_pickles(make, error, message, path):
    path.write_text("before")
    with pytest.raises(error, match=message):
        svmrs.save(make(), path)
    assert path.read_text() == "before"
    assert repr(pickle.loads(pickle.dumps(make()))) == repr(make())


def test_a_parameter_that_is_code_warns_and_loads_as_its_default(path):
    model = svmrs.SVCCV(Cs=[1], gammas=[1], scoring=lambda model, X, y: 1.0).fit(X, y)
    with pytest.warns(UserWarning, match="scoring is a function"):
        svmrs.save(model, path)
    assert svmrs.load(path).scoring is None


def test_a_failed_write_leaves_the_old_file_and_no_other(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path.write_text("before")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.svmrs"):
        svmrs.save(SVC().fit(X, y), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["before"]


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_saving_follows_a_link_and_keeps_the_mode(path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    svmrs.save(SVC().fit(X, y), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert isinstance(svmrs.load(path), SVC)


def resealed(content):
    return content[:-4] + struct.pack("<I", zlib.crc32(content[:-4]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda b: b"", "truncated"),
        (lambda b: b[:-1], "truncated"),
        (lambda b: b + b"\n", "corrupt"),
        (lambda b: b[:99] + bytes([b[99] ^ 1]) + b[100:], "checksum"),
        (lambda b: b[:12] + b"\xff" * 8 + b[20:], "header promises"),
        (lambda b: resealed(b[:8] + b"\x09" + b[9:]), "version 9.*upgrade"),
        (lambda b: pickle.dumps(1), "looks like a pickle"),
        (lambda b: b"svm_type c_svc\n", "load_libsvm_model"),
    ],
)
def test_damage_is_named(damage, message, path):
    path.write_bytes(damage((KEPT / "v1" / "svc.svmrs").read_bytes()))
    with pytest.raises(ValueError, match=rf"model\.svmrs: .*{message}"):
        svmrs.load(path)


@pytest.mark.parametrize(
    "edit",
    [
        {"estimator": "load"},
        {"estimator": "NuSVC"},
        {"attributes": {"predict": 1}},
        {"attributes": {"n_features_in_": 2, "classes_": {"array": ["int64", [1], [1]]}}},
        {"attributes": {"classes_": {"array": ["int64", [2**60], [1]]}}},
        {"parameters": {"kernel": {"kernel": ["as_table", {"X": 1}]}}},
        {"parameters": {"C": {"splitter": ["GridSearchCV", {}]}}},
    ],
)
def test_a_description_can_build_only_what_the_format_names(edit, path):
    model, description = _core.unpack((KEPT / "v1" / "svc.svmrs").read_bytes())
    path.write_bytes(_core.pack(model, [], json.dumps(json.loads(description) | edit)))
    with pytest.raises(ValueError, match="description is invalid"):
        svmrs.load(path)


@pytest.mark.parametrize("kind", ["SVC", "LinearSVC"])
def test_pickles_have_a_version_and_gain_new_parameters(kind):
    state = getattr(svmrs, kind)().fit(X, y).__getstate__()
    copy = object.__new__(getattr(svmrs, kind))
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        copy.__setstate__(state | {"_format_version": 99})
    del state["max_time"]
    copy.__setstate__(state)
    assert copy.get_params()["max_time"] is None

"""Several targets in one fit are the plain fits of each."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import svmrs
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, decide
from sklearn.base import clone, is_classifier
from svmrs import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR

CALIBRATED = {"probability": True, "random_state": 0}
MODELS = [
    SVR(tol=1e-8),
    NuSVR(kernel="linear", tol=1e-8),
    LinearSVR(),
    SVC(class_weight="balanced", tol=1e-8, **CALIBRATED),
    SVC(kernel="linear", tol=1e-8),
    LinearSVC(class_weight={0: 1, 1: 3}, **CALIBRATED),
]


def data_for(model, rows=80, columns=3, targets=3):
    X = blobs(rows, columns)[0]
    Y = np.sin(X[:, :targets] + X[:, -1:])
    # Some rows are copies with the same targets, and some with others.
    X[-10:], Y[-5:] = X[:10], Y[5:10]
    return X + 50, (Y > 0.3).astype(int) if is_classifier(model) else Y


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("shape", [(80, 3, 3), (300, 200, 2)], ids=str)
def test_each_target_gets_its_plain_fit(model, shape):
    X, Y = data_for(model, *shape)
    weights = np.arange(len(X)) % 3
    joint = clone(model).fit(X, pd.DataFrame(Y), weights)
    plain = [clone(model).fit(X, y, weights) for y in Y.T]
    assert joint.n_outputs_ == Y.shape[1]
    assert_allclose(decide(joint, X).T, [decide(own, X) for own in plain], atol=1e-6)
    assert_allclose(joint.predict(X).T, [own.predict(X) for own in plain], atol=1e-6)
    assert joint.objective_ == pytest.approx(sum(own.objective_ for own in plain))
    if hasattr(joint, "predict_proba"):
        expected = [own.predict_proba(X)[:, 1] for own in plain]
        assert_allclose(joint.predict_proba(X).T, expected, atol=0.02)
    assert joint.fit(X, Y[:, 0]).predict(X).ndim == 1


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_it_is_saved_and_other_features_refuse_it(model, tmp_path):
    X, Y = data_for(model, targets=2)
    model = clone(model).set_params(warm_start=True).fit(X, Y).fit(X, Y)
    svmrs.save(model, tmp_path / "model")
    for restored in (svmrs.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(decide(restored, X), decide(model, X))
        if hasattr(model, "predict_proba"):
            assert_array_equal(restored.predict_proba(X), model.predict_proba(X))
    for feature in (
        model.to_sklearn,
        lambda: svmrs.save_libsvm_model(model, tmp_path / "libsvm"),
        lambda: svmrs.to_c(model, tmp_path / "model.h"),
        lambda: svmrs.compress(model, X),
        lambda: svmrs.diagnose(model, X, Y),
        lambda: svmrs.shapley_values(model, X[:1], X),
    ):
        with pytest.raises(ValueError, match="several targets"):
            feature()


@pytest.mark.parametrize("kind", [SVC, LinearSVC])
def test_a_sparse_indicator_with_a_label_that_no_row_has(kind):
    X, Y = data_for(kind())
    Y[:, 1] = 0
    model = kind(probability=True).fit(X, sp.csr_array(Y))
    assert not model.predict(X)[:, 1].any()
    assert model.predict_proba(X)[:, 1].max() < 0.02
    assert_array_equal(model.classes_, [0, 1, 2])


def test_other_tables_of_classes_are_refused():
    X, Y = data_for(SVC())
    with pytest.raises(ValueError, match="column 0 has 2"):
        SVC().fit(X, 2 * Y)
    with pytest.raises(ValueError, match="1d array"):
        NuSVC().fit(X, Y)

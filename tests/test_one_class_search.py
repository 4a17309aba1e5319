"""OneClassSVMCV flags the share of new rows that was asked for."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import svmrs
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, model_gram
from svmrs import OneClassSVM, OneClassSVMCV, diagnose


@pytest.mark.parametrize(("rate", "rows", "columns"), [(0.01, 4000, 3), (0.05, 1000, 40)])
def test_new_rows_are_flagged_at_about_the_rate(rate, rows, columns):
    X = blobs(rows + 10_000, columns, sep=3)[0]
    model = OneClassSVMCV(false_alarm_rate=rate).fit(X[:rows])
    error = np.sqrt(rate / rows + rate / 10_000)
    assert np.mean(model.predict(X[rows:]) == -1) == pytest.approx(rate, abs=3 * error)
    assert np.mean(model.training_scores_ < model.offset_) == pytest.approx(rate, abs=1.5 / rows)


def test_training_scores_leave_out_each_row_but_not_its_copies():
    X = blobs(200)[0]
    model = OneClassSVMCV().fit(X)
    plain = OneClassSVM(nu=model.nu_, gamma=model.gamma_).fit(X)
    K = model_gram(plain, X, X) - np.eye(len(X))
    assert_allclose(model.training_scores_, K[:, plain.support_] @ plain.dual_coef_[0])
    assert model.kkt_violation_ == plain.kkt_violation_

    twice = OneClassSVMCV().fit(np.vstack([X, X]))
    weighted = OneClassSVMCV().fit(X, None, np.full(200, 2))
    assert_allclose(twice.training_scores_, np.tile(weighted.training_scores_, 2))


def test_a_tight_clump_of_outliers_cannot_hide_itself():
    X = blobs(1000, 2)[0]
    X[:15] = 1e-3 * X[:15] + [9, -9]
    model = OneClassSVMCV(false_alarm_rate=0.02).fit(X)
    assert (model.predict(X[:15]) == -1).all()


def test_the_choice_follows_the_shape_and_not_the_unit():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 600)
    ring = np.c_[np.cos(angles), np.sin(angles)] + 0.05 * blobs(600, 2, sep=0)[0]
    model, large = OneClassSVMCV().fit(ring), OneClassSVMCV().fit(sp.csr_array(1024 * ring))
    assert model.predict([[0, 0], [0, 1]]).tolist() == [-1, 1]
    assert large.gamma_ == pytest.approx(model.gamma_ / 1024**2)
    assert model.cv_results_["params"][model.best_index_] == {
        "nu": model.nu_,
        "gamma": model.gamma_,
    }


def test_files_and_exports_keep_the_moved_offset(tmp_path):
    X = blobs(200)[0]
    model = OneClassSVMCV(false_alarm_rate=0.1).fit(X)
    svmrs.save(model, tmp_path / "own")
    svmrs.save_libsvm_model(model, tmp_path / "text")
    loaded = svmrs.load(tmp_path / "own")
    assert_array_equal(loaded.training_scores_, model.training_scores_)
    assert loaded.best_params_ == model.best_params_
    exported = model.to_sklearn(), svmrs.load_libsvm_model(tmp_path / "text")
    for twin in loaded, pickle.loads(pickle.dumps(model)), *exported:
        assert_allclose(twin.decision_function(X), model.decision_function(X), atol=1e-9)
    report = diagnose(loaded, X)
    assert report.role_counts["outlier"] == (model.predict(X) == -1).sum()
    assert not report.findings


@pytest.mark.parametrize("bad", [{"false_alarm_rate": 0}, {"nus": [2]}, {"gammas": []}], ids=str)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        OneClassSVMCV(**bad).fit(blobs()[0])


@pytest.mark.parametrize("model", [OneClassSVMCV(false_alarm_rate=0.1), svmrs.SVDD()], ids=str)
def test_a_compressed_detector_keeps_its_labels(model, tmp_path):
    X = blobs(600, 2)[0]
    svmrs.save(svmrs.compress(model.fit(X), X, n_vectors=8), tmp_path / "small")
    assert np.mean(svmrs.load(tmp_path / "small").predict(X) == model.predict(X)) > 0.95

"""Saved pipelines predict the same in Python and in Rust, and hold no code."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import svmrs
from deployed import PIPELINES, blobs, fitted_pipeline
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as with_samplers
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from svmrs import SVC, _core
from svmrs._bridge.inputs import as_table
from svmrs._bridge.records import Run
from svmrs._explain.fitted import Fitted
from svmrs._io.json_codec import NotDataError, decode, encode

X, Y, T = blobs()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.svmrs"


def check_round_trip(model, rows, path, tolerance=1e-9):
    svmrs.save(model, path)
    content, loaded = path.read_bytes(), svmrs.load(path)
    assert list(loaded.named_steps) == list(model.named_steps)
    method = "decision_function" if hasattr(model, "decision_function") else "predict"
    assert_array_equal(getattr(loaded, method)(rows), getattr(model, method)(rows))
    svmrs.save(loaded, path)
    assert path.read_bytes() == content

    fitted = Fitted(model)
    in_rust = _core.unpack(content)[0].predict(as_table(rows), "decisions", Run())
    assert_allclose(in_rust, fitted.decisions(fitted.transform(rows)), atol=tolerance)
    return loaded


@pytest.mark.parametrize("name", PIPELINES)
def test_every_step(name, path):
    check_round_trip(*fitted_pipeline(name), path)


@pytest.mark.parametrize(
    "last",
    [
        svmrs.LinearSVC(),
        svmrs.SVR(),
        svmrs.OneClassSVM(),
        svmrs.SVCCV(Cs=[1], gammas=[0.1], cv=2),
        make_pipeline(PCA(2), SVC()),
    ],
    ids=lambda last: type(last).__name__,
)
def test_every_kind_of_last_step(last, path):
    check_round_trip(*fitted_pipeline("whitened", last), path)


def test_sparse_rows(path):
    steps = preprocessing.MaxAbsScaler(), SelectKBest(chi2, k=5), preprocessing.Normalizer()
    rows = sp.csr_array(np.maximum(X, 0))
    for more in ([], [TruncatedSVD(2)]):
        check_round_trip(make_pipeline(*steps, *more, SVC()).fit(rows, Y), rows, path)


def test_steps_fitted_to_float32_names_and_gaps(path):
    frame = pd.DataFrame(X.astype(np.float32), columns=list("abcdef")).mask(X > 2)
    model = make_pipeline(SimpleImputer(add_indicator=True), PCA(3), SVC()).fit(frame, Y)
    loaded = check_round_trip(model, frame.astype(float), path, tolerance=1e-5)
    assert_array_equal(loaded[0].get_feature_names_out(), model[0].get_feature_names_out())


def test_a_loaded_pipeline_has_the_same_classes_and_fits_again(path):
    model = make_pipeline(preprocessing.MinMaxScaler(), SelectKBest(chi2, k=3), PCA(2), SVC())
    loaded = check_round_trip(model.fit(X, Y), T, path)
    assert repr(loaded) == repr(model)
    assert_array_equal(loaded[0].data_max_, model[0].data_max_)
    assert_array_equal(clone(loaded).fit(X, Y).predict(T), model.predict(T))
    model, rows = fitted_pipeline("rfe")
    assert clone(check_round_trip(model, rows, path)).fit(X, Y).score(X, Y) > 0.5


def test_dropped_columns_need_not_be_numbers(path):
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(note="text")
    model = make_pipeline(ColumnTransformer([("k", "passthrough", ["b", "a"])]), SVC())
    svmrs.save(model.fit(frame, Y), path)
    assert_array_equal(svmrs.load(path).predict(frame), model.predict(frame))


def test_a_preprocessor_is_plain_data():
    template = make_pipeline(SimpleImputer(), "passthrough", SelectKBest(chi2, k=3))
    copy = decode(json.loads(json.dumps(encode(template))))
    assert repr(copy) == repr(template)
    with pytest.raises(NotDataError):
        encode(make_pipeline(OwnScaler()))


class OwnScaler(preprocessing.StandardScaler):
    pass


@pytest.mark.parametrize(
    ("step", "named"),
    [
        (preprocessing.PolynomialFeatures(), "PolynomialFeatures"),
        (preprocessing.FunctionTransformer(np.abs), "FunctionTransformer"),
        (OwnScaler(), "OwnScaler"),
        (make_pipeline(PCA(), preprocessing.Binarizer()), "Binarizer"),
        (ColumnTransformer([("part", PCA(), [0, 1])]), "'part' .PCA."),
        (RandomOverSampler(), "RandomOverSampler"),
    ],
)
def test_other_steps_are_refused_by_name(step, named, path):
    make = with_samplers if hasattr(step, "fit_resample") else make_pipeline
    with pytest.raises(TypeError, match=named):
        svmrs.save(make(step, SVC()).fit(X, Y), path)
    assert not path.exists()


def test_a_search_of_scikit_learn_is_refused_with_advice(path):
    with pytest.raises(TypeError, match="best_estimator_"):
        svmrs.save(GridSearchCV(SVC(), {}, cv=2).fit(X, Y), path)


@pytest.mark.parametrize(
    "change",
    [
        {"step": "FunctionTransformer"},
        {"attributes": {"transform": 1}},
        {"parameters": {"copy": {"score_function": "SelectorMixin"}}},
    ],
)
def test_a_file_cannot_name_anything_else(change, path):
    svmrs.save(fitted_pipeline("standard")[0], path)
    model, text = _core.unpack(path.read_bytes())
    description = json.loads(text)
    description["steps"][0][1].update(change)
    path.write_bytes(_core.pack(model, [], json.dumps(description)))
    with pytest.raises(ValueError, match="description is invalid"):
        svmrs.load(path)


def test_a_loaded_selector_pickles_under_its_public_name(path):
    svmrs.save(fitted_pipeline("rfe")[0], path)
    pickled = pickle.dumps(svmrs.load(path))
    assert b"svmrs._pipeline" not in pickled
    assert isinstance(pickle.loads(pickled)[-2], svmrs.ColumnSelector)

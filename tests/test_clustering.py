"""SupportVectorClustering finds clusters of any shape with its default width."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import svmrs
from numpy.testing import assert_array_equal
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from svmrs import SupportVectorClustering

SHAPES = {
    "rings": lambda n: make_circles(n, noise=0.05, factor=0.5, random_state=3),
    "moons": lambda n: make_moons(n, noise=0.06, random_state=3),
    "blobs": lambda n: make_blobs(n, centers=[[0, 0], [7, 0], [3, 7], [20, 20]], random_state=3),
    "wide blobs": lambda n: make_blobs(n, 20, centers=5, random_state=3),
    "one blob": lambda n: make_blobs(n, centers=1, random_state=3),
}


@pytest.mark.parametrize("n", [400, 3000])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_default_width_finds_the_clusters_of_old_and_new_rows(shape, n):
    X, y = SHAPES[shape](n + 500)
    model = SupportVectorClustering().fit(X[:n])
    assert model.n_clusters_ == y.max() + 1
    assert adjusted_rand_score(y[:n], model.labels_) > 0.97
    assert adjusted_rand_score(y[n:], model.predict(X[n:])) > 0.97
    assert_array_equal(model.predict(X[:n]), model.labels_)
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()


@pytest.mark.parametrize(
    "change",
    [sp.csr_array, np.float32, lambda X: 1e-6 * X, lambda X: X + 1e8, lambda X: X.round(1)],
    ids=["sparse", "float32", "tiny", "far", "rounded"],
)
def test_the_form_of_the_rows_does_not_matter(change):
    X, y = SHAPES["moons"](500)
    assert adjusted_rand_score(y, SupportVectorClustering().fit_predict(change(X))) > 0.97


def test_stray_rows_join_the_nearest_cluster():
    X, y = SHAPES["moons"](500)
    model = SupportVectorClustering().fit(np.vstack([X, [[-300, 0], [300, 0]]]))
    assert adjusted_rand_score([*y, 0, 1], model.labels_) > 0.97
    assert_array_equal(model.svdd_.predict([[-300, 0]]), [-1])


def test_a_given_gamma_sets_the_resolution():
    X, _ = SHAPES["blobs"](400)
    assert [SupportVectorClustering(gamma=g).fit(X).n_clusters_ for g in (1e-4, 0.01)] == [1, 2]


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_it_is_saved_and_not_exported(container, tmp_path):
    X = container(SHAPES["moons"](300)[0])
    model = SupportVectorClustering().fit(X)
    svmrs.save(model, tmp_path / "model")
    for twin in svmrs.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.predict(X), model.labels_)
        assert twin.svdd_.radius_ == model.svdd_.radius_
    pipeline = make_pipeline(MaxAbsScaler(), SupportVectorClustering()).fit(X)
    svmrs.save(pipeline, tmp_path / "pipeline")
    assert_array_equal(svmrs.load(tmp_path / "pipeline").predict(X), pipeline[-1].labels_)
    for tool in svmrs.to_onnx, SupportVectorClustering.to_sklearn:
        with pytest.raises(TypeError, match="SupportVectorClustering"):
            tool(model)
    with pytest.raises(TypeError, match="svdd_"):
        svmrs.diagnose(model, X)

"""Compressed models beside svmrs's exact ones, on the workloads with many support vectors."""

import timeit
import warnings
from time import perf_counter

import numpy as np
import pytest
import svmrs
from workloads import DENSE_SVC, FAMILY, GENERATED

WORKLOADS = DENSE_SVC | FAMILY | GENERATED
FEWEST_VECTORS = 4000


def file_size(model, path):
    svmrs.save(model, path)
    return path.stat().st_size


def seconds_to_predict(model, X):
    return min(timeit.repeat(lambda: model.predict(X), number=1, repeat=40))


def score(model, X, y):
    """An outlier detector has no true labels here, so its figure is the share of inliers."""
    return model.score(X, y) if hasattr(model, "score") else np.mean(model.predict(X) == 1)


@pytest.mark.parametrize("name", WORKLOADS)
def test_compress(name, data, report, tmp_path):
    workload = WORKLOADS[name]
    X, y, X_test, y_test = workload.load(data(workload))
    exact = getattr(svmrs, workload.estimator)(**workload.params).fit(X, y)
    if len(exact.support_) <= FEWEST_VECTORS:
        pytest.skip("few support vectors")
    start = perf_counter()
    # Where it gives up, the row shows the exact model twice.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        small = svmrs.compress(exact, X)
    seconds = perf_counter() - start
    assert small.compression_["loss"] <= 0.01
    sizes = [file_size(model, tmp_path / "model") for model in (exact, small)]
    times = [seconds_to_predict(model, X_test) for model in (exact, small)]
    row = {
        "workload": name,
        "vectors": len(exact.support_),
        "centres": small.compression_["n_vectors"],
        "seconds": seconds,
        "score": float(score(exact, X_test, y_test)),
        "compressed": float(score(small, X_test, y_test)),
        "size ratio": sizes[0] / sizes[1],
        "predict ratio": times[0] / times[1],
    }
    report("compress, with its defaults", row)

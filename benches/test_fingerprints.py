"""The Tanimoto kernel on fingerprints, beside scikit-learn on a Gram matrix from NumPy."""

import timeit

import numpy as np
import svmrs
from sklearn import svm
from workloads import Workload

CHEMBL = Workload("chembl_d3", "SVR", {"C": 10}, scaling=None)
LIBRARY_ROWS = 100_000


def tanimoto(A, B):
    """The Gram matrix of bits by one float32 product, which is a symmetric one if A is B."""
    left = A.astype(np.float32)
    right = left if B is A else B.astype(np.float32)
    shared = left @ right.T
    either = left.sum(axis=1)[:, None] + right.sum(axis=1)
    either -= shared
    return np.divide(shared, either, out=shared)


def seconds(work):
    return min(timeit.repeat(work, number=1, repeat=5))


def test_tanimoto(data, report):
    X, y, X_test, _ = CHEMBL.load(data(CHEMBL))
    X, X_test = X > 0, X_test > 0
    ours = svmrs.SVR(kernel="tanimoto", **CHEMBL.params)
    theirs = svm.SVR(kernel="precomputed", **CHEMBL.params)
    steps = {
        "fit": (lambda: ours.fit(X, y), lambda: theirs.fit(tanimoto(X, X), y)),
        "predict": (lambda: ours.predict(X_test), lambda: theirs.predict(tanimoto(X_test, X))),
    }
    for step, works in steps.items():
        own, other = map(seconds, works)
        row = {"step": step, "svmrs": own, "scikit-learn": other, "ratio": other / own}
        report("Tanimoto SVR on chembl_d3 as bits, in seconds", row)
    np.testing.assert_allclose(*(work() for work in steps["predict"]), atol=0.01)

    library = X_test[np.random.default_rng(0).integers(len(X_test), size=LIBRARY_ROWS)]
    row = {"vectors": len(ours.support_), "seconds": seconds(lambda: ours.predict(library))}
    report(f"screening {LIBRARY_ROWS:,} fingerprints", row)

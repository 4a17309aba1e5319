"""Time limits and memory limits hold in every phase of a kernel fit."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from svmrs import NuSVC, OneClassSVM


@pytest.mark.parametrize("kind", [NuSVC, OneClassSVM])
def test_max_time_cuts_the_first_pass_short(kind):
    X = np.random.default_rng(0).normal(size=(200_000, 6))
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = kind(max_time=0.01).fit(X, X[:, 0] > 0)
    assert model.fit_stats_["kernel_values"] < len(X) * len(model.support_) / 20
    assert model.duality_gap_ == np.inf
    share = np.mean(model.predict(X[:500]) == (X[:500, 0] > 0 if kind is NuSVC else 1))
    assert share > 0.9 if kind is NuSVC else 0.3 < share < 0.7


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_running_out_of_memory_raises_at_any_limit():
    script = """
import resource, warnings, numpy as np, svmrs
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
tall, wide = rng.standard_normal((600_000, 4), "f4"), rng.standard_normal((2500, 2500), "f4")
fits = [(svmrs.SVC, tall), (svmrs.SVR, tall), (svmrs.OneClassSVM, tall), (svmrs.SVC, wide)]
for spare in (10, 60, 120, 200, 320):
    for kind, X in fits:
        y = np.arange(len(X)) % 2
        limit = int(open("/proc/self/statm").read().split()[0]) * 4096 + spare * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
        try:
            kind(max_time=0.05).fit(X, y)
        except MemoryError:
            print("refused")
        resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()[:300]
    assert b"refused" in done.stdout

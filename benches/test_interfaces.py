"""The calls other than fit and predict: scores, probabilities, files and the command line."""

import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
import svmrs
from contenders import best
from sklearn import svm
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from workloads import UNTUNED, Workload

pytestmark = pytest.mark.filterwarnings("ignore")
NAMES = ["400 x 40", "800 x 5,000", "DataFrame", "reuters"]


@pytest.mark.parametrize("name", NAMES)
def test_python_calls(data, report, tmp_path, name):
    workload = replace(UNTUNED[name], rows=4000)
    X, y, queries, _ = workload.load(data(workload))
    ours, plain = (module.SVC(probability=True).fit(X, y) for module in (svmrs, svm))
    intelex = pytest.importorskip("sklearnex.svm").SVC().fit(X.astype(np.float32), y)
    path, pickled = tmp_path / "model.svmrs", tmp_path / "model.pickle"

    def ratio(method, *peers):
        theirs = min(best(getattr(peer, method), queries.astype(dtype)) for peer, dtype in peers)
        return theirs / best(getattr(ours, method), queries)

    row = {
        "workload": name,
        "decision_function ratio": ratio("decision_function", (plain, float), (intelex, "f4")),
        "predict_proba ratio": ratio("predict_proba", (plain, float)),
        "save ms": 1e3 * best(svmrs.save, ours, path),
        "pickle's": 1e3 * best(lambda: pickled.write_bytes(pickle.dumps(plain))),
        "load ms": 1e3 * best(svmrs.load, path),
        "unpickle's": 1e3 * best(lambda: pickle.loads(pickled.read_bytes())),
    }
    report("Python calls", row)


@pytest.mark.parametrize("name", ["a9a", "reuters", "ijcnn1", "imdb"])
def test_reading(data, report, tmp_path, name):
    workload, path = Workload(name, "SVC", scaling=None, split=False), tmp_path / "data"
    X, y, *_ = workload.load(data(workload))
    svmrs.write_libsvm(sp.csr_array(X), y, path)
    ours, theirs = best(svmrs.read_libsvm, path), best(load_svmlight_file, path)
    row = {"data": name, "MB": path.stat().st_size / 1e6, "svmrs s": ours, "scikit-learn s": theirs}
    report("reading a data file", row | {"ratio": theirs / ours})


@pytest.mark.skipif(not shutil.which("svm-train"), reason="needs LIBSVM's commands")
@pytest.mark.parametrize("name", NAMES)
def test_commands(data, report, tmp_path, name):
    X, y, *_ = UNTUNED[name].load(data(UNTUNED[name]))
    dump_svmlight_file(X, y, str(tmp_path / "data"), zero_based=False)
    run = partial(subprocess.run, cwd=tmp_path, check=True, capture_output=True)
    row = {"workload": name}
    for command, files in {"train": ["data", "model"], "predict": ["data", "model", "out"]}.items():
        ours = best(run, [sys.executable, "-m", "svmrs", command, *files], repeats=2)
        theirs = best(run, [f"svm-{command}", *files], repeats=1)
        row |= {f"{command} s": ours, f"{command} ratio": theirs / ours}
    report("commands", row)

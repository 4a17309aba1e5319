"""The libraries that are compared, each at its best setting and in a process of its own."""

import importlib
import importlib.util
import multiprocessing
import sys
import time
import warnings
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp

ATTRIBUTES = ["support_", "dual_coef_", "coef_", "intercept_", "classes_", "class_weight_"]


@dataclass(frozen=True)
class Contender:
    module: str
    dtype: type = np.float64
    cache_size: int | None = None

    def offers(self, estimator):
        if not importlib.util.find_spec(self.module.split(".")[0]):
            return False
        linear = estimator.startswith("Linear")
        if self.module == "sklearnex.svm":
            return not linear and estimator != "OneClassSVM"
        return linear or self.module != "liblinear"

    def build(self, workload):
        if self.module == "liblinear":
            return Liblinear(workload)
        cached = self.cache_size and not workload.estimator.startswith("Linear")
        params = workload.params | ({"cache_size": self.cache_size} if cached else {})
        return getattr(importlib.import_module(self.module), workload.estimator)(**params)


CONTENDERS = {
    "svmrs": Contender("svmrs"),
    "intelex 8 GB": Contender("sklearnex.svm", np.float32, 8000),
    "intelex": Contender("sklearnex.svm", np.float32),
    "scikit-learn": Contender("sklearn.svm", cache_size=2000),
    "liblinear": Contender("liblinear"),
}


class Liblinear:
    """Multi-core LIBLINEAR, with the solver that scikit-learn would pick and its tolerance."""

    def __init__(self, workload):
        self.workload = workload

    def convert(self, X, y):
        from liblinear import liblinearutil

        params = self.workload.params
        solver = 3 if params.get("loss") == "hinge" else 2 if X.shape[0] >= X.shape[1] else 1
        solver = 5 if params.get("penalty") == "l1" else solver
        threads = f"-m {multiprocessing.cpu_count()}"
        if self.workload.estimator == "LinearSVR":
            solver, threads = 13, ""
        options = f"-s {solver} -c {params.get('C', 1)} -e 1e-4 -p 0 -B 1 -q {threads}"
        self.problem = liblinearutil.problem(np.asarray(y, float), sp.csr_matrix(X))
        self.train = lambda: liblinearutil.train(self.problem, options)

    def fit(self, X, y):
        self.model = self.train()

    def publish(self):
        labels = self.model.get_labels() if not self.model.is_regression_model() else [0]
        order = np.argsort(labels)[-1:] if len(labels) <= 2 else np.argsort(labels)
        weights, intercepts = zip(*(self.model.get_decfun(int(k)) for k in order), strict=True)
        self.coef_, self.intercept_ = np.array(weights), np.array(intercepts)


def resident_megabytes(field):
    if sys.platform != "linux":
        return np.nan
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024


class Session:
    """One contender on one workload."""

    def __init__(self, contender, workload, folder):
        warnings.simplefilter("ignore")
        X, self.y, X_test, self.y_test = workload.load(folder)
        self.X, self.X_test = (M.astype(contender.dtype, copy=False) for M in (X, X_test))
        if workload.form:
            self.X, self.X_test = workload.form(self.X), workload.form(self.X_test)
        self.model = contender.build(workload)
        if isinstance(self.model, Liblinear):
            self.model.convert(self.X, self.y)
        if sys.platform == "linux":
            with open("/proc/self/clear_refs", "w") as file:
                file.write("5")  # Resets the peak.
        self.before, self.peak = resident_megabytes("VmRSS"), None

    def fit(self):
        seconds = timed(self.model.fit, self.X, self.y)
        self.peak = self.peak or resident_megabytes("VmHWM")
        return seconds

    def predict(self):
        return timed(self.model.predict, self.X_test) if hasattr(self.model, "predict") else np.inf

    def memory(self):
        return self.peak - self.before

    def result(self):
        model, score = self.model, np.nan
        if isinstance(model, Liblinear):
            model.publish()
        elif hasattr(model, "score"):
            score = model.score(self.X_test, self.y_test)
        else:
            score = np.mean(model.predict(self.X_test) == 1)
        fitted = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
        return SimpleNamespace(score=score, memory=self.memory(), fitted=fitted)


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def best(function, *arguments, repeats=3):
    return min(timed(function, *arguments) for _ in range(repeats))


def serve(connection, *arguments):
    session = Session(*arguments)
    connection.send("ready")
    while True:
        connection.send(getattr(session, connection.recv())())


class Worker:
    """A Session in another process."""

    def __init__(self, *arguments):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, *arguments), daemon=True)
        self.process.start()
        theirs.close()
        self.connection.recv()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.join()
        self.connection.close()

    def call(self, method, timeout=None):
        self.connection.send(method)
        if not self.connection.poll(timeout):
            raise TimeoutError
        return self.connection.recv()

"""The population of everyday problems from which `sweep.py` draws.

Rows, columns, estimator, C, classes, kind of data and memory layout are drawn independently. An
entry's weight in the tables below is its relative frequency.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

ROWS, COLUMNS = (60, 20_000), (2, 40_000)
# These two caps keep a peer's fit to seconds.
MOST_VALUES, MOST_GRAM_PRODUCTS = 8e6, 2e10
HASHED_COLUMNS = 2**20

MODELS = [
    (4, ("SVC", {})),
    (2, ("SVC", {"kernel": "linear"})),
    (1, ("SVC", {"kernel": "poly", "coef0": 1})),
    (1, ("NuSVC", {})),
    (1, ("SVR", {})),
    (1, ("NuSVR", {})),
    (1, ("OneClassSVM", {"nu": 0.1})),
    (2, ("LinearSVC", {})),
    (1, ("LinearSVC", {"loss": "hinge"})),
    (1, ("LinearSVC", {"penalty": "l1"})),
    (1, ("LinearSVR", {})),
]
COSTS = [(1, 0.01), (1, 0.1), (4, 1.0), (2, 10.0), (1, 100.0)]
CLASSES = [(4, 2), (1, 3), (1, 10), (1, 40)]
KINDS = [
    (4, "standardised"),
    (2, "embeddings"),
    (1, "outliers"),
    (1, "near-copies"),
    (1, "integers"),
    (1, "bits"),
    (1, "counts"),
    (1, "hashed"),
]
LAYOUTS = [(2, "float64"), (1, "float32"), (1, "fortran")]


@dataclass(frozen=True)
class Problem:
    estimator: str
    params: dict
    kind: str
    layout: str
    X: object
    y: np.ndarray

    @property
    def is_linear(self):
        return self.estimator.startswith("Linear")

    def description(self):
        """The columns that identify the problem in the sweep's table."""
        rows, columns = self.X.shape
        return {
            "estimator": self.estimator,
            "params": " ".join(f"{name}={value}" for name, value in self.params.items()),
            "rows": rows,
            "columns": columns,
            "classes": len(np.unique(self.y)) if self.estimator.endswith("SVC") else "",
            "data": self.kind,
            "layout": self.layout,
        }


def draw_problem(seed, case):
    """The problem depends only on the two numbers, so any case can be drawn again by itself."""
    random = np.random.default_rng((seed, case))
    estimator, params = pick(random, MODELS)
    if estimator not in ("NuSVC", "OneClassSVM"):
        params = {**params, "C": pick(random, COSTS)}
    rows, columns = draw_shape(random)
    # A rare class would make NuSVC's default nu infeasible.
    labels = draw_labels(random, rows, may_be_rare=estimator != "NuSVC")
    factors, X = draw_features(random, labels, columns)

    kind = pick(random, KINDS)
    if kind == "near-copies":
        originals = draw_originals(random, labels)
        labels, factors = labels[originals], factors[originals]
        X = X[originals] + random.normal(0, 1e-7, X.shape)
    else:
        X = as_kind(random, X, kind)

    layout = "csr" if sp.issparse(X) else pick(random, LAYOUTS)
    if layout != "csr":
        dtype = np.float32 if layout == "float32" else np.float64
        X = np.asarray(X, dtype, order="F" if layout == "fortran" else "C")
    y = labels
    if estimator.endswith("SVR"):
        y = np.tanh(factors[:, 0]) + 0.3 * np.square(factors[:, -1]) + random.normal(0, 0.2, rows)
    return Problem(estimator, params, kind, layout, X, y)


def pick(random, table):
    weights, entries = zip(*table, strict=True)
    return entries[random.choice(len(entries), p=np.divide(weights, sum(weights)))]


def log_uniform(random, low, high):
    return int(low * (high / low) ** random.random())


def draw_shape(random):
    rows, columns = log_uniform(random, *ROWS), log_uniform(random, *COLUMNS)
    if rows * columns > MOST_VALUES or rows**2 * columns > MOST_GRAM_PRODUCTS:
        return draw_shape(random)
    return rows, columns


def draw_labels(random, rows, may_be_rare):
    """Equal classes of at least 20 rows, or two of which one has about 10% or 2% of the rows."""
    classes, positions = min(pick(random, CLASSES), rows // 20), np.arange(rows)
    if classes == 2 and may_be_rare and random.random() < 0.3:
        period = min(random.choice([10, 50]), rows // 5)
        return np.where(positions % period, 0, 1)
    return positions % classes


def draw_features(random, labels, columns):
    """A few hidden factors that depend on the class, and standardised noisy mixtures of them."""
    rows, count = len(labels), min(log_uniform(random, 3, 60), columns)
    separation, noise = random.choice([0.5, 1.5, 3]), random.choice([0.3, 1])
    centres = random.normal(0, separation / np.sqrt(count), (labels.max() + 1, count))
    factors = random.normal(centres[labels])
    loadings = random.normal(0, 1 / np.sqrt(count), (count, columns))
    X = factors @ loadings + random.normal(0, noise, (rows, columns))
    return factors, X / X.std(axis=0)


def draw_originals(random, labels):
    """For each row, the one that it copies. There are about 20 copies of each, in every class."""
    rows, classes = len(labels), labels.max() + 1
    originals = random.integers(max(rows // 20, classes), size=rows)
    originals[:classes] = np.arange(classes)
    return originals


def as_kind(random, X, kind):
    """Turns standardised values into another kind of data. Wide bits and counts are mostly zero."""
    rows, columns = X.shape
    is_wide = columns > 100
    match kind:
        case "standardised":
            return X
        case "embeddings":
            # As in real embeddings, the rows have unit length and share a common direction.
            shifted = X + 0.5
            return shifted / np.sqrt(np.square(shifted).sum(axis=1))[:, None]
        case "outliers":
            return X * np.where(random.random((rows, 1)) < 0.03, 50, 1)
        case "integers":
            return np.rint(X)
        case "bits":
            return np.greater(X, 1.8 if is_wide else 0.5).astype(float)
    counts = sp.csr_matrix(np.floor(2 * X - 3 * is_wide).clip(min=0))
    if kind == "hashed":
        counts.resize(rows, HASHED_COLUMNS)
        counts.indices *= HASHED_COLUMNS // columns
    return counts

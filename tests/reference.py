"""Independent answers: kernels in NumPy, the KKT conditions in float64, and Clarabel's optimum."""

import itertools

import numpy as np
import scipy.sparse as sp
from scipy import special
from scipy.spatial.distance import cdist


def blobs(n=60, d=3, k=2, sep=1):
    y = np.arange(n) % k
    return np.random.default_rng(0).normal(size=(n, d)) + sep * y[:, None], y


def dense(matrix):
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, dtype=float)


def decide(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def gram(name, X, Z, gamma=1.0, degree=3, coef0=0.0, order=1.0):
    X, Z = dense(X), dense(Z)
    if name == "linear":
        return X @ Z.T
    if name == "poly":
        return (gamma * X @ Z.T + coef0) ** degree
    if name == "sigmoid":
        return np.tanh(gamma * X @ Z.T + coef0)
    if name == "rbf":
        return np.exp(-gamma * cdist(X, Z, "sqeuclidean"))
    if name in ("laplace", "laplace_l1"):
        return np.exp(-gamma * cdist(X, Z, "euclidean" if name == "laplace" else "cityblock"))
    if name == "bessel":
        t = gamma * cdist(X, Z)
        with np.errstate(all="ignore"):
            direct = special.gamma(order + 1) * (2 / t) ** order * special.jv(order, t)
        near = np.minimum(t, 1 + order / 10)
        ratios = [-near * near / (4 * k * (order + k)) for k in range(1, 16)]
        series = 1 + sum(itertools.accumulate(ratios, np.multiply))
        return np.where(t == near, series, direct) ** degree
    x, z = X[:, None], Z[None]
    if name == "anova":
        return np.exp(-gamma * (x - z) ** 2).sum(axis=2) ** degree
    if name == "chi2":
        return np.exp(-gamma * ((x - z) ** 2 / np.where(x + z > 0, x + z, 1)).sum(axis=2))
    m = np.minimum(x, z)
    if name == "intersection":
        return m.sum(axis=2)
    if name == "tanimoto":
        either = np.maximum(x, z).sum(axis=2)
        return np.divide(m.sum(axis=2), either, out=np.ones_like(either), where=either > 0)
    assert name == "spline"
    return (1 + x * z + x * z * m - (x + z) * m**2 / 2 + m**3 / 3).prod(axis=2)


def model_gram(model, X, Z):
    return gram(model.kernel, X, Z, model.gamma_, model.degree, model.coef0)


def machines(model, y):
    """Yield each machine's rows, their signs, and its coefficient for every support vector."""
    coefficients, classes = dense(model.dual_coef_), getattr(model, "classes_", None)
    if classes is None:
        yield np.arange(len(y)), np.ones(len(y)), coefficients[0]
    elif len(classes) == 2 or getattr(model, "multi_class", "ovo") == "ovr":
        for label, row in zip(classes[-len(coefficients) :], coefficients, strict=True):
            yield np.arange(len(y)), np.where(y == label, 1.0, -1.0), row
    else:
        own = y[model.support_]
        for (i, a), (j, b) in itertools.combinations(enumerate(classes), 2):
            rows = np.flatnonzero((y == a) | (y == b))
            row = coefficients[j - 1] * (own == a) + coefficients[i] * (own == b)
            yield rows, np.where(y[rows] == a, 1.0, -1.0), row


def kkt_violation(model, X, y, weights=None, kernel=None, snap=1e-11):
    """The worst violation over all machines and rows, from the public attributes alone.

    A coefficient within `snap` of its bound, relatively, counts as being there.
    """
    kernel = kernel or (lambda A, B: model_gram(model, A, B))
    name, worst = type(model).__name__, 0.0
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, dtype=float)
    if hasattr(model, "classes_"):
        weights = weights * model.class_weight_[np.searchsorted(model.classes_, y)]
    for rows, signs, coefficients in machines(model, y):
        used = np.flatnonzero(coefficients)
        vectors, w = X[model.support_[used]], weights[rows]
        parts = np.array_split(rows, 1 + len(rows) * len(used) // 2**22)
        outputs = np.concatenate([kernel(X[part], vectors) @ coefficients[used] for part in parts])
        beta = np.zeros(len(y))
        beta[model.support_] = coefficients
        beta = beta[rows]
        cost = (
            np.abs(beta).sum() / (model.nu * w.sum()) if name == "NuSVC" else getattr(model, "C", 1)
        )
        cap = np.multiply(cost, w, out=np.zeros(len(w)), where=w > 0)
        assert np.all(np.abs(beta) <= cap * (1 + snap))
        total = model.nu * w.sum() if name in ("OneClassSVM", "SVDD") else 0
        assert abs(beta.sum() - total) <= max(snap, 1e-9) * np.abs(beta).sum()
        # Each layer is (group, scores, signs of its box, sizes of its variables).
        if name.endswith("SVR"):
            epsilon, sides = getattr(model, "epsilon", 0), np.ones(len(w))
            layers = [
                (s * (name == "NuSVR") * sides, y - s * epsilon - outputs, s * sides, s * beta)
                for s in (1, -1)
            ]
        else:
            target = 0 if name == "OneClassSVM" else signs
            if name == "SVDD":
                own = [
                    kernel(X[part], X[part]).diagonal()
                    for part in np.array_split(rows, 1 + len(rows) // 100)
                ]
                target = total / 2 * np.concatenate(own)
            layers = [(signs * (name == "NuSVC"), target - outputs, signs, signs * beta)]
        groups, scores, sides, sizes = map(np.concatenate, zip(*layers, strict=True))
        caps = np.tile(cap, len(layers))
        if name == "QuantileSVR":
            caps = np.r_[cap * model.quantile, cap * (1 - model.quantile)]
            assert np.all(sizes <= caps * (1 + snap))
        grows, shrinks = (caps > 0) & (sizes < caps * (1 - snap)), sizes > 0
        rises, falls = np.where(sides > 0, grows, shrinks), np.where(sides > 0, shrinks, grows)
        for group in np.unique(groups):
            top = scores[rises & (groups == group)].max(initial=-np.inf)
            worst = max(worst, top - scores[falls & (groups == group)].min(initial=np.inf))
    return worst


def solve_qp(P, q, equalities, totals, upper):
    """Minimise ½ aᵀPa + qᵀa over 0 ≤ a ≤ upper with equalities @ a = totals, by Clarabel.

    Returns a, the minimum, and the multipliers of the equalities.
    """
    import clarabel

    n, equalities = len(q), np.reshape(equalities, (-1, len(q)))
    bounded = np.isfinite(upper)
    A = sp.vstack([sp.csc_array(equalities), -sp.eye(n), sp.eye(n, format="csr")[bounded]])
    b = np.concatenate([totals, np.zeros(n), upper[bounded]])
    cones = [clarabel.ZeroConeT(len(totals)), clarabel.NonnegativeConeT(n + bounded.sum())]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-12
    problem = sp.csc_matrix(np.triu(P)), q, sp.csc_matrix(A), b, cones, settings
    solution = clarabel.DefaultSolver(*problem).solve()
    assert "Solved" in str(solution.status)
    return np.array(solution.x), solution.obj_val, np.array(solution.z[: len(totals)])


def optimum(model, K, y, weights=None):
    """The coefficients, intercept and primal objective of a two-class or regression model."""
    n, name = len(K), type(model).__name__
    w, ones = np.ones(n) if weights is None else weights, np.ones(n)
    if name == "OneClassSVM":
        a, minimum, z = solve_qp(K, 0 * ones, ones, [model.nu * w.sum()], w)
        return a, z[0], -minimum
    if name == "SVDD":
        total = model.nu * w.sum()
        a, minimum, z = solve_qp(K, -total / 2 * K.diagonal(), ones, [total], w)
        return a, z[0], -minimum
    if name.endswith("SVC"):
        s = np.where(y == np.max(y), 1.0, -1.0)
        if name == "SVC":
            a, minimum, z = solve_qp(K * np.outer(s, s), -ones, s, [0], model.C * w)
            return s * a, z[0], -minimum
        totals = [0, model.nu * w.sum()]
        a, minimum, z = solve_qp(K * np.outer(s, s), 0 * ones, [s, ones], totals, w)
        margin = -z[1]
        return s * a / margin, z[0] / margin, a.sum() / margin - minimum / margin**2
    P, s, caps = np.block([[K, -K], [-K, K]]), np.r_[ones, -ones], model.C * np.r_[w, w]
    if name == "QuantileSVR":
        caps = caps * np.repeat([model.quantile, 1 - model.quantile], n)
        a, minimum, z = solve_qp(P, -np.r_[y, -y], s, [0], caps)
    elif name == "SVR":
        a, minimum, z = solve_qp(P, model.epsilon - np.r_[y, -y], s, [0], caps)
    else:
        totals = [0, model.C * model.nu * w.sum()]
        a, minimum, z = solve_qp(P, -np.r_[y, -y], [s, s * s], totals, caps)
    return a[:n] - a[n:], z[0], -minimum

"""Predict the activity of molecules from fingerprints, and screen a library for the best.

The fingerprints are generated: each molecule is a few fragments, and each fragment sets a few of
2,048 bits. Real ones from RDKit, as a bool or uint8 array, go in the same way.
"""

import numpy as np
import svmrs
from svmrs.kernels import RBF, Columns, Tanimoto

BITS, FRAGMENTS = 2048, 150
random = np.random.default_rng(0)
bits_of_fragment = random.integers(BITS, size=(FRAGMENTS, 8))
effect_of_fragment = random.normal(scale=0.4, size=FRAGMENTS)


def molecules(count):
    """Return fingerprints, molecular weights, and activities that peak at a weight of 350."""
    fragments = random.integers(FRAGMENTS, size=(count, 6))
    bits = np.zeros((count, BITS), bool)
    np.put_along_axis(bits, bits_of_fragment[fragments].reshape(count, -1), True, axis=1)
    weights = random.normal(350, 70, count)
    activities = 7 + effect_of_fragment[fragments].sum(axis=1) - ((weights - 350) / 120) ** 2
    return bits, weights, activities + random.normal(scale=0.2, size=count)


bits, weights, activities = molecules(1500)
train, test = slice(1200), slice(1200, None)
model = svmrs.SVR(kernel="tanimoto", C=10).fit(bits[train], activities[train])
print(f"fingerprints alone: R² {model.score(bits[test], activities[test]):.2f}")

# A descriptor gets a kernel of its own, whose width follows that column.
X = np.column_stack([bits, weights])
kernel = Columns(Tanimoto(), range(BITS)) + 0.5 * Columns(RBF(), [BITS])
both = svmrs.SVR(kernel=kernel, C=10).fit(X[train], activities[train])
print(f"with the molecular weight: R² {both.score(X[test], activities[test]):.2f}")

library, _, true_activities = molecules(20_000)
best = np.argsort(-model.predict(library))[:100]
print(
    f"the best 100 of {len(library):,} have a mean activity of {true_activities[best].mean():.1f}, "
    f"against {true_activities.mean():.1f} for all"
)

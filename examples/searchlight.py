"""A searchlight finds a signal planted in noisy images, and a permutation test confirms it."""

import matplotlib.pyplot as plt
import numpy as np
import svmrs
from sklearn.neighbors import radius_neighbors_graph
from svmrs.model_selection import permutation_test_score, searchlight

SIDE, CENTRE = 24, (16, 7)
pixels = np.argwhere(np.ones((SIDE, SIDE)))
planted = np.linalg.norm(pixels - CENTRE, axis=1) <= 2.5
y = np.arange(160) % 2
X = np.random.default_rng(0).normal(size=(160, SIDE**2)) + 0.45 * np.outer(y, planted)

# The map chooses a disc, so only other images can test that choice fairly.
model, discs = svmrs.SVC(), radius_neighbors_graph(pixels, 2.5, include_self=True)
scores = searchlight(model, X[:80], y[:80], discs)
best = discs[[scores.argmax()]].indices
score, permuted, p = permutation_test_score(model, X[80:, best], y[80:], n_permutations=999)
print(f"planted at {CENTRE}, found at {tuple(pixels[scores.argmax()].tolist())}")
print(f"accuracy on new images {score:.0%}, p = {p:.3f}")

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plt.colorbar(left.imshow(scores.reshape(SIDE, SIDE)), label="accuracy")
left.contour(planted.reshape(SIDE, SIDE), [0.5], colors="white")
left.set_title("The searchlight, and the planted disc")
right.hist(permuted, bins=np.arange(0.25, 1, 0.025) + 0.006, label="permuted labels")
right.axvline(score, color="black", label="true labels")
right.set(title=f"The permutation test: p = {p:.3f}", xlabel="accuracy")
right.legend()
plt.show()

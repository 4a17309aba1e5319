"""Learn the shape of normal data, flag at most 5% of it, and catch what lies elsewhere."""

import matplotlib.pyplot as plt
import numpy as np
import svmrs
from sklearn.datasets import make_blobs

normal, _ = make_blobs(1300, centers=[(-2, -1.5), (2, 1.5)], cluster_std=0.6, random_state=0)
X, unseen = normal[:300], normal[300:]
strays = np.random.default_rng(0).uniform(-4, 4, (1000, 2))

model = svmrs.OneClassSVM(nu=0.05, gamma=0.2).fit(X)
print(svmrs.diagnose(model, X))
for name, rows in [("training rows", X), ("new normal rows", unseen), ("uniform noise", strays)]:
    print(f"flagged {np.mean(model.predict(rows) == -1):6.1%} of {name}")

svmrs.plot.decision_boundary(model, X).set_title(str(model))
plt.show()

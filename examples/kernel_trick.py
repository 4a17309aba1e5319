"""Only a middling dose cures. No threshold says so, but a line through (dose, dose²) does.

The polynomial kernel finds the same classifier without ever computing the second column.
"""

import matplotlib.pyplot as plt
import numpy as np
import svmrs

dose = np.r_[np.linspace(0.2, 1.1, 6), np.linspace(1.6, 2.5, 6), np.linspace(3, 3.8, 6)][:, None]
outcome = np.repeat(["not cured", "cured", "not cured"], 6)

# (xz + 1/2)² = xz + x²z² + 1/4, and the intercept absorbs the constant.
lifted = np.hstack([dose, dose**2])
line = svmrs.SVC(kernel="linear").fit(dose, outcome)
explicit = svmrs.SVC(kernel="linear", C=np.inf, tol=1e-8).fit(lifted, outcome)
implicit = svmrs.SVC(kernel="poly", degree=2, gamma=1, coef0=0.5, C=np.inf, tol=1e-8)
implicit.fit(dose, outcome)

difference = explicit.decision_function(lifted) - implicit.decision_function(dose)
print(f"accuracy of a threshold: {line.score(dose, outcome):.0%}")
print(f"accuracy of the kernel: {implicit.score(dose, outcome):.0%}")
print(f"the lift and the kernel differ by at most {np.abs(difference).max():.0e}")

_, (raw, lift, trick) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
for label in line.classes_:
    raw.plot(dose[outcome == label], np.zeros((outcome == label).sum()), "o", label=label)
raw.set(title="No threshold separates the doses", xlabel="dose", yticks=[])
raw.legend()
svmrs.plot.decision_boundary(explicit, lifted, outcome, ax=lift)
lift.set(title="Lifted, a line does", xlabel="dose", ylabel="dose²")
svmrs.plot.decision_boundary(implicit, dose, outcome, ax=trick)
trick.set(title="The kernel does it without the lift", xlabel="dose")
plt.show()

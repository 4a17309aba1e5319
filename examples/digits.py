"""Recognise images of digits, beside scikit-learn's SVC."""

from time import perf_counter

import svmrs
from sklearn import svm
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
print(f"{len(X_train)} training and {len(X_test)} test images of 8 x 8 pixels; best of 5 fits\n")

print(f"{'':14}{'accuracy':>9}{'fit':>11}")
for name, SVC in [("svmrs", svmrs.SVC), ("scikit-learn", svm.SVC)]:
    seconds = []
    for _ in range(5):
        start = perf_counter()
        model = SVC(C=10, gamma=0.001).fit(X_train, y_train)
        seconds.append(perf_counter() - start)
    print(f"{name:14}{model.score(X_test, y_test):9.2%}{1000 * min(seconds):8.1f} ms")

"""Scores and predictions, in the words of LIBSVM's tools, which scripts search for."""

import numpy as np

from .._bridge.records import Floats


def accuracy(truth: Floats, predicted: Floats) -> str:
    right, total = np.count_nonzero(truth == predicted), len(truth)
    return f"Accuracy = {100 * right / total:g}% ({right}/{total}) (classification)"


def errors(truth: Floats, predicted: Floats) -> list[str]:
    with np.errstate(all="ignore"):
        a, b = truth - truth.mean(), predicted - predicted.mean()
        return [
            f"Mean squared error = {np.mean((truth - predicted) ** 2):g}",
            f"Squared correlation coefficient = {(a @ b) ** 2 / ((a @ a) * (b @ b)):g}",
        ]


def test_score(truth: Floats, predicted: Floats, *, regression: bool) -> str:
    if regression:
        return "\n".join(f"{line} (regression)" for line in errors(truth, predicted))
    return accuracy(truth, predicted)


def prediction_lines(predicted: Floats) -> bytes:
    return "".join(f"{value:.17g}\n" for value in predicted.tolist()).encode()

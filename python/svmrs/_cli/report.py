"""Scores and predictions, in the words of LIBSVM's tools, which scripts search for."""

import json

import numpy as np

from .._bridge.records import Data, Floats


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


def prediction_lines(predicted: Data) -> bytes:
    return "".join(f"{word}\n" for word in _words(predicted)).encode()


def probability_lines(labels: Data, shares: Floats) -> bytes:
    """A line of labels, and then each row's most probable one with all the probabilities."""
    words, row = _words(labels), "%s" + " %g" * len(labels) + "\n"
    rows = zip(shares.argmax(axis=1).tolist(), shares.tolist(), strict=True)
    lines = [row % (words[best], *values) for best, values in rows]
    return f"labels {' '.join(words)}\n{''.join(lines)}".encode()


def _words(values: Data) -> list[str]:
    """Text is quoted as in JSON, so that no label can break a line or a column."""
    if values.dtype.kind in "biuf":
        return [f"{value:.17g}" for value in values.tolist()]
    return [json.dumps(str(value), ensure_ascii=False) for value in values]

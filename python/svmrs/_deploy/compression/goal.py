"""What the small model's outputs should be, and what it costs to miss them.

Tables here have a row for each output and a column for each row of data.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..._bridge.records import Data, Floats
from ..._explain.fitted import Fitted

_SHARPNESS = 6.0
"""The logit of a row at the median margin. Values from 4 to 8 did equally well on the workloads."""
_ANCHOR = 0.1
"""The weight of the squared error beside the divergence."""


class Goal(Protocol):
    targets: Floats
    weights: Floats
    """How much each row matters, roughly. Their mean is 1."""

    def cost(self, outputs: Floats) -> tuple[Floats, Floats]:
        """Each row's cost, and the gradient of their sum."""


class Values:
    """For regression: the squared error."""

    def __init__(self, targets: Floats) -> None:
        self.targets, self.weights = targets, np.ones(targets.shape[1])
        self.spreads = np.where(np.ptp(targets, axis=1) > 0, targets.std(axis=1), 1.0)[:, None]

    def cost(self, outputs: Floats) -> tuple[Floats, Floats]:
        errors = (outputs - self.targets) / self.spreads
        return (errors * errors).sum(axis=0) / 2, errors / self.spreads


class Labels:
    """For classes: the divergence between the softmax of the outputs and that of the targets.

    That spends the centres on the boundaries. A little squared error keeps the outputs near the
    targets elsewhere too. A single output stands for two classes, and competes with zero.
    """

    def __init__(self, targets: Floats) -> None:
        self.targets = targets
        ranked = np.sort(self._all(targets), axis=0)
        margins = ranked[-1] - ranked[-2]
        self.unit = float(np.median(margins) or margins.mean() or 1.0)
        self.logarithms = self._log_shares(targets)
        self.shares = np.exp(self.logarithms)
        weights = 1 / (1 + (2 * margins / self.unit) ** 2)
        self.weights = weights / weights.mean()
        behind = np.abs(targets) if len(targets) == 1 else ranked[-1] - targets
        self.anchors = _ANCHOR / len(targets) / (self.unit**2 + behind**2)

    @staticmethod
    def _all(outputs: Floats) -> Floats:
        return np.vstack([np.zeros_like(outputs), outputs]) if len(outputs) == 1 else outputs

    def _log_shares(self, outputs: Floats) -> Data:
        logits = self._all(outputs) * (_SHARPNESS / self.unit)
        logits -= logits.max(axis=0)
        return logits - np.log(np.exp(logits).sum(axis=0))

    def cost(self, outputs: Floats) -> tuple[Floats, Floats]:
        logarithms, errors = self._log_shares(outputs), outputs - self.targets
        pulls = self.anchors * errors
        costs = (self.shares * (self.logarithms - logarithms)).sum(axis=0) + (pulls * errors).sum(
            axis=0
        ) / 2
        excess = (np.exp(logarithms) - self.shares)[-len(outputs) :]
        return costs, excess * (_SHARPNESS / self.unit) + pulls


def class_scores(fitted: Fitted, decisions: Floats, present: NDArray[np.intp]) -> Data:
    """A score for each class that is present, from the decisions of more than two classes.

    With pairs, it is half of the class's least decision against another. Where two classes lead,
    the difference of their scores is then their pair's decision.
    """
    machines = fitted.core.splits()
    if machines[0][1] is None:
        return decisions.T[present]
    scores = np.full((len(fitted.svm.classes_), len(decisions)), np.inf)
    for (a, b), values in zip(machines, np.ascontiguousarray(decisions.T), strict=True):
        if a in present and b in present:
            scores[a], scores[b] = np.minimum(scores[a], values), np.minimum(scores[b], -values)
    return scores[present] / 2

"""Sigmoids with which the small model gives about the probabilities of the exact one."""

import numpy as np
from scipy.special import expit, log_expit, log_softmax

from ..._bridge.records import Floats
from .lbfgs import Blocks, minimise


def matching_sigmoids(outputs: Floats, wanted: Floats) -> Floats:
    """The slope and offset, for each output, of least cross-entropy with the wanted probabilities.

    Both tables have a column for each row of data. One output stands for the second of two classes.
    With more, the sigmoids are divided by their sum, as in any one-vs-rest model.
    """
    spread = float(outputs.std()) or 1.0
    standard = outputs / spread

    def cross_entropy(blocks: Blocks) -> tuple[float, Blocks]:
        # A slope is the square of its variable, because it must not be negative.
        roots, offsets = blocks
        logits = (roots * roots)[:, None] * standard + offsets[:, None]
        if len(outputs) == 1:
            logarithms = log_expit(np.vstack([-logits, logits]))
            slopes = expit(logits) - wanted[1:]
        else:
            logarithms = log_softmax(log_expit(logits), axis=0)
            slopes = (np.exp(logarithms) - wanted) * expit(-logits)
        gradient = [2 * roots * (slopes * standard).sum(axis=1), slopes.sum(axis=1)]
        return -float(np.vdot(wanted, logarithms)), gradient

    start = [np.ones(len(outputs)), np.zeros(len(outputs))]
    roots, offsets = minimise(cross_entropy, start, (0.5, 0.5), 100)
    return np.column_stack([roots * roots / spread, offsets])

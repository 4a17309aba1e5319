"""Batches of fits, as the core reads and returns them.

The command line starts from here, so this imports neither scikit-learn nor SciPy.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._bridge.records import Floats, LinearTask, Run, Task

Rows: TypeAlias = NDArray[np.uint32]


class Fold(NamedTuple):
    training: Rows | None
    """None is every row that is not held out."""
    held_out: Rows
    permutation: Rows | None = None
    """Row i has the target of row ``permutation[i]``."""

    def training_rows(self, count: int) -> Rows:
        """The training rows, given the `count` of all rows."""
        if self.training is not None:
            return self.training
        return np.delete(np.arange(count, dtype=np.uint32), self.held_out)

    def target_rows(self, rows: Rows) -> Rows:
        """The rows whose targets these `rows` have."""
        return rows if self.permutation is None else self.permutation[rows]


class Batch(NamedTuple):
    """A trial for each set of columns, gamma, epsilon, cost and fold, in that order.

    An empty axis has the one value of the task itself.
    """

    task: Task | LinearTask
    folds: Sequence[Fold]
    outputs: Sequence[str]
    """The names of outputs, as in the core's ``Model.predict``."""
    column_sets: Sequence[Rows] = ()
    gammas: Sequence[float] = ()
    epsilons: Sequence[float] = ()
    costs: Sequence[float] = ()
    """Ascending values of C. A regression that has these needs epsilons too."""
    balanced: bool = False
    lenient: bool = False
    """Whether a fold of one class, or with too few rows for nu, bends as in svm-train."""


class Trials(NamedTuple):
    """A batch's results. A *setting* is a combination of everything but the fold."""

    outputs: list[Floats]
    """Each has the shape (settings, the held-out rows of all folds, values for each row)."""
    failed: NDArray[np.bool_]
    """Of the shape (settings, folds), as are the next two."""
    unconverged: NDArray[np.bool_]
    lacks_class: NDArray[np.bool_]
    failure: str | None
    """Why the first failed trial did."""
    worst: _core.Certificate
    """Over the unconverged trials."""


def run_batch(batch: Batch, run: Run) -> Trials:
    fields: dict[str, Any] = _core.run_batch(batch, run)
    for name in ("failed", "unconverged", "lacks_class"):
        fields[name] = fields[name].reshape(-1, len(batch.folds))
    shape = len(fields["failed"]), sum(len(fold.held_out) for fold in batch.folds)
    fields["outputs"] = [own.reshape(*shape, -1 if own.size else 1) for own in fields["outputs"]]
    return Trials(**fields)

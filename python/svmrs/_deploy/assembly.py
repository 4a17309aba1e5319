"""Puts together fitted estimators that no fit made."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from .._bridge.records import FormulationSpec, KernelSpec, Table
from .._estimators.kernel_machine import KernelMachine


class Parts(NamedTuple):
    """What `_core.assemble` makes a model of."""

    formulation: FormulationSpec
    kernel: KernelSpec | None
    vectors: Table | None
    """Both are None for a precomputed kernel."""
    coefficients: Table
    """A row for each machine, and a column for each vector."""
    intercepts: Sequence[float]
    sigmoids: Sequence[Sequence[float]] = ()
    """Each machine's slope and offset, if they are calibrated."""
    present: Sequence[bool] = ()
    """For a classifier, whether each class had weight in training."""
    one_vs_rest: bool = False
    support_counts: Sequence[int] = ()
    """How many vectors each class has, if they lie class by class."""
    tie_order: Sequence[int] = ()
    support: Sequence[int] | None = None
    """The training row of each vector, if they are training rows."""
    training_rows: int = 0


def with_last_step(model: Any, replace: Callable[[Any], Any]) -> Any:
    """A copy of a nest of pipelines, with `replace(estimator)` for the estimator at its end.

    A search gives way to its best estimator, since its scores are not those of the new one.
    """
    if isinstance(model, Pipeline):
        *earlier, (name, last) = model.steps
        changed = copy.copy(model)
        changed.steps = [*copy.deepcopy(earlier), (name, with_last_step(last, replace))]
        return changed
    if hasattr(model, "best_estimator_"):
        return with_last_step(model.best_estimator_, replace)
    if hasattr(model, "cv_results_") and not isinstance(model, KernelMachine):
        raise ValueError("the search kept no best_estimator_; fit it with refit=True")
    return replace(model)

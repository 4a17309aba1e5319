"""A y with a column for each of several targets: quantities, or labels that a row may have."""

from typing import Any

import numpy as np

from .inputs import as_numbers, class_weights
from .records import Data, Floats, LabelSpec


def has_columns(y: Data) -> bool:
    """Whether y has more than one column."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    return len(shape) == 2 and shape[1] > 1


def several_values(estimator: Any, y: Data) -> list[Floats]:
    """Each target's values, or none if y has only one. It records their number."""
    vars(estimator).pop("n_outputs_", None)
    if not has_columns(y):
        return []
    columns = as_numbers(np.asarray(y.toarray() if hasattr(y, "toarray") else y).T, "y")
    estimator.n_outputs_ = len(columns)
    return list(columns)


def several_labels(
    estimator: Any, y: Data, weights: Floats | None, calibration_seed: int | None
) -> list[LabelSpec]:
    """The same for a multilabel indicator, whose classes are the numbers of its columns."""
    specs = []
    for number, column in enumerate(several_values(estimator, y)):
        if not np.isin(column, (0, 1)).all():
            raise ValueError(
                f"a y of several columns must be a multilabel indicator of 0 and 1, but column "
                f"{number} has {np.setdiff1d(column, (0, 1))[0]:g}; use MultiOutputClassifier"
            )
        labels = column.astype(np.uint32)
        factors = class_weights(estimator.class_weight, np.arange(2), labels, weights)
        specs.append(LabelSpec(labels, factors, True, calibration_seed))
    if specs:
        estimator.classes_ = np.arange(len(specs))
    return specs


def has_several_targets(estimator: Any) -> bool:
    return "n_outputs_" in vars(estimator)


def refuse_several_targets(estimator: Any) -> None:
    if has_several_targets(estimator):
        raise ValueError(
            f"this {type(estimator).__name__} has several targets, and this feature takes only "
            "one; fit a model to that column of y"
        )

"""A pipeline's transformers as JSON, and back. Only the classes named here are ever built.

Beside this description a file holds the steps' operations, which are all that Rust needs. The
large matrix of a projection is stored only there.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import feature_selection
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from .._bridge.records import Floats
from .._pipeline.column_selector import ColumnSelector
from .._pipeline.operations import Operation, Select
from .._pipeline.steps import is_passthrough, operations_of
from .json_codec import (
    STEPS,
    build,
    decode_attributes,
    encode,
    encode_parameters,
    fitted_attributes,
)


def describe_step(step: Any) -> dict[str, Any] | None:
    """None is "passthrough". A step that `operations_of` does not know is refused."""
    if is_passthrough(step):
        return None
    if type(step) is Pipeline:
        return {"steps": [[name, describe_step(inner)] for name, inner in step.steps]}
    # scikit-learn has no public way to read what set_output has set.
    output = getattr(step, "_sklearn_output_config", {}).get("transform")
    operations = operations_of([step])
    if STEPS.get(type(step).__name__) is not type(step):
        step = _fixed_columns(step, *operations)
    fitted = fitted_attributes(step)
    description = {"step": type(step).__name__, "output": output}
    if (components := fitted.pop("components_", None)) is not None:
        description["components"] = [
            components.dtype.name,
            "F" if np.isfortran(components) else "C",
        ]
    if type(step) is SimpleImputer:
        indicator = fitted.pop("indicator_")
        description["flagged"] = [] if indicator is None else indicator.features_.tolist()
        # It rounds its fills to the type of its training data.
        description["single"] = bool(getattr(step, "_fit_dtype", None) == np.float32)
    return description | {
        "parameters": encode_parameters(step.get_params(deep=False), warn=True),
        "attributes": {key: encode(value) for key, value in fitted.items()},
    }


def _fixed_columns(step: Any, selection: Operation) -> ColumnSelector:
    """What stands for a selector that holds an estimator or other steps."""
    assert isinstance(selection, Select)
    renames = not isinstance(step, feature_selection.SelectorMixin)
    names = step.get_feature_names_out().tolist() if renames else None
    selector = ColumnSelector(selection.columns.tolist(), names)
    for key in ("n_features_in_", "feature_names_in_"):
        if hasattr(step, key):
            setattr(selector, key, getattr(step, key))
    return selector


def restore_step(description: dict[str, Any] | None, projections: Iterator[Floats]) -> Any:
    """`projections` yields the components of the file's projections, in order."""
    if description is None:
        return "passthrough"
    if "steps" in description:
        steps = description["steps"]
        return Pipeline([(name, restore_step(inner, projections)) for name, inner in steps])
    if description["step"] not in STEPS:
        raise ValueError(f"there is no step named {description['step']!r}; upgrade svmrs")
    step = build(STEPS[description["step"]], description["parameters"])
    attributes = decode_attributes(description["attributes"])
    if type(step) is SimpleImputer:
        _fit_stand_in(step, attributes, description)
    vars(step).update(attributes)
    if "components" in description:
        dtype, order = description["components"]
        single = dtype == "float32"
        step.components_ = next(projections).astype(np.float32 if single else np.float64, order)
    return step.set_output(transform=description["output"])


def _fit_stand_in(imputer: Any, attributes: dict[str, Any], description: dict[str, Any]) -> None:
    """Sets whichever private attributes this release of scikit-learn expects."""
    missing = imputer.missing_values
    dtype = object if missing is None else np.float32 if description["single"] else np.float64
    rows = np.full((2, len(attributes["statistics_"])), 2.0 if missing == 1 else 1.0, dtype)
    rows[1, description["flagged"]] = missing
    imputer.fit(rows)
    if imputer.add_indicator and "feature_names_in_" in attributes:
        imputer.indicator_.feature_names_in_ = attributes["feature_names_in_"]

"""Lets skl2onnx convert an svmrs estimator at the end of any pipeline that it knows.

skl2onnx looks for three methods on an estimator that it does not know. Those of `Estimator` lead
here, so nothing has to be imported or registered beforehand. The outputs follow skl2onnx's own.
"""

from typing import Any

import numpy as np
from onnx import helper
from skl2onnx import update_registered_converter
from skl2onnx.common import data_types

from . import formulas
from .onnx_graph import label_table, labels
from .plain import PlainModel
from .precision import check_precision
from .tracing import LEAST_OPSET, Graph, Tensor

_TENSOR_TYPES = {
    "O": data_types.StringTensorType,
    "b": data_types.BooleanTensorType,
    "i": data_types.Int64TensorType,
    "f": data_types.DoubleTensorType,
}


def _alias(estimator: Any) -> str:
    return f"Svmrs{type(estimator).__name__}"


def register(estimator: Any) -> None:
    """skl2onnx accepts options only for a registered class, and this one is commonly passed."""
    update_registered_converter(
        type(estimator),
        _alias(estimator),
        keep_shapes,
        convert,
        parser=_parse,
        options={"zipmap": [False]},
    )


def _parse(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    operator = scope.declare_local_operator(_alias(model), model)
    operator.inputs = inputs
    operator.outputs.extend(declare_outputs(model, scope, inputs))
    return operator.outputs


def declare_outputs(estimator: Any, scope: Any, inputs: Any) -> list[Any]:
    model, declare = PlainModel.of(estimator), scope.declare_local_variable
    double = isinstance(inputs[0].type, data_types.DoubleTensorType)
    floats = data_types.DoubleTensorType if double else data_types.FloatTensorType
    if model.fitted.task == "values":
        return [declare("variable", floats([None, len(model.intercepts)]))]
    if model.classes is None:
        return [declare("label", _TENSOR_TYPES["i"]([None])), declare("scores", floats([None]))]
    table = label_table(model.classes.labels)
    second = "scores" if model.classes.sigmoids is None else "probabilities"
    return [
        declare("label", _TENSOR_TYPES[table.dtype.kind]([None])),
        declare(second, floats([None, len(table)])),
    ]


def keep_shapes(operator: Any) -> None:
    """The outputs were declared with their shapes."""


def convert(scope: Any, operator: Any, container: Any) -> None:
    if container.target_opset < LEAST_OPSET:
        raise ValueError(f"an svmrs estimator needs a target_opset of at least {LEAST_OPSET}")
    model = PlainModel.of(operator.raw_operator)
    formulas.check_kernel(model, "ONNX")
    dtype = np.dtype(data_types.guess_numpy_type(operator.outputs[-1].type))
    check_precision(model, dtype, None, by_norms=True)
    graph = Graph(scope.get_unique_variable_name("svmrs") + "_")
    columns = [Tensor(graph, given.full_name, dtype).astype(dtype) for given in operator.inputs]
    x = graph.node("Concat", columns, dtype, axis=1)
    for tensor, variable in zip(_results(model, x), operator.outputs, strict=True):
        graph.publish(tensor, variable.full_name)
    # The container's own method for constants would drop text.
    container.initializers.extend(graph.constants)
    for node in graph.nodes:
        attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
        container.add_node(
            node.op_type, list(node.input), list(node.output), name=node.name, **attributes
        )


def _results(model: PlainModel, x: Tensor) -> list[Tensor]:
    decisions, classes = formulas.decisions(model, formulas.transformed(model, x)), model.classes
    if model.fitted.task == "values":
        return [decisions]
    if classes is None:
        return [labels(model, decisions), decisions.take(0, axis=1)]
    second = formulas.scores if classes.sigmoids is None else formulas.probabilities
    return [labels(model, decisions), second(classes, decisions)]

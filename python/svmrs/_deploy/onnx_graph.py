"""The ONNX graph of a model."""

import json
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from . import formulas
from .plain import PlainModel
from .tracing import LEAST_OPSET, Graph, Tensor, element_type


class Output(NamedTuple):
    tensor: Tensor
    columns: int | None = None
    """None for one value a row."""


def label_table(labels: NDArray[Any]) -> NDArray[Any]:
    """The labels in a type that ONNX has: int64, bool, float64, or else text."""
    labels = np.array(labels.tolist()) if labels.dtype == object else labels
    if labels.dtype.kind in "iu" and (labels.astype(np.int64) == labels).all():
        return labels.astype(np.int64)
    if labels.dtype.kind in "bf":
        return labels.astype(bool if labels.dtype.kind == "b" else np.float64)
    return labels.astype(str).astype(object)


def labels(model: PlainModel, decisions: Any) -> Tensor:
    if model.classes is None:
        table, places = np.array([-1, 1]), (decisions.take(0, axis=1) >= 0.0).astype(np.int64)
    else:
        table, places = (
            model.classes.labels[model.classes.tie_order],
            formulas.winners(model.classes, decisions),
        )
    graph: Graph = decisions.graph
    return graph.tensor(label_table(table)).take(places, axis=0)


def _outputs(model: PlainModel, x: Tensor) -> dict[str, Output]:
    """Adds the model's nodes to the graph of x, and returns what predict and the like give."""
    decisions = formulas.decisions(model, formulas.transformed(model, x))
    machines, classes = len(model.intercepts), model.classes
    plain = Output(decisions.take(0, axis=1)) if machines == 1 else Output(decisions, machines)
    if model.fitted.task == "values":
        return {"prediction": plain}
    found = {"label": Output(labels(model, decisions))}
    if classes is None:
        return found | {"decision": plain}
    count = len(classes.labels)
    if classes.sigmoids is not None:
        found["probabilities"] = Output(formulas.probabilities(classes, decisions), count)
    if classes.paired and not classes.shows_pairs:
        plain = Output(formulas.scores(classes, decisions), count)
    return found | {"decision": plain}


def whole_model(model: PlainModel, dtype: np.dtype[Any], note: str) -> onnx.ModelProto:
    graph, declared = Graph(""), []
    for name, (tensor, columns) in _outputs(model, Tensor(graph, "X", dtype)).items():
        graph.publish(tensor, name)
        shape: list[Any] = ["rows"] if columns is None else ["rows", columns]
        declared.append(helper.make_tensor_value_info(name, element_type(tensor.dtype), shape))
    X = helper.make_tensor_value_info("X", element_type(dtype), ["rows", model.n_features])
    title = type(model.fitted.svm).__name__
    # The oldest versions that will do, so that old runtimes open the file.
    proto = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, title, [X], declared, graph.constants),
        opset_imports=[helper.make_opsetid("", LEAST_OPSET)],
        producer_name="svmrs",
        doc_string=note,
    )
    lists = {"feature_names": model.feature_names}
    if model.classes is not None:
        lists["classes"] = label_table(model.classes.labels).tolist()
    helper.set_model_props(proto, {key: json.dumps(items) for key, items in lists.items() if items})
    return proto

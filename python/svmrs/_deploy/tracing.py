"""Writes an ONNX graph by running NumPy code on stand-ins for arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper, numpy_helper

LEAST_OPSET = 13
"""The nodes written here mean the same in this version of the standard operators and later ones."""

_ARITHMETIC: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.matmul: "MatMul",
    np.minimum: "Min",
    np.maximum: "Max",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.tanh: "Tanh",
}
_TESTS: dict[np.ufunc, str] = {
    np.less: "Less",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.equal: "Equal",
}


def element_type(dtype: np.dtype[Any]) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


class Graph:
    """The nodes and constants so far. Every name that it makes up starts with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def _new_name(self, kind: str) -> str:
        return f"{self.prefix}{kind}_{len(self.nodes) + len(self.constants)}"

    def tensor(self, value: Any, dtype: Any = None) -> "Tensor":
        """A Tensor as it is, and anything else as a constant."""
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value, dtype)
        self.constants.append(numpy_helper.from_array(array, self._new_name("constant")))
        return Tensor(self, self.constants[-1].name, array.dtype)

    def node(
        self, kind: str, inputs: Sequence["Tensor"], dtype: Any, **attributes: Any
    ) -> "Tensor":
        name = self._new_name(kind)
        # TopK also gives the places of its values.
        outputs = [name, f"{name}_places"] if kind == "TopK" else [name]
        names = [tensor.name for tensor in inputs]
        self.nodes.append(helper.make_node(kind, names, outputs, name, **attributes))
        return Tensor(self, name, np.dtype(dtype))

    def publish(self, tensor: "Tensor", name: str) -> None:
        self.nodes.append(
            helper.make_node("Identity", [tensor.name], [name], self._new_name("out"))
        )


class Tensor(NDArrayOperatorsMixin):
    """A value in a graph. NumPy's operators and functions add nodes instead of computing."""

    def __init__(self, graph: Graph, name: str, dtype: np.dtype[Any]) -> None:
        self.graph, self.name, self.dtype = graph, name, dtype

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any) -> "Tensor":
        tensors = [self.graph.tensor(value, self.dtype) for value in inputs]
        if function is np.square:
            return self.graph.node("Mul", tensors * 2, self.dtype)
        if function is np.isnan:
            # Older runtimes have no IsNaN for float64.
            return self.graph.node("Not", [self.graph.node("Equal", tensors * 2, bool)], bool)
        if function in _TESTS:
            return self.graph.node(_TESTS[function], tensors, bool)
        return self.graph.node(_ARITHMETIC[function], tensors, self.dtype)

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> "Tensor":
        graph = self.graph
        if function is np.concatenate:
            return graph.node("Concat", given[0], self.dtype, **options)
        if function is np.where:
            dtype = next(value.dtype for value in given[1:] if isinstance(value, Tensor))
            return graph.node("Where", [graph.tensor(value, dtype) for value in given], dtype)
        raise NotImplementedError(function)

    def _integers(self, values: Any) -> "Tensor":
        return self.graph.tensor(values, np.int64)

    def astype(self, dtype: Any) -> "Tensor":
        return self.graph.node("Cast", [self], dtype, to=element_type(np.dtype(dtype)))

    def take(self, indices: Any, axis: int) -> "Tensor":
        return self.graph.node("Gather", [self, self._integers(indices)], self.dtype, axis=axis)

    def transpose(self, axes: Sequence[int]) -> "Tensor":
        return self.graph.node("Transpose", [self], self.dtype, perm=axes)

    def sum(self, axis: int, keepdims: bool = False) -> "Tensor":
        inputs = [self, self._integers([axis])]
        return self.graph.node("ReduceSum", inputs, self.dtype, keepdims=int(keepdims))

    def max(self, axis: int, keepdims: bool) -> "Tensor":
        # ReduceMax takes its axis in different ways in different versions of the operators.
        assert keepdims
        return self.graph.node("TopK", [self, self._integers([1])], self.dtype, axis=axis)

    def argmax(self, axis: int) -> "Tensor":
        return self.graph.node("ArgMax", [self], np.int64, axis=axis, keepdims=0)

    def scan(self, step: Callable[[Any, Any, Any], Any], x: "Tensor", z: Any) -> "Tensor":
        """Updates this table by `step(table, x[:, [k]], z[:, k])` for each k, in one loop."""
        graph, kind = self.graph, element_type(self.dtype)
        body = Graph(graph._new_name("loop") + "_")
        table, column, entries = (Tensor(body, body.prefix + name, self.dtype) for name in "txz")
        upright = body.node("Unsqueeze", [column, column._integers([1])], self.dtype)
        updated = step(table, upright, entries)
        *inputs, output = (
            helper.make_tensor_value_info(tensor.name, kind, None)
            for tensor in (table, column, entries, updated)
        )
        loop = helper.make_graph(body.nodes, body.prefix, inputs, [output], body.constants)
        scanned = [self, x.transpose((1, 0)), graph.tensor(z.T, self.dtype)]
        return graph.node("Scan", scanned, self.dtype, body=loop, num_scan_inputs=2)

"""to_onnx and to_c."""

import re
from typing import TYPE_CHECKING, Any

from .._bridge.records import Data
from .._io.files import FilePath, write
from .c_source import header
from .formulas import check_kernel
from .plain import PlainModel
from .precision import check_precision, float_type

if TYPE_CHECKING:
    from onnx import ModelProto

_NOTE = "On trial rows, {dtype} changed the decisions by at most {change:.2g}."


def to_onnx(model: Any, *, dtype: str = "float32", X: Data = None) -> "ModelProto":
    """Return the ONNX graph of a fitted estimator, search or pipeline, in standard operators.

    Its input "X" is a table of `dtype`. A regression's output is "prediction". Other models give
    "label", then "probabilities" if they have them, and "decision", which is decision_function.

    It warns if `dtype` visibly changes the decisions. It tries that on rows of `X` if they are
    given, and otherwise on rows like the model's vectors.
    """
    try:
        from .onnx_graph import whole_model
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("svmrs.to_onnx needs onnx: pip install 'svmrs[onnx]'") from error

    plain, kind = PlainModel.of(model), float_type(dtype)
    check_kernel(plain, "ONNX")
    change = check_precision(plain, kind, X, by_norms=True)
    return whole_model(plain, kind, _NOTE.format(dtype=kind, change=change))


def to_c(
    model: Any, path: FilePath, *, name: str = "model", dtype: str = "float32", X: Data = None
) -> None:
    """Write a fitted estimator, search or pipeline as one C99 header that needs only math.h.

    ``NAME_predict(x)`` gives the number of the class, or the value. ``NAME_decisions``,
    ``NAME_probabilities`` and ``NAME_label`` stand beside it, as far as the model has them.
    `dtype` and `X` are as in `to_onnx`.
    """
    if not (isinstance(name, str) and re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name)):
        raise ValueError(
            f"name must be a C identifier of letters, digits and underscores that starts with a "
            f"letter, got {name!r}"
        )
    plain, kind = PlainModel.of(model), float_type(dtype)
    check_kernel(plain, "The C export")
    change = check_precision(plain, kind, X, by_norms=False)
    write(path, header(plain, name, kind, _NOTE.format(dtype=kind, change=change)).encode())

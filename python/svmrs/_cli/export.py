"""svmrs export."""

from pathlib import Path

from .._bridge.parameters import integer
from .._io.files import write
from .options import Parser, check_output, check_scaling


def run(arguments: list[str]) -> None:
    parser = Parser("export", "model_file output_file", "Write a model as ONNX or as a C header.")
    parser.add_argument(
        "model_file", help="from `svmrs train` or `compress`, svm-train or svmrs.save"
    )
    parser.add_argument("output_file", help="its name ends in .onnx or .h")
    parser.add_argument(
        "--dtype",
        choices=("float32", "float64"),
        default="float32",
        help="the float type (default float32)",
    )
    parser.add_argument(
        "--name", default="model", help="what the C names start with (default model)"
    )
    features = "the number of features of a LIBSVM model (default: as many as its vectors use)"
    parser.number("-n", "n_features", None, features, kind=int, rule=integer(1, 2**31 - 1))
    parser.scaling()
    parser.zero_based()
    options = parser.parse(arguments)
    suffix = Path(options.output_file).suffix
    if suffix not in (".onnx", ".h"):
        parser.error(
            f"the output's name must end in .onnx or .h, and {options.output_file} does not"
        )
    check_output(options.output_file, options.model_file, options.ranges)
    check_scaling(options)

    # Help and mistakes in the options should not wait for scikit-learn's import.
    from .. import to_c, to_onnx
    from .models import input_width, read_estimator

    wanted = options.n_features
    model = read_estimator(
        options.model_file,
        options.ranges,
        zero_based=options.zero_based,
        least_features=wanted or 0,
    )
    if wanted not in (None, width := input_width(model)):
        raise ValueError(f"{options.model_file}: the model has {width} features, and not {wanted}")
    if suffix == ".h":
        to_c(model, options.output_file, name=options.name, dtype=options.dtype)
    else:
        write(options.output_file, to_onnx(model, dtype=options.dtype).SerializeToString())

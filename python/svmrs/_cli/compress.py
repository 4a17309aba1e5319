"""svmrs compress."""

from .._bridge.parameters import SHARE, integer
from .options import Parser, check_output, check_scaling


def run(arguments: list[str]) -> None:
    files = "data_file model_file output_file"
    parser = Parser("compress", files, "Replace a model's support vectors by a few free centres.")
    parser.add_argument(
        "data_file",
        help="typical rows with any labels, such as the training file; with -r, unscaled",
    )
    parser.add_argument("model_file", help="from `svmrs train`, svm-train or svmrs.save")
    parser.add_argument("output_file", help="a saved model, for `svmrs predict` or `svmrs export`")
    size = "the number of centres (default: about the fewest that -l allows)"
    parser.number("-n", "n_vectors", None, size, kind=int, rule=integer(1))
    loss = "the share of labels, or of a regression's variance, that may change"
    parser.number("-l", "max_loss", 0.01, loss, rule=SHARE)
    parser.scaling()
    parser.zero_based()
    parser.add_argument("-q", dest="quiet", action="store_true", help="quiet")
    options = parser.parse(arguments)
    check_output(options.output_file, options.data_file, options.model_file, options.ranges)
    check_scaling(options)

    # Help and mistakes in the options should not wait for scikit-learn's import.
    from .. import compress, save
    from .._explain.fitted import Fitted
    from .models import read_with_data

    model, X, _ = read_with_data(
        options.model_file, options.data_file, options.ranges, zero_based=options.zero_based
    )
    small = compress(model, X, n_vectors=options.n_vectors, max_loss=options.max_loss)
    save(small, options.output_file)
    if not options.quiet:
        report = Fitted(small).svm.compression_
        print(f"Vectors = {report['n_vectors']} (from {report['n_vectors_before']})")
        print(f"Loss = {100 * report['loss']:g}% (on {report['n_held_out']} held-out rows)")

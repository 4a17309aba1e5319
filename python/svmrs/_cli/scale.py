"""svmrs scale."""

import sys
import warnings

from .. import _core
from .._bridge.parameters import FINITE
from .._io.files import read_data, write
from .options import Parser, check_output
from .ranges import Ranges


def run(arguments: list[str]) -> None:
    description = "Scale each feature to an interval and print the data, as svm-scale does."
    parser = Parser("scale", "data_file > scaled_file", description)
    parser.add_argument("data_file", help="lines of `label index:value ...`")
    parser.number("-l", "lower", -1, "lower limit of the features", rule=FINITE)
    parser.number("-u", "upper", 1, "upper limit of the features", rule=FINITE)
    limits = "LOWER", "UPPER"
    parser.number("-y", "target", None, "scale the targets", rule=FINITE, nargs=2, metavar=limits)
    files = parser.add_mutually_exclusive_group()
    files.add_argument("-s", dest="save", metavar="FILE", help="save the ranges to this file")
    files.add_argument("-r", dest="restore", metavar="FILE", help="use the ranges in this file")
    options = parser.parse(arguments)
    target = options.target and tuple(options.target)
    if options.lower >= options.upper or (target and target[0] >= target[1]):
        parser.error("a lower limit must be below its upper limit")
    if options.save:
        check_output(options.save, options.data_file)

    data = read_data(options.data_file)
    if options.restore:
        ranges = Ranges.read(options.restore)
        ranges.warn_of_unknown(data, options.data_file)
        if target and not ranges.target:
            raise ValueError(f"{options.restore} has no range for -y; save it with -y too")
    else:
        ranges = Ranges.fit(data, (options.lower, options.upper), target)
    table = ranges.features(data)
    text = _core.format_data(table, ranges.targets(data), True, True)
    if len(table[0]) > 2 * len(data.values):
        growth = f"scaling turns {len(data.values)} nonzero values into {len(table[0])}"
        warnings.warn(f"{growth}; -l 0 keeps data without negative values sparse", stacklevel=1)
    if options.save:
        write(options.save, ranges.text())
    sys.stdout.buffer.write(text)

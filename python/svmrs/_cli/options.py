"""Argument parsing in LIBSVM's style, and the options that several commands have."""

import argparse
import errno
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from .._bridge.parameters import RULES, Rule
from .._io.files import is_saved_model

TYPES = ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR")


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, files: str, description: str) -> None:
        # svm-train's -h is shrinking, so help has only its long name.
        super().__init__(
            f"svmrs {command}", f"%(prog)s [options] {files}", description, add_help=False
        )
        self.add_argument("--help", action="help", help="show this help")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        # argparse takes -1e-3 for a flag, unless it starts with a space.
        return self.parse_args([re.sub(r"^(?=-\.?\d)", " ", word) for word in arguments])

    def number(self, flag: str, name: str, default: Any, text: str, **more: Any) -> None:
        """An option that by default follows the rule of the estimators' parameter `name`."""
        kind = checked(more.pop("kind", float), more.pop("rule", None) or RULES[name])
        text += "" if default is None else f" (default {default:g})"
        self.add_argument(flag, dest=name, type=kind, default=default, help=text, **more)

    def choice(self, flag: str, name: str, among: tuple[int, ...], default: int, text: str) -> None:
        text = f"{text} (default {default})"
        self.add_argument(flag, dest=name, type=int, choices=among, default=default, help=text)

    def zero_based(self) -> None:
        text = "the first feature has the index 0, and not 1"
        self.add_argument("-z", dest="zero_based", action="store_true", help=text)

    def scaling(self) -> None:
        group = self.add_mutually_exclusive_group()
        text = "the range file that scaled the model's training data; the result takes raw data"
        group.add_argument("-r", dest="ranges", metavar="FILE", help=text)
        text = "add no scaling, so the result takes the same data as the model file"
        group.add_argument("--no-scaling", action="store_true", help=text)

    def running(self) -> None:
        self.number("-j", "n_jobs", None, "threads (default: every core)", kind=int, rule=_THREADS)
        self.add_argument("-q", dest="quiet", action="store_true", help="quiet")


_THREADS = Rule("from 1 to 4096", lambda count: 1 <= count <= 4096)


def checked(kind: Callable[[str], Any], rule: Rule) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            if rule.accepts(value := kind(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"must be {rule.text}, not {text.strip()!r}")

    return convert


def ranges_beside(model_file: str) -> str | None:
    """The range file that `tune` would have written with this model, if there is one."""
    path = Path(model_file).with_suffix(".range")
    return str(path) if path.is_file() else None


def check_scaling(options: argparse.Namespace) -> None:
    """A LIBSVM model file cannot say whether its data was scaled, so the user must.

    A range file of the same name is no proof, since `train` may have replaced `tune`'s model.
    """
    if is_saved_model(options.model_file):
        if options.ranges:
            raise ValueError(
                f"{options.model_file}: -r is for LIBSVM's model files; a saved model holds its "
                "own scaling"
            )
    elif not (options.ranges or options.no_scaling):
        ranges = ranges_beside(options.model_file) or "FILE"
        raise ValueError(
            f"{options.model_file} does not say whether its training data was scaled. If `svmrs "
            f"tune` or `svmrs scale` scaled it, pass -r {ranges} "
            "to build those ranges in. Otherwise pass --no-scaling"
        )


def check_output(path: str, *inputs: str | None) -> None:
    """Finds before the work, and not after it, that its result has nowhere safe to go."""
    target = Path(path)
    if target.is_dir() or not target.parent.is_dir():
        code = errno.EISDIR if target.is_dir() else errno.ENOENT
        raise OSError(code, os.strerror(code), path)
    if target.is_file() and any(name and target.samefile(name) for name in inputs):
        raise ValueError(f"{path} is an input, and would be overwritten")

"""The command ``svmrs``.

``train`` and ``predict`` call the core without the estimators, because importing scikit-learn
would take longer than most of their runs.
"""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

_COMMANDS = {
    "train": "fit a model to a data file, as svm-train does",
    "predict": "apply a model to a data file, as svm-predict does",
    "scale": "scale the features of a data file, as svm-scale does",
    "tune": "scale, search for C and gamma, train and test, in one step",
    "compress": "replace a model's support vectors by a few free centres",
    "export": "write a model as ONNX or as a C header",
}
_HELP = "\n".join(
    [
        "usage: svmrs COMMAND [options] FILES\n",
        "Support vector machines for files in LIBSVM's formats.\n\ncommands:",
        *(f"  {name:10}{summary}" for name, summary in _COMMANDS.items()),
        "\n`svmrs COMMAND --help` lists a command's options, and `svmrs --version` the release.",
    ]
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if command in ("", "-h", "--help"):
        print(_HELP, file=sys.stdout if command else sys.stderr)
        return 0 if command else 2
    if command == "--version":
        print("svmrs", import_module("importlib.metadata").version("svmrs"))
        return 0
    if command not in _COMMANDS:
        print(f"svmrs: {command!r} is not one of {', '.join(_COMMANDS)}", file=sys.stderr)
        return 2

    def say(message: object) -> None:
        print(f"svmrs {command}:", *str(message).split(), file=sys.stderr)

    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            import_module(f".{command}", __name__).run(rest)
        sys.stdout.flush()
    except BrokenPipeError:
        # A reader such as `head` closed the pipe. Without this, the flush at exit would fail.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        say(f"{error.filename}: {error.strerror}" if error.filename else error)
    except (ModuleNotFoundError, ValueError) as error:
        say(error)
    except MemoryError as error:
        say(f"out of memory. {error}")
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    else:
        return 0
    return 1

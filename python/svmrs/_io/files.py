"""Reading and replacing files.

The command line starts from here, so this imports neither scikit-learn nor SciPy.
"""

import bz2
import errno
import gzip
import lzma
import os
import shutil
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._bridge.records import Floats

FilePath: TypeAlias = str | os.PathLike[str]


class _Codec(NamedTuple):
    magic: bytes
    compress: Callable[[bytes], bytes]
    decompress: Callable[[bytes], bytes]


_CODECS = {
    ".gz": _Codec(b"\x1f\x8b", lambda plain: gzip.compress(plain, 6, mtime=0), gzip.decompress),
    ".bz2": _Codec(b"BZh", bz2.compress, bz2.decompress),
    ".xz": _Codec(b"\xfd7zXZ", lzma.compress, lzma.decompress),
}


@contextmanager
def reading(path: FilePath) -> Iterator[bytes]:
    """Gives a file's content, decompressed, and puts its name before any ValueError."""
    content = Path(path).read_bytes()
    try:
        for codec in _CODECS.values():
            if content.startswith(codec.magic):
                try:
                    content = codec.decompress(content)
                except (EOFError, OSError, ValueError, lzma.LZMAError, zlib.error) as error:
                    raise ValueError(f"the archive is truncated or corrupt ({error})") from None
        # Windows PowerShell writes UTF-16 when it redirects a command's output.
        if content.startswith((b"\xff\xfe", b"\xfe\xff")):
            content = content.decode("utf-16").encode()
        yield content
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None


def write(path: FilePath, content: bytes) -> None:
    """Replaces a file in one step, compressed if its name says so. A failure leaves it whole."""
    name = Path(path)
    if name.suffix in _CODECS:
        content = _CODECS[name.suffix].compress(content)
    try:
        if _is_stream(name):
            with name.open("ab") as stream:
                stream.write(content)
            return
        target = Path(os.path.realpath(name))
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        # A file in a private folder gets the usual permissions, which a temporary file does not.
        with tempfile.TemporaryDirectory(prefix=".svmrs-", dir=target.parent) as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _is_stream(path: Path) -> bool:
    """Devices, pipes and open descriptors must be written to, and never replaced."""
    descriptor = path.parent in (Path("/dev"), Path("/dev/fd")) and path.exists()
    return descriptor or (path.exists() and not path.is_file())


def read_data(path: FilePath) -> _core.DataFile:
    """A LIBSVM data file."""
    with reading(path) as text:
        return _core.parse_data(text)


def is_saved_model(path: FilePath) -> bool:
    """Whether the file is one of `save`, as opposed to a LIBSVM model file."""
    with reading(path) as content:
        return content.startswith(b"\x89SVMRS")


def are_serial_numbers(column: Floats) -> bool:
    """Whether a column numbers its rows consecutively, as the first of a kernel matrix does."""
    numbers = np.sort(column)
    if not (numbers[0] >= 1 and numbers[0].is_integer()):
        return False
    # One row shows no run of numbers, so it must be the first.
    return bool((np.diff(numbers) == 1).all() if len(numbers) > 1 else numbers[0] == 1)


def read_model(path: FilePath, zero_based: bool | None, least_features: int) -> _core.ModelFile:
    """A LIBSVM model file."""
    with reading(path) as text:
        file = _core.parse_model(text, zero_based, least_features)
    # svm-train ends every line, and nothing else shows a cut in the last support vector.
    if not text.rstrip(b" \t").endswith((b"\n", b"\r")):
        warnings.warn(f"{path} has no final newline, so it may be truncated", stacklevel=3)
    return file


def integer_labels(labels: NDArray[Any], remedy: str = "") -> list[int]:
    """Class labels as LIBSVM's model files hold them."""
    for label in labels.tolist():
        if type(label) not in (int, float) or label % 1 or not -(2**31) <= label < 2**31:
            raise ValueError(
                f"LIBSVM's model format cannot hold the label {label!r}; its classes are 32-bit "
                f"integers{remedy}"
            )
    return [int(label) for label in labels.tolist()]

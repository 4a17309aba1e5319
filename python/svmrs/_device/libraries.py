"""What the array API leaves to each library: where an array is, its way to NumPy, and memory."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import array_api_compat as compat
import numpy as np

from .._bridge.records import Data

Array: TypeAlias = Any
"""An array of PyTorch, CuPy or another library that follows the array API."""

_DLPACK_CPU = 1
_ASSUMED_FREE_BYTES = 2**30


def is_foreign(values: Data) -> bool:
    """Whether it is an array of an array-API library other than NumPy."""
    if isinstance(values, np.ndarray | np.generic) or not hasattr(values, "__dlpack_device__"):
        return False
    return bool(compat.is_array_api_obj(values))


def is_on_device(values: Data) -> bool:
    return is_foreign(values) and not _is_in_host_memory(values)


def _is_in_host_memory(array: Array) -> bool:
    if compat.is_torch_array(array):
        return bool(array.device.type == "cpu")
    if (strict := _strict_library(array)) is not None:
        # Its other devices are pretended, so DLPack reports the CPU for them too.
        return bool(array.device == strict.Device("CPU_DEVICE"))
    return bool(array.__dlpack_device__()[0] == _DLPACK_CPU)


def _strict_library(array: Array) -> Any:
    xp = compat.array_namespace(array)
    return xp if compat.is_array_api_strict_namespace(xp) else None


def to_host(values: Data) -> Data:
    """A foreign array as NumPy's, in place if it is in host memory. Anything else as it is."""
    if not is_foreign(values):
        return values
    if compat.is_torch_array(values):
        # NumPy has no bfloat16, and float32 holds every narrower float exactly.
        is_narrow = values.is_floating_point() and values.element_size() < 4
        return (values.float() if is_narrow else values).numpy(force=True)
    if compat.is_cupy_array(values):
        return values.get()
    if (strict := _strict_library(values)) is not None:
        return np.from_dlpack(strict.asarray(values, device=strict.Device("CPU_DEVICE")))
    return np.asarray(values)


def refusal(array: Array, what: str) -> TypeError:
    """The error for something that cannot run on the array's device."""
    line = "numpy.from_dlpack(X, device='cpu')"
    if compat.is_torch_array(array) or compat.is_cupy_array(array):
        line = "X.cpu()" if compat.is_torch_array(array) else "X.get()"
    return TypeError(
        f"{what} cannot run on the device {compat.device(array)}, where X is; "
        f"move X to the CPU first, with X = {line}"
    )


def without_gradients(array: Array) -> Array:
    return array.detach() if compat.is_torch_array(array) else array


def is_dense_and_mutable(array: Array) -> bool:
    if compat.is_torch_array(array):
        return bool(array.layout == sys.modules["torch"].strided)
    return bool(compat.is_writeable_array(array))


def plain_arithmetic(array: Array) -> AbstractContextManager[Any]:
    """The context in which operations run on the array's device, and in their operands' type."""
    if compat.is_torch_array(array):
        return sys.modules["torch"].autocast(array.device.type, enabled=False)  # type: ignore[no-any-return]
    # CuPy computes on the current device, whichever one holds the operands.
    return array.device if compat.is_cupy_array(array) else nullcontext()


def free_bytes(array: Array) -> int:
    """The memory left on the array's device, with what the library's pool holds unused."""
    if compat.is_cupy_array(array):
        pool = sys.modules["cupy"].get_default_memory_pool()
        return int(array.device.mem_info[0] + pool.free_bytes())
    if compat.is_torch_array(array):
        device = array.device
        module: Any = getattr(sys.modules["torch"], device.type, None)
        if hasattr(module, "mem_get_info"):
            unused = module.memory_reserved(device) - module.memory_allocated(device)
            return int(module.mem_get_info(device)[0] + unused)
        if hasattr(module, "recommended_max_memory"):
            return int(module.recommended_max_memory() - module.current_allocated_memory())
    return _ASSUMED_FREE_BYTES


def is_out_of_memory(error: Exception) -> bool:
    """CuPy raises a MemoryError, and PyTorch a RuntimeError that only its text may mark."""
    marks = ("out of memory", "ALLOC_FAILED")
    return isinstance(error, MemoryError) or any(mark in str(error) for mark in marks)

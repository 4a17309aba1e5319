"""One device: its namespace, its tiles, and every transfer to and from it."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import array_api_compat as compat
import numpy as np
from numpy.typing import NDArray

from . import libraries
from .libraries import Array

_FREE_BYTES_PER_TILE_VALUE = 256
"""A float64 tile then takes a 32nd of the free memory, and only a few exist at once."""
_SMALLEST_TILE, _LARGEST_TILE = 2**20, 2**26
"""In values. Smaller tiles would spend their time in launches, and larger ones gain nothing."""
_SHORTEST_SPAN = 64
"""The certificate's bound allows for no more than one tile for every 48 terms of a sum."""


class Device:
    """The device that holds an array."""

    def __init__(self, array: Array) -> None:
        self.array, self.place = array, compat.device(array)
        self.xp: Any = compat.array_namespace(array)
        floats = self.xp.__array_namespace_info__().dtypes(device=self.place, kind="real floating")
        self.has_float64 = "float64" in floats
        self.widest = self.xp.float64 if self.has_float64 else self.xp.float32
        tile_values = self.free_bytes() // _FREE_BYTES_PER_TILE_VALUE
        self.tile_values = min(max(tile_values, _SMALLEST_TILE), _LARGEST_TILE)
        self.tile_side = math.isqrt(self.tile_values)
        self.counts = Counter[str]()
        """What has been done here, by the names of `fit_stats_`."""

    def free_bytes(self) -> int:
        with libraries.plain_arithmetic(self.array):
            return max(libraries.free_bytes(self.array), 0)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Surrounds all work on the device. Overflow is found in the results, so it is silent."""
        try:
            with libraries.plain_arithmetic(self.array), np.errstate(all="ignore"):
                yield
        except (MemoryError, RuntimeError) as error:
            if not libraries.is_out_of_memory(error):
                raise
            raise MemoryError(
                f"the device {self.place} is out of memory; free some of it, lower cache_size, or "
                f"move X to the CPU ({error})"
            ) from error

    def spans(self, count: int, width: int) -> list[slice]:
        """Cuts so many rows of this width into tiles."""
        step = max(self.tile_values // width, _SHORTEST_SPAN)
        return [slice(start, min(start + step, count)) for start in range(0, count, step)]

    def upload(self, values: NDArray[Any]) -> Array:
        if values.dtype == np.float64 and not self.has_float64:
            values = values.astype(np.float32)
        self._count_transfer(values)
        # PyTorch refuses negative strides, and warns of an array that is read-only.
        return self.xp.asarray(np.require(values, requirements=("C", "W")), device=self.place)

    def upload_indices(self, indices: NDArray[Any]) -> Array:
        return self.upload(indices.astype(np.int32))

    def download(self, array: Array) -> NDArray[Any]:
        """It waits for the device to finish, so calls should be few."""
        values: NDArray[Any] = libraries.to_host(array)
        self._count_transfer(values)
        return values

    def add_counts_to(self, stats: dict[str, Any]) -> None:
        stats.update({name: stats.get(name, 0) + count for name, count in self.counts.items()})

    def _count_transfer(self, values: NDArray[Any]) -> None:
        self.counts.update(transfers=1, bytes_transferred=values.nbytes)


def pairwise_sum(table: Array) -> Array:
    """The sum of a table's rows, which it overwrites.

    Unlike a library's own sum, it adds in a known order. Each term is rounded about log₂(rows)
    times, and equal columns give equal bits.
    """
    count = table.shape[0]
    while count > 1:
        half = count // 2
        table[:half, :] += table[count - half : count, :]
        count -= half
    return table[0, :]

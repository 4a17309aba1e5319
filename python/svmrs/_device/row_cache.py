"""Rows of float32 kernel values that stay on the device. Their index stays on the host."""

from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .kernels import DeviceKernel, Points
from .libraries import Array

Samples: TypeAlias = NDArray[np.uint32]

_NONE = -1


class RowCache:
    """Up to `capacity` samples' values against one segment of all the `points`.

    New rows replace the oldest, because the array API can write only to a run of rows.
    """

    def __init__(self, kernel: DeviceKernel, points: Points, segment: slice, capacity: int) -> None:
        self.segment, self.width, self.capacity = segment, segment.stop - segment.start, capacity
        self._kernel, self._points = kernel, points
        self._slots = np.full(points.half_squares.shape[0], _NONE, np.int32)
        """The slot that holds each sample's row."""
        self._owners = np.full(capacity, _NONE, np.int32)
        """The sample whose row each slot holds."""
        self._next_slot = 0

    @cached_property
    def _table(self) -> Array:
        xp, place = self._kernel.xp, self._kernel.device.place
        return xp.empty((self.capacity, self.width), dtype=xp.float32, device=place)

    def sums(self, terms: Samples, coefficients: NDArray[np.float32]) -> NDArray[np.float32]:
        """The weighted sum of the terms' rows. Those that are missing are computed and kept."""
        kernel, device, xp = self._kernel, self._kernel.device, self._kernel.xp
        slots = self._slots[terms]
        is_held = slots != _NONE
        held, missing = slots[is_held], terms[~is_held]
        device.counts["cache_hits"] += len(held) * self.width
        # Each upload may wait for the device, so both kinds of term share two.
        places = device.upload_indices(np.concatenate([missing, held]))
        weights = device.upload(np.concatenate([coefficients[~is_held], coefficients[is_held]]))

        # The held rows are read first, since the new ones may take their slots.
        total: Array = 0
        for span in device.spans(len(held), self.width):
            own = slice(len(missing) + span.start, len(missing) + span.stop)
            total += xp.matmul(weights[own], xp.take(self._table, places[own], axis=0))
        features = self._points.coordinates.shape[1]
        for span in device.spans(len(missing), max(self.width, features)):
            points = self._points.take(xp, places[span])
            rows = kernel.values(points, self._points.within(self.segment))
            total += xp.matmul(weights[span], rows)
            self._keep(missing[span], rows)
        return device.download(total)

    def _keep(self, samples: Samples, rows: Array) -> None:
        """Keeps as many of the rows as fit before the end of the table."""
        count = min(len(samples), self.capacity - self._next_slot)
        span = slice(self._next_slot, self._next_slot + count)
        self._table[span, :] = rows[:count, :]
        evicted = self._owners[span]
        self._slots[evicted[evicted != _NONE]] = _NONE
        self._owners[span] = samples[:count]
        self._slots[samples[:count]] = np.arange(span.start, span.stop)
        self._next_slot = span.stop % self.capacity

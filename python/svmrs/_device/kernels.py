"""Tiles of kernel values, from one matrix product. src/kernel/device.rs bounds their errors."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._bridge.records import KernelSpec
from .device import Device
from .libraries import Array

_OF_DISTANCES = ("rbf", "laplace")
KERNELS = ("linear", "poly", "sigmoid", *_OF_DISTANCES)

_CENTRE_ROWS = 63
"""A distance kernel measures the samples from the median of about this many."""
_FARTHEST_BY_NORMS = 256
"""The largest γ ‖x‖² at which RBF trusts a distance from norms, as on the CPU."""
_MOST_CANCELLATION = 64


class Points(NamedTuple):
    """Samples, measured from the kernel's origin."""

    coordinates: Array
    half_squares: Array
    """Half of each one's squared length."""

    def within(self, span: slice) -> "Points":
        return Points(self.coordinates[span, :], self.half_squares[span])

    def take(self, xp: Any, indices: Array) -> "Points":
        return Points(*(xp.take(part, indices, axis=0) for part in self))


class DeviceKernel:
    def __init__(self, device: Device, spec: KernelSpec, some_rows: NDArray[Any]) -> None:
        self.device, self.xp, self.spec = device, device.xp, spec
        self.origin: Array = None
        if spec.name in _OF_DISTANCES:
            # Norms from the samples' own centre are small, and so lose less by cancellation.
            self.origin = device.upload(np.median(some_rows.astype(np.float64), axis=0))
        self.by_norms_alone = False

    def adapt(self, largest_square: float) -> None:
        """Lets RBF skip the search for close pairs, if one of each pair is within this ‖x‖²."""
        is_near = float(self.spec.gamma) * largest_square < _FARTHEST_BY_NORMS
        self.by_norms_alone = self.spec.name == "rbf" and is_near

    def points(self, rows: Array) -> Points:
        """Rows of any type as points of the device's widest one."""
        rows = self.xp.astype(rows, self.device.widest, copy=False)
        if self.origin is not None:
            rows = rows - self.origin
        return Points(rows, self.xp.sum(rows * rows, axis=1) / 2)

    def values(self, x: Points, z: Points) -> Array:
        """A tile with a row for each of x, and a column for each of z."""
        tile = self.xp.matmul(x.coordinates, z.coordinates.T)
        self.device.counts["kernel_values"] += tile.shape[0] * tile.shape[1]
        if self.spec.name in _OF_DISTANCES:
            tile -= x.half_squares[:, None]
            tile -= z.half_squares[None, :]
            if not self.by_norms_alone:
                self._recompute_close_pairs(tile, x, z)
        return self._map(tile)

    def diagonal(self, x: Points) -> Array:
        return self._map(x.half_squares * (0 if self.spec.name in _OF_DISTANCES else 2))

    def _map(self, tile: Array) -> Array:
        """From x·z, or from −r²/2, to kernel values. It overwrites the tile."""
        xp, gamma, name = self.xp, float(self.spec.gamma), self.spec.name
        if name == "laplace":
            return xp.exp(xp.sqrt(tile * -2) * -gamma)
        if name == "rbf":
            tile *= 2 * gamma
            return xp.exp(tile)
        if name != "linear":
            tile *= gamma
        if self.spec.coef0:
            tile += self.spec.coef0
        if name == "poly":
            return tile**self.spec.degree
        return xp.tanh(tile) if name == "sigmoid" else tile

    def _recompute_close_pairs(self, tile: Array, x: Points, z: Points) -> None:
        """Takes −r²/2 from the differences, where the norms have cancelled most of its digits."""
        xp = self.xp
        limits = [points.half_squares / -_MOST_CANCELLATION for points in (x, z)]
        is_close = tile > limits[0][:, None] + limits[1][None, :]
        rows, columns = xp.nonzero(is_close)
        squares = []
        for span in self.device.spans(rows.shape[0], x.coordinates.shape[1]):
            differences = xp.take(x.coordinates, rows[span], axis=0)
            differences -= xp.take(z.coordinates, columns[span], axis=0)
            squares.append(xp.sum(differences * differences, axis=1))
        if squares:
            tile[is_close] = xp.concat(squares) / -2


def centre_rows(count: int) -> NDArray[np.intp]:
    """The evenly spread rows from which a kernel takes its origin."""
    return np.arange(0, count, -(-count // _CENTRE_ROWS))

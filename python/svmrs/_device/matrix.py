"""The kernel matrix of a fit. Its methods are those of DeviceKernel in src/matrix/device.rs."""

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._bridge.records import Floats
from .device import pairwise_sum
from .kernels import DeviceKernel, Points
from .libraries import Array
from .row_cache import RowCache, Samples

_CACHED_SHARE = 0.25
"""Whole rows are computed and kept if a sum wants at least this share of their columns."""


class DeviceMatrix:
    """Sample k is row `rows[k]` of X. The cache takes at most half of the free memory."""

    def __init__(
        self,
        kernel: DeviceKernel,
        X: Array,
        rows: Samples,
        segments: list[int],
        cache_bytes: int | None,
    ) -> None:
        self.kernel, self.device, self.xp = kernel, kernel.device, kernel.xp
        self._X, self._rows, self._cache_bytes = X, self.device.upload_indices(rows), cache_bytes
        self._spans = self._spans_of(rows)
        # With two classes, the only problem has both segments.
        self._segments = segments if len(segments) > 3 else [0, len(rows)]
        halves = [self._points_of(self._rows[span]).half_squares for span in self._spans]
        self._squares = 2 * self.device.download(self.xp.concat(halves)).astype(np.float64)
        kernel.adapt(self._squares.max())

    def squares(self) -> Floats:
        return self._squares

    def block(self, samples: Samples, is_single: bool) -> NDArray[Any]:
        with self.device.working():
            read = self._singles_at if is_single else self._doubles_at
            points = read(self.device.upload_indices(samples))
            block = self.kernel.values(points, points)
            # The inner solver reads a row in place of a column, so they must be equal.
            return self.device.download((block + block.T) / 2).ravel()

    def diagonal(self, samples: Samples) -> Floats:
        with self.device.working():
            places, spans = self.device.upload_indices(samples), self._spans_of(samples)
            parts = [self.kernel.diagonal(self._doubles_at(places[span])) for span in spans]
            return self.device.download(self.xp.concat(parts))

    def sums(self, terms: Samples, coefficients: Floats, columns: Samples) -> Floats:
        def add_up(coefficients: Array, tile: Array) -> Array:
            tile *= coefficients[:, None]
            return pairwise_sum(tile)

        with self.device.working():
            return self._by_tiles(terms, coefficients, columns, self._doubles_at, add_up)

    def rough_sums(self, terms: Samples, coefficients: Floats, columns: Samples) -> Floats:
        with self.device.working():
            singles, parts = coefficients.astype(np.float32), []
            by_segment = np.split(columns, columns.searchsorted(self._segments[1:-1]))
            for cache, own in zip(self._caches, by_segment, strict=True):
                if cache.capacity and len(own) >= _CACHED_SHARE * cache.width:
                    parts.append(cache.sums(terms, singles)[own - cache.segment.start])
                elif len(own):
                    parts.append(
                        self._by_tiles(terms, singles, own, self._singles_at, self.xp.matmul)
                    )
            return np.concatenate(parts, dtype=np.float64)

    def _by_tiles(
        self,
        terms: Samples,
        coefficients: NDArray[Any],
        columns: Samples,
        read: Callable[[Array], Points],
        add_up: Callable[[Array, Array], Array],
    ) -> NDArray[Any]:
        """Waiting for each span of columns keeps the device's queue short, so Ctrl-C is prompt."""
        device, features, parts = self.device, self._X.shape[1], []
        places = device.upload_indices(np.concatenate([terms, columns]))
        at_terms, at_columns = places[: len(terms)], places[len(terms) :]
        weights, height = device.upload(coefficients), min(len(terms), device.tile_side)
        for span in device.spans(len(columns), max(features, height)):
            x = read(at_columns[span])
            total = sum(
                add_up(weights[own], self.kernel.values(read(at_terms[own]), x))
                for own in device.spans(len(terms), max(features, span.stop - span.start))
            )
            parts.append(device.download(total))
        return np.concatenate(parts)

    def _spans_of(self, samples: Samples) -> list[slice]:
        return self.device.spans(len(samples), self._X.shape[1])

    def _points_of(self, rows: Array) -> Points:
        return self.kernel.points(self.xp.take(self._X, rows, axis=0))

    def _doubles_at(self, samples: Array) -> Points:
        return self._points_of(self.xp.take(self._rows, samples, axis=0))

    def _singles_at(self, samples: Array) -> Points:
        return self._singles.take(self.xp, samples)

    @cached_property
    def _singles(self) -> Points:
        """All samples in float32. They are rounded only after they have been centred."""
        xp, count = self.xp, len(self._squares)
        options = {"dtype": xp.float32, "device": self.device.place}
        singles = Points(xp.empty((count, self._X.shape[1]), **options), xp.empty(count, **options))
        for span in self._spans:
            for out, part in zip(singles, self._points_of(self._rows[span]), strict=True):
                out[span, ...] = xp.astype(part, xp.float32, copy=False)
        return singles

    @cached_property
    def _caches(self) -> list[RowCache]:
        """Each segment keeps its part of the rows, since a pair of classes needs only two parts."""
        singles, count = self._singles, len(self._squares)
        budget = self.device.free_bytes() // 2
        if self._cache_bytes is not None:
            budget = min(budget, self._cache_bytes)
        capacity = min(count, budget // (4 * count))
        return [
            RowCache(self.kernel, singles, slice(*ends), capacity if ends[0] < ends[1] else 0)
            for ends in itertools.pairwise(self._segments)
        ]

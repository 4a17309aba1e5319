"""Exact kernel machines on a Dask cluster. It needs the ``dask`` extra.

Rows and their gradients stay on the workers. The client runs the ordinary solver's outer loop, and
holds the targets, the weights, and the features of the rows that have been in a working set.
"""

import contextlib
import itertools
import time
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from . import _core
from ._inputs import as_table
from ._machine import KernelMachine
from ._types import Data, Run, Spread
from .kernels import Kernel

try:
    import dask.array as da
    from dask.delayed import delayed
    from distributed import Client, get_client, get_worker
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("svmrs.dask needs Dask: pip install 'svmrs[dask]'") from error

__all__ = ["fit", "predict"]

Machine = TypeVar("Machine", bound=KernelMachine)
# What Dask raises for a call to an actor whose worker is gone, or has been restarted.
_LOSSES = (KeyError, OSError, RuntimeError, ValueError)


def fit(estimator: Machine, X: Data, y: Data = None, sample_weight: Data = None) -> Machine:
    """Fit a kernel estimator on the current Dask client's workers, and return it.

    Parameters
    ----------
    estimator : SVC, NuSVC, SVR, NuSVR or OneClassSVM
        With a built-in kernel. It is fitted in place, to the same optimum as by its own ``fit``.
    X : Dask array or DataFrame of shape (n_samples, n_features)
    y, sample_weight : Dask or in-memory array or Series of shape (n_samples,)
    """
    kernel = getattr(estimator, "kernel", None)
    if not isinstance(estimator, KernelMachine):
        raise TypeError(f"svmrs.dask.fit takes a kernel estimator, not {type(estimator).__name__}")
    if not isinstance(kernel, str | Kernel) or kernel == "precomputed":
        raise ValueError(f"svmrs.dask.fit needs a built-in kernel, not {kernel!r}")
    client = get_client()
    y, sample_weight = client.compute([y, sample_weight], sync=True, traverse=False)
    with contextlib.closing(_Workers(client, X, estimator.n_jobs)) as workers:
        columns = getattr(X, "_meta", None) if hasattr(X, "columns") else None
        estimator._fit(
            Spread(workers.starts, workers.features, workers.send, columns), y, sample_weight
        )
    return estimator


def predict(estimator: BaseEstimator, X: Data, method: str = "predict") -> da.Array:
    """Apply a fitted estimator's `method` to each block of a Dask array or DataFrame, lazily."""
    check_is_fitted(estimator)
    blocks, lengths = _row_blocks(X)
    probe = np.zeros((1, estimator.n_features_in_))  # type: ignore[attr-defined]
    if hasattr(X, "columns"):
        probe = type(X._meta)(probe, columns=X.columns)
    elif hasattr(estimator, "feature_names_in_"):
        raise ValueError("the estimator was fitted with feature names, so X must be a DataFrame")
    empty, shared = getattr(estimator, method)(probe)[:0], delayed(estimator)
    parts = [
        da.from_delayed(
            delayed(_apply)(shared, method, block, empty), (rows, *empty.shape[1:]), meta=empty
        )
        for block, rows in zip(blocks, lengths, strict=True)
    ]
    result: da.Array = da.concatenate(parts)
    return result


def _apply(estimator: BaseEstimator, method: str, block: Data, empty: Data) -> Data:
    return getattr(estimator, method)(block) if block.shape[0] else empty


def _row_blocks(X: Data) -> tuple[list[Any], list[float]]:
    """The delayed blocks of whole rows, and their lengths; NaN where unknown."""
    if isinstance(X, da.Array) and X.ndim == 2:
        X = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
        return list(X.to_delayed().ravel()), list(X.chunks[0])
    if hasattr(X, "npartitions") and hasattr(X, "columns"):
        return X.to_delayed(), [np.nan] * X.npartitions
    raise TypeError(f"X must be a 2-D Dask array or a Dask DataFrame, not {type(X).__name__}")


class _Shard:
    """An actor that holds some consecutive blocks of rows."""

    def __init__(self, threads: int | None, *blocks: Data) -> None:
        tables: list[Data] = [block if sp.issparse(block) else as_table(block) for block in blocks]
        sparse = any(sp.issparse(table) for table in tables)
        self.table = as_table(sp.vstack(tables) if sparse else np.concatenate(tables))
        self.threads = threads if threads and threads > 0 else get_worker().state.nthreads
        self.worker = _core.Worker()

    def handle(self, message: bytes) -> bytes | ValueError | None:
        """A refusal is returned, so that whatever a call raises means a lost worker."""
        try:
            return self.worker.handle(self.table, message, Run(self.threads))
        except ValueError as error:
            return error


class _Workers:
    """One shard for each Dask worker, of about equal numbers of rows."""

    def __init__(self, client: Client, X: Data, threads: int | None) -> None:
        self.client, self.threads = client, threads
        blocks, lengths = _row_blocks(X)
        self.features = len(X.columns) if hasattr(X, "columns") else X.shape[1]
        if np.isnan(lengths).any():
            lengths = client.compute([block.shape[0] for block in blocks], sync=True)
        sized = [(block, int(rows)) for block, rows in zip(blocks, lengths, strict=True) if rows]
        if not sized:
            raise ValueError("X has 0 samples, but a fit needs at least 1")
        client.wait_for_workers(1)
        addresses, sizes = list(client.nthreads()), np.array([rows for _, rows in sized])
        owners = ((sizes.cumsum() - sizes / 2) / sizes.sum() * len(addresses)).astype(int)
        groups = [
            list(group) for _, group in itertools.groupby(range(len(sized)), owners.__getitem__)
        ]
        self.blocks = [[sized[k][0] for k in group] for group in groups]
        self.starts = [0, *itertools.accumulate(int(sizes[group].sum()) for group in groups)]
        self.futures: list[Any] = [self._submit(k, addresses[k]) for k in range(len(groups))]
        self.actors: list[Any] = [None] * len(groups)

    def _submit(self, shard: int, address: str) -> Any:
        place = {"workers": [address], "allow_other_workers": True}
        blocks = self.client.compute(self.blocks[shard], **place)
        return self.client.submit(_Shard, self.threads, *blocks, actor=True, pure=False, **place)

    def _replace(self, shard: int) -> None:
        """Builds a shard again from the collection, on the worker that has the fewest."""
        self.futures[shard].release()
        self.actors[shard] = None
        self.client.wait_for_workers(1)
        taken = [actor._address for actor in self.actors if actor is not None]
        self.futures[shard] = self._submit(shard, min(self.client.nthreads(), key=taken.count))

    def send(self, messages: list[tuple[int, bytes]]) -> list[bytes | None]:
        for shard, _ in messages:
            if self.actors[shard] is None:
                self.actors[shard] = self.futures[shard].result()
        calls = [self._call(shard, message) for shard, message in messages]
        return [self._reply(shard, call) for (shard, _), call in zip(messages, calls, strict=True)]

    def _call(self, shard: int, message: bytes) -> Any:
        """The pending reply; None if the worker is known to be lost."""
        with contextlib.suppress(*_LOSSES):
            return self.actors[shard].handle(message)

    def _reply(self, shard: int, call: Any) -> bytes | None:
        try:
            if call is None:
                raise ConnectionError
            reply: bytes | ValueError | None = call.result()
        except _LOSSES:
            # The scheduler needs a moment to learn of the loss.
            time.sleep(0.5)
            self._replace(shard)
            return None
        if isinstance(reply, ValueError):
            first = self.starts[shard]
            raise ValueError(
                f"{reply} (rows are counted from row {first} of X)" if first else str(reply)
            )
        return reply

    def close(self) -> None:
        self.actors.clear()
        self.client.cancel(self.futures, force=True)
        self.futures.clear()

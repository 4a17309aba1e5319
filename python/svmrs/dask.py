"""Exact kernel machines on a Dask cluster. It needs the ``dask`` extra.

Rows and their gradients stay on the workers. The client runs the ordinary solver's outer loop, and
holds the targets, the weights, and the features of the rows that have been in a working set.
"""

import contextlib
import itertools
import time
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from . import _core
from ._bridge.inputs import as_table
from ._bridge.records import Data, Run, Spread
from ._estimators.kernel_machine import KernelMachine
from .kernels import Kernel

try:
    import dask.array as da
    from dask import config
    from dask.base import is_dask_collection
    from dask.delayed import delayed
    from dask.utils import parse_timedelta
    from distributed import Client, get_client, get_worker

    from ._bridge.dask_partitions import check_same_order, check_table, row_blocks
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("svmrs.dask needs Dask: pip install 'svmrs[dask]'") from error

__all__ = ["fit", "predict"]

Machine = TypeVar("Machine", bound=KernelMachine)
# What Dask raises for a call to an actor whose worker is gone, or has been restarted.
_LOSSES = (KeyError, OSError, RuntimeError, ValueError)
# A worker that has been requested may sit in a job queue, so it gets this many times as long.
_QUEUE_PATIENCE = 30


def fit(estimator: Machine, X: Data, y: Data = None, sample_weight: Data = None) -> Machine:
    """Fit a kernel estimator on the current Dask client's workers, and return it.

    Parameters
    ----------
    estimator : SVC, NuSVC, SVR, NuSVR, QuantileSVR, OneClassSVM or SVDD
        With a built-in kernel. It is fitted in place, to the same optimum as by its own ``fit``.
    X : Dask array or DataFrame of shape (n_samples, n_features)
    y, sample_weight : Dask or in-memory array or Series of shape (n_samples,)
        They are matched with X by position. If X comes from a merge or a shuffle, select them
        from the same Dask DataFrame.
    """
    kernel = getattr(estimator, "kernel", None)
    if not isinstance(estimator, KernelMachine):
        raise TypeError(f"svmrs.dask.fit takes a kernel estimator, not {type(estimator).__name__}")
    if not isinstance(kernel, str | Kernel) or kernel == "precomputed":
        raise ValueError(f"svmrs.dask.fit needs a built-in kernel, not {kernel!r}")
    check_table(X)
    with contextlib.closing(_Workers(get_client(), estimator.n_jobs)) as workers:
        y, sample_weight = workers.load(X, y, sample_weight)
        columns = getattr(X, "_meta", None) if hasattr(X, "columns") else None
        estimator._fit(
            Spread(workers.starts, workers.features, workers.send, columns), y, sample_weight
        )
    return estimator


def predict(estimator: BaseEstimator, X: Data, method: str = "predict") -> da.Array:
    """Apply a fitted estimator's `method` to each block of a Dask array or DataFrame, lazily."""
    check_is_fitted(estimator)
    check_table(X)
    # Optimising a DataFrame may change the number of its partitions.
    blocks = row_blocks(X, optimize=True)
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(blocks)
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


class _Fingerprint(NamedTuple):
    """Enough of a block to tell whether computing it again gave the same rows in the same order."""

    rows: int
    checksum: int

    @classmethod
    def of(cls, block: Data) -> "_Fingerprint":
        if not block.shape[0]:
            return cls(0, 0)
        table, checksum = as_table(block, keep_bytes=True), 0
        for part in table[:3] if isinstance(table, tuple) else [table]:
            checksum = zlib.crc32(np.ascontiguousarray(part).data, checksum)
        return cls(block.shape[0], checksum)


def _joined(*blocks: Data) -> Data:
    """The blocks of y, or of the weights, as one array. An empty one may have another type."""
    return np.concatenate([block for block in blocks if len(block)] or blocks)


@contextlib.contextmanager
def _releasing(futures: list[Any]) -> Iterator[None]:
    """Frees the results at the end, even if a traceback still refers to the futures."""
    try:
        yield
    finally:
        for future in futures:
            future.release()


class _Shard:
    """An actor that holds some consecutive blocks of rows."""

    def __init__(self, threads: int | None, checksums: list[int], *blocks: Data) -> None:
        if [_Fingerprint.of(block).checksum for block in blocks] != checksums:
            raise RuntimeError(
                "a lost worker's part of X came out with other rows, or in another order, when it "
                "was computed again, so it no longer matches y. Store the data, for example with "
                "to_parquet, and fit on what you read back"
            )
        tables: list[Data] = [
            block if sp.issparse(block) else as_table(block, keep_bytes=True) for block in blocks
        ]
        sparse = any(sp.issparse(table) for table in tables)
        self.table = as_table(
            sp.vstack(tables) if sparse else np.concatenate(tables), keep_bytes=True
        )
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

    def __init__(self, client: Client, threads: int | None) -> None:
        self.client, self.threads = client, threads
        self.futures: list[Any] = []
        self.actors: list[Any] = []
        self.empty_since: float | None = None

    def load(self, X: Data, y: Data, sample_weight: Data) -> list[Data]:
        """Spreads X over the workers, and returns y and the weights in the order of its rows."""
        # Wait for a worker first, since building a DataFrame's graph may already need one.
        self._addresses()
        check_same_order(X, y, "y")
        check_same_order(X, sample_weight, "sample_weight")
        columns = [y, sample_weight]
        lazy = {
            k: delayed(_joined)(*row_blocks(column, optimize=False))
            if hasattr(column, "to_delayed")
            else column
            for k, column in enumerate(columns)
            if is_dask_collection(column)
        }
        blocks = row_blocks(X, optimize=False)
        summary = delayed(tuple)([[delayed(_Fingerprint.of)(block) for block in blocks], lazy])
        # The blocks' futures keep them in memory until the shards have been built.
        futures = self.client.compute([summary, *blocks], optimize_graph=False)
        with _releasing(futures):
            fingerprints, computed = self._result(futures[0])
            self._deal([pair for pair in zip(blocks, fingerprints, strict=True) if pair[1].rows])
            for future in self.futures:
                self._result(future)
        self.features = len(X.columns) if hasattr(X, "columns") else X.shape[1]
        return [computed.get(k, column) for k, column in enumerate(columns)]

    def _deal(self, blocks: list[tuple[Any, _Fingerprint]]) -> None:
        if not blocks:
            raise ValueError("X has 0 samples, but a fit needs at least 1")
        addresses, sizes = self._addresses(), np.array([mark.rows for _, mark in blocks])
        owners = ((sizes.cumsum() - sizes / 2) / sizes.sum() * len(addresses)).astype(int)
        groups = [
            list(group) for _, group in itertools.groupby(range(len(blocks)), owners.__getitem__)
        ]
        self.blocks = [[blocks[k][0] for k in group] for group in groups]
        self.checksums = [[blocks[k][1].checksum for k in group] for group in groups]
        self.starts = [0, *itertools.accumulate(int(sizes[group].sum()) for group in groups)]
        self.futures = [self._submit(k, addresses[k]) for k in range(len(groups))]
        self.actors = [None] * len(groups)

    def _submit(self, shard: int, address: str) -> Any:
        place = {"workers": [address], "allow_other_workers": True}
        blocks = self.client.compute(self.blocks[shard], optimize_graph=False, **place)
        arguments = self.threads, self.checksums[shard], *blocks
        return self.client.submit(_Shard, *arguments, actor=True, pure=False, **place)

    def _addresses(self) -> list[str]:
        """The workers' addresses. It waits until there is at least one."""
        while not (threads := self.client.nthreads()):
            # An adaptive cluster starts a worker only when a task is waiting.
            with _releasing([task := self.client.submit(int, pure=False)]):
                self._result(task)
        self.empty_since = None
        return list(threads)

    def _result(self, future: Any) -> Any:
        """Waits for as long as the cluster has a worker, or may soon get one."""
        while not future.done():
            try:
                return future.result(timeout=1)
            except TimeoutError:
                self._check_for_workers()
        return future.result()

    def _check_for_workers(self) -> None:
        if self.client.nthreads():
            self.empty_since = None
            return
        self.empty_since = self.empty_since or time.monotonic()
        setting = "distributed.comm.timeouts.connect"
        requested = getattr(self.client.cluster, "plan", None)
        limit = parse_timedelta(config.get(setting)) * (_QUEUE_PATIENCE if requested else 1)
        if time.monotonic() - self.empty_since > limit:
            raise TimeoutError(
                f"the Dask cluster has had no workers for {limit:g} s. Start some, or raise "
                f"Dask's setting {setting} to wait longer"
            )

    def _replace(self, shard: int) -> None:
        """Builds a shard again from the collection, on the worker that has the fewest."""
        self.futures[shard].release()
        self.actors[shard] = None
        taken = [actor._address for actor in self.actors if actor is not None]
        self.futures[shard] = self._submit(shard, min(self._addresses(), key=taken.count))

    def send(self, messages: list[tuple[int, bytes]]) -> list[bytes | None]:
        for shard, _ in messages:
            if self.actors[shard] is None:
                self.actors[shard] = self._result(self.futures[shard])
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
            reply: bytes | ValueError | None = self._result(call)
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

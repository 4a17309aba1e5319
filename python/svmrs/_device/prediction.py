"""A fitted model's sums of kernel values, for queries on a device.

The core turns the sums into labels or probabilities, so those follow the same rules as on the CPU.
"""

import numpy as np
import scipy.sparse as sp

from .. import _core
from .._bridge.inputs import as_sparse
from .._bridge.records import Data, Floats, KernelSpec
from .kernels import DeviceKernel, centre_rows
from .rows import DeviceRows


def kernel_sums(model: _core.Model, spec: KernelSpec, queries: DeviceRows) -> Floats:
    """A row for each function and a column for each query, in float64."""
    coefficients = sp.csr_array(as_sparse(model.coefficients()))
    totals, weights = coefficients.sum(axis=1)[:, None], model.weights()
    if weights is None:
        sums, diagonal = _expand(spec, _table(model.support_vectors()), coefficients, queries)
    else:
        # As on the CPU, a linear kernel predicts by its weight vectors.
        each = sp.eye_array(len(totals), format="csr")
        sums, diagonal = _expand(spec._replace(coef0=0.0), _table(weights), each, queries)
        sums, diagonal = sums + spec.coef0 * totals, diagonal + spec.coef0
    return sums - totals / 2 * diagonal if model.has_own_term() else sums


def _table(table: Data) -> Floats:
    dense: Floats = as_sparse(table).toarray() if isinstance(table, tuple) else table
    return dense


def _expand(
    spec: KernelSpec, vectors: Floats, coefficients: Data, queries: DeviceRows
) -> tuple[Floats, Floats]:
    """The sums of the kernel's values against the vectors, and each query's K(x, x)."""
    device, xp, (count, features) = queries.holder, queries.holder.xp, queries.shape
    functions = coefficients.shape[0]
    if not len(vectors):
        vectors, coefficients = np.zeros((1, features)), sp.csr_array((functions, 1))
    results = np.empty((functions + 1, count))
    with device.working():
        kernel = DeviceKernel(device, spec, vectors[centre_rows(len(vectors))])
        spans = device.spans(len(vectors), max(features, functions, device.tile_side))
        parts = [kernel.points(device.upload(vectors[span])) for span in spans]
        weights = [device.upload(coefficients[:, span].toarray()) for span in spans]
        kernel.adapt(2 * float(xp.max(xp.concat([part.half_squares for part in parts]))))
        for span in device.spans(count, max(features, functions, spans[0].stop)):
            x = kernel.points(queries.array[span, :])
            sums = sum(
                xp.matmul(own, kernel.values(part, x))
                for own, part in zip(weights, parts, strict=True)
            )
            results[:, span] = device.download(xp.concat([sums, kernel.diagonal(x)[None, :]]))
    return results[:-1], results[-1]

"""The fixtures that several files share."""

import numpy as np
import pytest


@pytest.fixture(params=["strict", "torch", "cupy"])
def put(request, monkeypatch):
    """Moves an array to a device. PyTorch uses its GPU, or else passes its CPU off as a device."""
    from devices import libraries, on

    if request.param == "strict":
        return on("device1")
    library = pytest.importorskip(request.param)
    if request.param == "cupy":
        return library.array
    if library.cuda.is_available():
        return lambda values: library.tensor(np.array(values), device="cuda")
    monkeypatch.setattr(libraries, "_is_in_host_memory", lambda array: False)
    return lambda values: library.tensor(np.array(values))

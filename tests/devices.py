"""Devices to test on without a GPU."""

import array_api_compat as compat
import array_api_strict as strict
import numpy as np
from svmrs._device import libraries
from svmrs._device.rows import DeviceRows
from svmrs._estimators.kernel_machine import KernelMachine

host = libraries.to_host


def on(name):
    """Moves an array to a pretended device, on which any hidden transfer is an error."""
    return lambda values: strict.asarray(np.array(values), device=strict.Device(name))


def reroute(monkeypatch, put):
    """Makes each fit and prediction that is given a NumPy array go through the device."""
    task, predict = KernelMachine._task, KernelMachine._predict
    monkeypatch.setattr(KernelMachine, "_task", lambda self, X, *rest: task(self, put(X), *rest))
    monkeypatch.setattr(
        KernelMachine, "_predict", lambda self, X, output: predict(self, DeviceRows(put(X)), output)
    )


def is_beside(values, X):
    return type(values) is type(X) and compat.device(values) == compat.device(X)

"""Checks on the CPU that a training step is one that a CUDA graph can replay.

A graph repeats the operations that it recorded, on the same memory, and runs none of the Python around them. So a step
must never read a value back, make a tensor from Python data, or differ from one call to the next.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from engine.learning import device

WAITS_FOR_THE_DEVICE = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Recorder(TorchDispatchMode):
    """Lists each operation with its constants and shapes, and the address of each tensor from before the step."""

    def __init__(self):
        super().__init__()
        self.operations, self._made, self._alive = [], set(), []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        given = tree_leaves((args, kwargs or {}))
        # Indexing has the tag because of masks; row numbers give a shape that is known.
        by_rows = operation.overloadpacket in (torch.ops.aten.index, torch.ops.aten.index_put_)
        masked = by_rows and any(index is not None and index.dtype == torch.bool for index in args[1])
        waits = masked if by_rows else WAITS_FOR_THE_DEVICE & set(operation.tags)
        assert not waits, f"{operation} waits for the device"
        assert operation is not torch.ops.aten.lift_fresh.default, "a tensor is made from Python data inside the step"
        if operation.namespace == "profiler":
            return operation(*args, **kwargs or {})
        self.operations.append((operation, [self._describe(item) for item in given]))
        result = operation(*args, **kwargs or {})
        from_nothing = not any(isinstance(item, torch.Tensor) for item in given)
        assert not (from_nothing and result.is_meta), f"{operation} makes a tensor without naming its device"
        self._alive += [given, result]
        self._made |= {_address(item) for item in tree_leaves(result)} - {_address(item) for item in given}
        return result

    def _describe(self, item):
        if not isinstance(item, torch.Tensor):
            return item
        return item.shape, item.dtype, None if _address(item) in self._made or not item.numel() else item.data_ptr()


def _address(item):
    return item.untyped_storage().data_ptr() if isinstance(item, torch.Tensor) and not item._is_zerotensor() else None


@contextmanager
def checked_for_capture():
    """Within this, each `GraphedStep` is checked from the call at which a GPU would capture it."""
    recordings = {}

    def call(self):
        calls = recordings.setdefault(self, [])
        if len(calls) < device.CALLS_BEFORE_CAPTURE:
            calls.append(None)
            return self._step()
        # A tensor that is made without naming a device would be on the CPU; here it lands on "meta".
        with torch.device("meta"), Recorder() as recorder:
            result = self._step()
        calls.append(recorder.operations)
        assert recorder.operations == calls[device.CALLS_BEFORE_CAPTURE], "the step differs from the captured one"
        return result

    with patch.object(device.GraphedStep, "__call__", call):
        yield
    assert any(len(calls) > device.CALLS_BEFORE_CAPTURE + 1 for calls in recordings.values()), "too few steps to check"

"""Where a network runs. The CPU and the GPU run the same code; their differences are kept in this module."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import torch

from engine.context import Device
from engine.errors import InputError

T = TypeVar("T")

# Libraries choose their kernels on the first calls, which must not be captured.
CALLS_BEFORE_CAPTURE = 3


def gpu_name() -> str:
    """The card that networks would run on, or nothing. A card too old for this PyTorch is listed, but runs nothing."""
    if not torch.cuda.is_available():
        return ""
    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError:
        return ""
    return torch.cuda.get_device_name()


def choose_device(wanted: Device) -> torch.device:
    if wanted == "cpu":
        return torch.device("cpu")
    if gpu_name():
        return torch.device("cuda")
    if wanted == "cuda":
        raise InputError("a GPU was asked for, but PyTorch can use none on this machine; choose the device auto or cpu")
    return torch.device("cpu")


def mixed_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """bfloat16 on a GPU that has it; otherwise no change."""
    enabled = wanted and device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    # Cached casts would outlive a captured graph's weights.
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


@contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    """Small tensors gain little from a second thread, and wait for it at every operation when its core is busy."""
    before = torch.get_num_threads()
    torch.set_num_threads(1 if wanted else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class GraphedStep(Generic[T]):
    """Calls `step` on the CPU, and replays it as a CUDA graph on a GPU. Every call does exactly one step.

    `step` must read its inputs from tensors that are overwritten in place, keep its shapes fixed, and never wait for
    the device. The tensors it returns are overwritten by the next call.
    """

    def __init__(self, step: Callable[[], T], device: torch.device, enabled: bool = True) -> None:
        self._step = step
        self._enabled = enabled and device.type == "cuda"
        self._calls = 0
        self._captured: tuple[torch.cuda.CUDAGraph, T] | None = None

    def __call__(self) -> T:
        if not self._enabled:
            return self._step()
        self._calls += 1
        if self._calls <= CALLS_BEFORE_CAPTURE:
            return self._on_side_stream()
        if self._captured is None:
            # An earlier graph that is freed during a capture ends it.
            gc.collect()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                self._captured = graph, self._step()
        graph, result = self._captured
        graph.replay()
        return result

    def _on_side_stream(self) -> T:
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            result = self._step()
        torch.cuda.current_stream().wait_stream(side)
        return result

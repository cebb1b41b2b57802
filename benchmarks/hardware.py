"""How far a piece of work is from what the machine's arithmetic allows."""

from collections.abc import Callable
from functools import cache

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.report import Figure, seconds


@cache
def operations_per_s(device: torch.device) -> float:
    """In single precision, on one large matrix product."""
    size = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=device)
    return 2 * size**3 / seconds(lambda: (matrix @ matrix)[0, 0].item())


def count_operations(work: Callable[[], object]) -> int:
    """Those of its matrix products and convolutions."""
    # The fused LSTM kernels hide their products from the counter.
    with (
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        torch.backends.cudnn.flags(enabled=False),
        FlopCounterMode(display=False) as counter,
    ):
        work()
    return counter.get_total_flops()


def against_the_limit(name: str, taken_s: float, operations: float, device: torch.device) -> Figure:
    rate = operations_per_s(device)
    note = f"{operations / 1e9:.3g} billion operations, at {rate / 1e9:.0f} billion a second"
    return Figure(name, 1e3 * taken_s, "ms", 1e3 * operations / rate, "its products at the machine's peak", note)

"""AdamW and its one-cycle schedule, set up so that a CUDA graph can capture a step."""

import torch
from torch import nn
from torch.optim import AdamW
from torch.optim.lr_scheduler import OneCycleLR


def adamw(
    network: nn.Module, learning_rate: float, weight_decay: float = 0.0, betas: tuple[float, float] = (0.9, 0.999)
) -> AdamW:
    """The rate is a tensor, which a schedule changes in place: a graph would keep a number as it first saw it."""
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    rate = torch.tensor(learning_rate, device=trained[0].device)
    return AdamW(trained, rate, betas, weight_decay=weight_decay, fused=True, capturable=rate.is_cuda)


def one_cycle(optimizer: AdamW, peak_rate: float, steps: int, steps_done: int = 0) -> OneCycleLR:
    # The first writes the cycle's rates into the optimizer, where a resumed schedule looks for them.
    OneCycleLR(optimizer, peak_rate, steps, cycle_momentum=False)
    return OneCycleLR(optimizer, peak_rate, steps, cycle_momentum=False, last_epoch=steps_done - 1)


def descend(optimizer: AdamW, loss: torch.Tensor, max_gradient_norm: float | None = None) -> None:
    """One step down the gradient of `loss`. Other networks that it passes through get no gradient."""
    trained = optimizer.param_groups[0]["params"]
    optimizer.zero_grad()
    loss.backward(inputs=trained)
    if max_gradient_norm is not None:
        nn.utils.clip_grad_norm_(trained, max_gradient_norm)
    optimizer.step()

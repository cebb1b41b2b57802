"""AdamW and its one-cycle schedule, set up so that a CUDA graph can capture a step."""

import math

import torch
from torch import nn
from torch.optim.adamw import adamw

# The share of a cycle in which the rate rises, and its first and last values as shares of the peak.
_RISE, _FIRST, _LAST = 0.3, 1 / 25, 1 / 250_000


class AdamW(nn.Module):
    """Torch's fused update. Its optimizer class would import the compiler, which takes longer than a short training.

    The rate is a tensor, which a schedule changes in place: a graph would keep a number as it first saw it.
    """

    def __init__(
        self, network: nn.Module, rate: float, weight_decay: float = 0.0, betas: tuple[float, float] = (0.9, 0.999)
    ) -> None:
        super().__init__()
        self.trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.weight_decay, self.betas = weight_decay, betas
        self.rate = torch.tensor(rate, device=self.trained[0].device)
        self.means = nn.ParameterList(map(torch.zeros_like, self.trained))
        self.squares = nn.ParameterList(map(torch.zeros_like, self.trained))
        self.steps = nn.ParameterList(torch.zeros_like(self.rate) for _ in self.trained)
        self.requires_grad_(False)

    def descend(self, loss: torch.Tensor, max_gradient_norm: float | None = None) -> None:
        """One step down the gradient of `loss`. Other networks that it passes through get no gradient."""
        for parameter in self.trained:
            parameter.grad = None
        loss.backward(inputs=self.trained)
        if max_gradient_norm is not None:
            nn.utils.clip_grad_norm_(self.trained, max_gradient_norm)
        states = zip(self.trained, self.means, self.squares, self.steps, strict=True)
        used = [(weight, weight.grad, *state) for weight, *state in states if weight.grad is not None]
        weights, gradients, means, squares, steps = map(list, zip(*used, strict=True))
        with torch.no_grad():
            adamw(
                weights,
                gradients,
                means,
                squares,
                [],
                steps,
                fused=True,
                capturable=self.rate.is_cuda,
                amsgrad=False,
                beta1=self.betas[0],
                beta2=self.betas[1],
                lr=self.rate,
                weight_decay=self.weight_decay,
                eps=1e-8,
                maximize=False,
            )


def one_cycle(step: int, steps: int) -> float:
    """The rate at a step, as a share of its peak: half a cosine up, and half a cosine down."""
    peak = _RISE * steps - 1
    if step < peak:
        return 1 + (_FIRST - 1) * (1 + math.cos(math.pi * step / peak)) / 2
    return _LAST + (1 - _LAST) * (1 + math.cos(math.pi * (step - peak) / (steps - 1 - peak))) / 2

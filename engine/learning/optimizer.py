"""Torch's fused AdamW, with all of its state on the device from the start, so that a CUDA graph can capture it."""

import torch
from torch import nn
from torch.optim.adamw import adamw


class AdamW(nn.ModuleList):
    """A module, so that it is stored like one. `torch.optim.AdamW` would also spend seconds importing the compiler."""

    # Change it in place.
    learning_rate: torch.Tensor

    def __init__(
        self,
        network: nn.Module,
        learning_rate: float,
        weight_decay: float = 0.0,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        super().__init__(map(_Moments, trained))
        self._trained, self._weight_decay, self._betas = trained, weight_decay, betas
        self.learning_rate = torch.tensor(learning_rate, device=trained[0].device)

    def descend(self, loss: torch.Tensor, max_gradient_norm: float | None = None) -> None:
        """One step down the gradient of `loss`. Other networks that it passes through get no gradient."""
        for parameter in self._trained:
            parameter.grad = None
        loss.backward(inputs=self._trained)
        if max_gradient_norm is not None:
            nn.utils.clip_grad_norm_(self._trained, max_gradient_norm)
        rows = [
            (parameter, parameter.grad, moments.exp_avg, moments.exp_avg_sq, moments.step)
            for parameter, moments in zip(self._trained, self, strict=True)
            if parameter.grad is not None
        ]
        parameters, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
        with torch.no_grad():
            adamw(
                *(parameters, gradients, means, squares, [], steps),
                fused=True,
                capturable=self.learning_rate.is_cuda,
                amsgrad=False,
                beta1=self._betas[0],
                beta2=self._betas[1],
                lr=self.learning_rate,
                weight_decay=self._weight_decay,
                eps=1e-8,
                maximize=False,
            )


class _Moments(nn.Module):
    def __init__(self, parameter: torch.Tensor) -> None:
        super().__init__()
        self.exp_avg = nn.Buffer(torch.zeros_like(parameter))
        self.exp_avg_sq = nn.Buffer(torch.zeros_like(parameter))
        self.step = nn.Buffer(torch.zeros((), device=parameter.device))

"""The BiLSTM-WGAN of Feng, Zhang, Zheng, Lei and Tang (2025)."""

from functools import cache

import torch
from torch import nn
from torch.nn import functional

from engine.errors import InputError
from engine.synthesis.sequences.representation import CONDITIONS
from engine.synthesis.settings import Architecture

_KERNELS, _KERNEL_SIZE = 16, 5
_LEAK = 0.2
_MOST_LSTM_OUTPUTS = 40_000


class Reader(nn.Module):
    """A bidirectional LSTM over a row, a patch to a step. Without the LSTM, the row as it is.

    A row ends in its conditions, if it has any. They go to every step, and to the next layer.
    """

    def __init__(self, architecture: Architecture, columns: int, conditions: int) -> None:
        super().__init__()
        self.patch, self.columns, hidden = architecture.patch, columns, architecture.hidden
        inputs = self.patch + conditions
        self.lstm = nn.LSTM(inputs, hidden, bidirectional=True, batch_first=True) if architecture.bilstm else None
        self.outputs = (2 * hidden * (columns // self.patch) if architecture.bilstm else columns) + conditions

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        if self.lstm is None:
            return rows
        steps, conditions = rows[:, : self.columns].unflatten(1, (-1, self.patch)), rows[:, self.columns :]
        steps = torch.cat([steps, conditions[:, None].expand(-1, steps.shape[1], -1)], dim=2)
        return torch.cat([self.lstm(steps)[0].flatten(1), conditions], dim=1)


class GeneratorNetwork(nn.Module):
    def __init__(self, architecture: Architecture, columns: int, conditions: int) -> None:
        super().__init__()
        self.columns, width = columns, architecture.width
        reader = Reader(architecture, columns, conditions)
        layers: list[nn.Module] = [reader]
        for inputs in (reader.outputs, width):
            layers += [
                nn.Linear(inputs, width),
                nn.LayerNorm(width),
                nn.LeakyReLU(_LEAK),
                nn.Dropout(architecture.dropout),
            ]
        # No tanh at the end: it could not reach standardized values beyond 1.
        self.layers = nn.Sequential(*layers, nn.Linear(width, columns))

    def forward(self, conditions: torch.Tensor) -> torch.Tensor:
        """A new row for each row of conditions, which it ends in."""
        noise = torch.randn(len(conditions), self.columns, device=conditions.device)
        return torch.cat([self.layers(torch.cat([noise, conditions], dim=1)), conditions], dim=1)


class Critic(nn.Module):
    def __init__(self, architecture: Architecture, columns: int, conditions: int) -> None:
        super().__init__()
        width, reader = architecture.width, Reader(architecture, columns, conditions)
        # FreezeD holds these still in transfer.
        self.lower = nn.Sequential(reader, nn.Linear(reader.outputs, width))
        self.upper = nn.Sequential(nn.Linear(width, width // 2), nn.LeakyReLU(_LEAK))
        self.kernels = nn.Linear(width // 2, _KERNELS * _KERNEL_SIZE, bias=False) if architecture.minibatch else None
        # No sigmoid at the end: the Wasserstein loss needs an unbounded score.
        self.score = nn.Linear(width // 2 + _KERNELS * architecture.minibatch, 1)

    def forward(self, batches: torch.Tensor) -> torch.Tensor:
        """Scores for batches by rows by columns. Rows are compared only within their own batch."""
        return self.judge(self.read(batches))

    def read(self, batches: torch.Tensor) -> torch.Tensor:
        """The layers up to the first kink, which are smooth."""
        return self.lower(batches.flatten(0, 1)).unflatten(0, batches.shape[:2])

    def judge(self, read: torch.Tensor) -> torch.Tensor:
        features = self.upper(functional.leaky_relu(read, _LEAK))
        if self.kernels is not None:
            features = torch.cat([features, _likeness(self.kernels(features))], dim=2)
        return self.score(features)[..., 0]


def build_networks(architecture: Architecture, columns: int) -> tuple[GeneratorNetwork, Critic]:
    """Untrained, for rows of this many columns besides their conditions."""
    if architecture.bilstm and 2 * architecture.hidden * columns // architecture.patch > _MOST_LSTM_OUTPUTS:
        raise InputError("the LSTM would be too large for windows of this length; raise the patch size")
    if columns % architecture.patch:
        raise InputError(f"the patch size must divide the {columns} values of a window's sequences")
    conditions = CONDITIONS if architecture.representation == "sequences" else 0
    return GeneratorNetwork(architecture, columns, conditions), Critic(architecture, columns, conditions)


def _likeness(projected: torch.Tensor) -> torch.Tensor:
    """Mini-batch discrimination: how near each row lies to its neighbours in the batch, under each kernel.

    A batch is in random order, so comparing within groups of 16 estimates the same mean at a fraction of the cost.
    """
    batches, rows, _ = projected.shape
    group = max(size for size in range(1, 17) if rows % size == 0)
    pairs = _pairs(group, projected.dtype, projected.device)
    gaps = pairs @ projected.view(batches, -1, group, _KERNEL_SIZE * _KERNELS)
    # The second derivative of `abs` would import torch's compiler.
    gaps = gaps * gaps.detach().sign()
    nearness = (-gaps.unflatten(3, (_KERNEL_SIZE, _KERNELS)).sum(dim=3)).exp()
    return (pairs.T.abs() @ nearness / max(group - 1, 1)).flatten(1, 2)


@cache
def _pairs(group: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Takes a group's rows to the difference of each pair."""
    first, second = torch.eye(group, dtype=dtype)[torch.triu_indices(group, group, 1)]
    return (first - second).to(device)

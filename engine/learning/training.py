"""The supervised training loop that the networks share."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from engine.context import Context
from engine.errors import InputError
from engine.learning.device import GraphedStep, mixed_precision
from engine.learning.memory import reusing_memory
from engine.learning.optimizer import AdamW, one_cycle
from engine.learning.state import Checkpoint

# The figures of each epoch, in order.
History = list[dict[str, float]]


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    # The peak of the one-cycle schedule.
    learning_rate: float
    weight_decay: float = 0.01
    max_gradient_norm: float | None = None
    # These two act on a GPU only.
    mixed_precision: bool = False
    cuda_graph: bool = True


def seed_torch(*seeds: int) -> None:
    """Seed torch from a run's seed and, say, an epoch. Seeding each epoch lets a resumed run repeat an unbroken one."""
    torch.manual_seed(int(np.random.SeedSequence(seeds).generate_state(1)[0]))


@reusing_memory()
def fit(
    network: torch.nn.Module,
    batch_loss: Callable[[torch.Tensor], torch.Tensor],
    samples: int,
    schedule: Schedule,
    context: Context,
    validate: Callable[[], dict[str, float]] = dict,
    name: str = "network",
) -> History:
    """Train `network`, which is already on its device, and leave it in evaluation mode.

    `batch_loss` is given the row numbers of a batch, on the device, and picks the rows from data that lives there.
    `validate` adds its figures to each epoch's loss. `name` tells apart the checkpoints of one run.
    """
    device = next(network.parameters()).device
    optimizer = AdamW(network, schedule.learning_rate, schedule.weight_decay)
    checkpoint = Checkpoint(context.checkpoints, name, {"network": network, "optimizer": optimizer})
    history: History = (checkpoint.restore() or {"history": []})["history"]

    # Every batch is full, because a graph has one shape. The rows left over differ from epoch to epoch.
    batch_size = min(schedule.batch_size, samples)
    batches = samples // batch_size
    rows = torch.zeros(batch_size, dtype=torch.long, device=device)
    summed_loss = torch.zeros((), device=device)

    def update() -> None:
        with mixed_precision(device, schedule.mixed_precision):
            loss = batch_loss(rows)
        optimizer.descend(loss, schedule.max_gradient_norm)
        summed_loss.add_(loss.detach())

    step = GraphedStep(update, device, schedule.cuda_graph)
    for epoch in range(len(history), schedule.epochs):
        seed_torch(context.seed, epoch)
        network.train()
        summed_loss.zero_()
        order = torch.randperm(samples, device=device)[: batches * batch_size].view(batches, batch_size)
        for batch in range(batches):
            done = (epoch + batch / batches) / schedule.epochs
            context.progress(done, f"Epoch {epoch + 1} of {schedule.epochs}")
            rows.copy_(order[batch])
            optimizer.rate.fill_(schedule.learning_rate * one_cycle(epoch * batches + batch, schedule.epochs * batches))
            step()
        mean_loss = summed_loss.item() / batches
        if not math.isfinite(mean_loss):
            raise InputError(f"training diverged in epoch {epoch + 1}; lower the learning rate")
        network.eval()
        with torch.no_grad():
            history.append({"loss": mean_loss, **validate()})
        context.metrics(epoch + 1, history[-1])
        checkpoint.save({"history": history})
    network.eval()
    return history


def in_batches(function: Callable[..., torch.Tensor], *inputs: torch.Tensor, batch_size: int = 256) -> torch.Tensor:
    """Apply `function` to the rows of `inputs` without gradients, a batch at a time."""
    with torch.no_grad():
        return torch.cat([function(*batch) for batch in zip(*(rows.split(batch_size) for rows in inputs), strict=True)])

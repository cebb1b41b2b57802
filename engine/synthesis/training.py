"""Trains the WGAN with a gradient penalty, on rows in either representation."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch
from torch.nn.functional import pad

from engine.context import Context
from engine.errors import InputError
from engine.learning.device import GraphedStep
from engine.learning.memory import reusing_memory
from engine.learning.optimizer import AdamW
from engine.learning.state import Checkpoint
from engine.learning.training import History, seed_torch
from engine.synthesis.networks import Critic, GeneratorNetwork
from engine.synthesis.settings import Training

_BETAS = (0.5, 0.9)
# How far the penalty's central difference moves a value: well above the rounding of a GPU's TF32.
_NUDGE = 0.005
_MOMENT_ROWS = 256
_REPORTS, _LONGEST_STRETCH = 40, 200


def critic_terms(
    critic: Critic, real: torch.Tensor, fake: torch.Tensor, mixed: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The Wasserstein distance, and a number that has the gradient of the penalty at `mixed`.

    That gradient needs a second derivative, which is slow and which cuDNN's LSTM lacks. But it is also the gradient of
    the scores' slope along one direction. A central difference carries that direction through the smooth layers, and
    the small ones above, whose kinks a difference would straddle, are differentiated exactly.
    """
    mixed = mixed.detach().requires_grad_()
    slope = torch.autograd.grad(critic(mixed[None]).sum(), mixed)[0]
    size = slope.norm(dim=1, keepdim=True) + 1e-12
    direction = 2 * (size - 1) * slope / size
    step = _NUDGE / (direction.square().mean().sqrt() + 1e-6)
    read = critic.read(torch.stack([real, fake, mixed + step * direction, mixed - step * direction]).detach())
    scores, (above, below) = critic.judge(read[:2]).mean(dim=1), read[2:].split(1)
    middle = ((above + below) / 2).requires_grad_()
    pull = torch.autograd.grad(critic.judge(middle).mean(), middle, create_graph=True)[0]
    return scores[0] - scores[1], (pull * (above - below)).sum() / (2 * step)


class Trainer:
    """`generator` becomes a running average of the generator in training, which steadies what it makes."""

    def __init__(
        self, generator: GeneratorNetwork, critic: Critic, rows: np.ndarray, blur: float, settings: Training
    ) -> None:
        self.device = next(critic.parameters()).device
        self.averaged, self.generator, self.critic = generator.eval(), copy.deepcopy(generator).train(), critic.train()
        self.generator.to(self.device)  # Packs the copied LSTM's weights for cuDNN.
        self.settings = settings
        self.generator_optimizer = AdamW(self.generator, settings.generator_rate, betas=_BETAS)
        self.critic_optimizer = AdamW(critic, settings.critic_rate, betas=_BETAS)
        self.batch_size = min(settings.batch_size, len(rows))

        # Columns that the data does not fill hold fresh noise, so one network serves any number of modes.
        spare = (0, generator.columns - rows.shape[1])
        self.rows = self._tensor(np.pad(rows * math.sqrt(1 - blur**2), ((0, 0), spare)))
        self.blur = self._tensor(np.pad(np.full(rows.shape[1], blur), spare, constant_values=1))
        extended = pad(self.rows, (0, 1), value=1)
        self.moments = extended.T @ extended / len(rows) + pad(self.blur**2, (0, 1)).diag()
        self.summed_distance = self._tensor(np.zeros(()))
        self.round: Callable[[], None] = GraphedStep(self._round, self.device)

    @reusing_memory()
    def train(self, context: Context, name: str) -> History:
        """Resumes from the checkpoint of this name, if there is one."""
        parts = ("averaged", "generator", "critic", "generator_optimizer", "critic_optimizer")
        checkpoint = Checkpoint(context.checkpoints, name, {part: getattr(self, part) for part in parts})
        history: History = (checkpoint.restore() or {"history": []})["history"]
        rounds = self.settings.rounds
        stretch = min(-(-rounds // _REPORTS), _LONGEST_STRETCH)
        for first in range(len(history) * stretch, rounds, stretch):
            seed_torch(context.seed, first)
            last = min(first + stretch, rounds)
            self.summed_distance.zero_()
            for done in range(first, last):
                context.progress(done / rounds, f"Round {done + 1} of {rounds}")
                self.round()
            distance = self.summed_distance.item() / (last - first) / self.settings.critic_updates
            if not math.isfinite(distance):
                raise InputError(f"training diverged by round {last}; lower the learning rates")
            history.append({"round": last, "wasserstein": distance})
            context.metrics(last, {"wasserstein": distance})
            checkpoint.save({"history": history})
        return history

    def _round(self) -> None:
        updates, size = self.settings.critic_updates, self.batch_size
        with torch.no_grad():
            fakes = self.generator(updates * size).view(updates, size, -1)
        for fake in fakes:
            real = self.rows[torch.rand(len(self.rows), device=self.device).topk(size).indices]
            real = real + self.blur * torch.randn_like(real)
            mixed = real.lerp(fake, torch.rand(size, 1, device=self.device))
            distance, penalty = critic_terms(self.critic, real, fake, mixed)
            self.critic_optimizer.descend(self.settings.penalty * penalty - distance)
            self.summed_distance += distance.detach()
        fake = self.generator(max(size, _MOMENT_ROWS) if self.settings.moments else size)
        loss = -self.critic(fake[None, :size]).mean()
        if self.settings.moments:
            loss = loss + self.settings.moments * self._moment_gap(fake)
        self.generator_optimizer.descend(loss)
        with torch.no_grad():
            for average, latest in zip(self.averaged.parameters(), self.generator.parameters(), strict=True):
                average.lerp_(latest, min(1, 5 / self.settings.rounds))

    def _moment_gap(self, fake: torch.Tensor) -> torch.Tensor:
        """The squared error of the means and covariances. Taken as a product of two halves', it has no bias."""
        first, second = (half.T @ half / len(half) - self.moments for half in pad(fake, (0, 1), value=1).chunk(2))
        return (first * second).sum()

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)

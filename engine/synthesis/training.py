"""Trains the WGAN with a gradient penalty, on rows in any representation."""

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
from engine.synthesis.sequences.description import CHANNELS
from engine.synthesis.sequences.splines import KNOTS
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


def _energy_score(real: torch.Tensor, fake: torch.Tensor) -> torch.Tensor:
    """Least when the two rows made for each real one are drawn as it was, given its conditions.

    Each channel is compared as it is, and by the spread of its values and of its curvature, whatever their timing.
    """
    values = torch.cat([real, fake])[:, : CHANNELS * KNOTS].unflatten(1, (KNOTS, CHANNELS)).mT
    roughness = (values.diff(n=2).square() + 1e-4).pow(0.25).sort().values
    gaps = []
    for view in (values, values.sort().values, roughness):
        truth, first, second = view.chunk(3)
        gaps.append((first - truth).norm(dim=2) + (second - truth).norm(dim=2) - (first - second).norm(dim=2))
    return torch.stack(gaps).sum() / len(real)


class Trainer:
    """`generator` becomes a running average of the generator in training, which steadies what it makes.

    `blur` is the noise that is added afresh to each column of the real rows.
    """

    def __init__(
        self,
        generator: GeneratorNetwork,
        critic: Critic,
        rows: np.ndarray,
        blur: np.ndarray,
        settings: Training,
        rounds: int,
        generator_rate: float,
    ) -> None:
        self.device = next(critic.parameters()).device
        self.averaged, self.generator, self.critic = generator.eval(), copy.deepcopy(generator).train(), critic.train()
        self.generator.to(self.device)  # Packs the copied LSTM's weights for cuDNN.
        self.settings, self.rounds = settings, rounds
        self.generator_optimizer = AdamW(self.generator, generator_rate, betas=_BETAS)
        self.critic_optimizer = AdamW(critic, settings.critic_rate, betas=_BETAS)
        self.batch_size = min(settings.batch_size, len(rows))

        self.rows, self.blur = self._tensor(rows), self._tensor(blur)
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
        rounds = self.rounds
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
        updates, size, columns = self.settings.critic_updates, self.batch_size, self.generator.columns
        *reals, last = (self._batch() for _ in range(updates + 1))
        with torch.no_grad():
            fakes = self.generator(torch.cat(reals)[:, columns:]).split(size)
        for real, fake in zip(reals, fakes, strict=True):
            mixed = real.lerp(fake, torch.rand(size, 1, device=self.device))
            distance, penalty = critic_terms(self.critic, real, fake, mixed)
            self.critic_optimizer.descend(self.settings.penalty * penalty - distance)
            self.summed_distance += distance.detach()
        conditioned = last.shape[1] > columns
        copies = 1 if not self.settings.moments else 2 if conditioned else 2 * -(-_MOMENT_ROWS // (2 * size))
        fake = self.generator(last.repeat(copies, 1)[:, columns:])
        loss = -self.critic(fake[None, :size]).mean()
        if self.settings.moments:
            loss = loss + self.settings.moments * (_energy_score(last, fake) if conditioned else self._moment_gap(fake))
        self.generator_optimizer.descend(loss)
        with torch.no_grad():
            for average, latest in zip(self.averaged.parameters(), self.generator.parameters(), strict=True):
                average.lerp_(latest, min(1, 5 / self.rounds))

    def _batch(self) -> torch.Tensor:
        rows = self.rows[torch.rand(len(self.rows), device=self.device).topk(self.batch_size).indices]
        return rows + self.blur * torch.randn_like(rows)

    def _moment_gap(self, fake: torch.Tensor) -> torch.Tensor:
        """The squared error of the means and covariances. Taken as a product of two halves', it has no bias."""
        first, second = (half.T @ half / len(half) - self.moments for half in pad(fake, (0, 1), value=1).chunk(2))
        return (first * second).sum()

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)

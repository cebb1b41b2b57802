"""Training one network, and reading its answers."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from engine.context import Context
from engine.learning.training import Schedule, fit, in_batches, seed_torch
from engine.localization.lcgs.examples import Examples
from engine.localization.lcgs.layers import sum_into
from engine.localization.lcgs.network import LcgsNet
from engine.localization.lcgs.settings import LocalizerSettings
from engine.localization.lcgs.views import Masks, Seen, Views
from engine.simulation.wideband.disturbances import Disturbance

# The most error that training adds to a tone's amplitude, as a share of the channel's RMS.
_MOST_ADDED_ERROR = 0.01


@dataclass(frozen=True)
class Trial:
    """Held-out samples under masks that stay the same, so that networks can be compared on them."""

    views: Views
    # Samples by channels.
    observed: Tensor
    source: np.ndarray

    def seen(self, rows: Tensor) -> Seen:
        observed = self.observed[self.views.sample[rows]]
        return Seen.of(self.views, rows, observed, max(1, int(observed.sum(dim=1).max())))

    @property
    def rows(self) -> Tensor:
        return torch.arange(len(self.views), device=self.observed.device)

    @property
    def present(self) -> Tensor:
        """Samples by channels: observed, and not lacking from the recording."""
        return self.observed & self.per_sample(self.views.error).isfinite()

    def per_sample(self, by_row: Tensor) -> Tensor:
        """The mean over each sample's rows."""
        samples, sample = len(self.observed), self.views.sample
        return sum_into(samples, sample, by_row) / sum_into(samples, sample, torch.ones_like(by_row[:, :1]))


def make_trial(
    examples: Examples, samples: np.ndarray, settings: LocalizerSettings, seed: int, disturb: Disturbance | None = None
) -> Trial:
    masks = Masks(examples.layout, settings.observability, settings.channel_share)
    observed = masks(len(samples), torch.Generator().manual_seed(seed))
    views = examples.show(samples, observed, disturb)
    return Trial(views, observed.to(views.sample.device), examples.source[samples])


def probabilities(network: LcgsNet, trial: Trial) -> np.ndarray:
    """Samples by candidates. A sample's tones share its masks and loads, so their evidence is averaged, not added."""
    batch_size = 4096 if trial.observed.is_cuda and network.architecture.encoding == "tones" else 256
    logits = in_batches(lambda rows: network(trial.seen(rows)).logits, trial.rows, batch_size=batch_size)
    return trial.per_sample(logits).softmax(dim=1).cpu().numpy()


def train_network(
    examples: Examples,
    views: Views,
    source: np.ndarray,
    validation: Trial,
    settings: LocalizerSettings,
    context: Context,
    name: str,
) -> LcgsNet:
    """`views` shows every channel of the training samples, which are masked afresh at each step."""
    device = views.sample.device
    seed_torch(context.seed)
    network = LcgsNet(examples.layout, settings.architecture()).to(device)
    network.frames.calibrate(views)
    masks = Masks(examples.layout, settings.observability, settings.channel_share).to(device)
    target = torch.as_tensor(source, device=device)[views.sample]

    def batch_loss(rows: Tensor) -> Tensor:
        seen = Seen.of(views, rows, masks(len(rows)), masks.places)
        if settings.encoding == "tones":
            seen = _with_added_noise(seen, views.level[rows[:, None], seen.channel])
        return functional.cross_entropy(network(seen).logits, target[rows])

    def validate() -> dict[str, float]:
        return {"validation_accuracy": np.mean(probabilities(network, validation).argmax(axis=1) == validation.source)}

    # Mixed precision stays off: a step on tones is too small to gain by it, and long sequences are unchecked in it.
    schedule = Schedule(settings.epochs, settings.batch_size, settings.learning_rate, 0.02, max_gradient_norm=1.0)
    fit(network, batch_loss, len(views), schedule, context, validate, name)
    return network


def _with_added_noise(seen: Seen, level: Tensor) -> Seen:
    """Half of the rows stay as they are."""
    added = _MOST_ADDED_ERROR * (2 * torch.rand_like(level[:, :1]) - 1).clamp(min=0) * level
    return replace(seen, values=seen.values + added * torch.randn_like(seen.values), error=seen.error.hypot(added))

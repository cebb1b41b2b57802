"""What a trained network attends to, for its result page."""

import numpy as np
import torch

from engine.learning.metrics import tsne
from engine.localization.lcgs.network import LcgsNet
from engine.localization.lcgs.training import Trial

_MOST_ROWS = 500
_MOST_POINTS = 300


@torch.no_grad()
def insights(network: LcgsNet, trial: Trial, seed: int) -> dict[str, np.ndarray]:
    """Buses by kinds of mean attention; and, for a network with two branches, its gates and a map of each branch."""
    layout, rows = network.layout, trial.rows[:_MOST_ROWS]
    seen = trial.seen(rows)
    output = network(seen)
    channel = seen.channel[seen.present].cpu()
    cell = torch.tensor(layout.channel_bus)[channel] * len(layout.kinds) + torch.tensor(layout.channel_kind)[channel]
    cells = len(layout.buses) * len(layout.kinds)
    # A cell that was never seen comes out as NaN.
    attention = cell.bincount(output.attention[seen.present].cpu(), cells) / cell.bincount(minlength=cells)
    found = {"attention": attention.view(len(layout.buses), -1).numpy()}
    if output.branches is None:
        return found

    source = trial.source[trial.views.sample[rows].cpu().numpy()]
    gate = output.branches.gate.cpu().numpy()
    is_source = np.arange(len(layout.buses))[:, None] == np.array(layout.candidates)[source]
    for name, chosen in {"gate_as_source": is_source, "gate_otherwise": ~is_source}.items():
        found[name] = np.ma.masked_array(gate, ~chosen).mean(axis=1).filled(np.nan)
    for name, branch in {"smooth": output.branches.smooth, "contrast": output.branches.contrast}.items():
        # Raw branch features mostly show which buses were masked, so each is mapped as the classifier reads it.
        mapped, found[f"{name}_points"] = tsne(network.summarize(branch, seen).cpu().numpy(), seed, _MOST_POINTS)
    return found | {"point_source": source[mapped]}

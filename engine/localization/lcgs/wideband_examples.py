"""Wideband sample sets as examples."""

from dataclasses import replace

import numpy as np
import torch

from engine.errors import InputError
from engine.localization.lcgs.examples import Examples
from engine.localization.lcgs.layout import Layout
from engine.localization.lcgs.settings import Encoding
from engine.localization.lcgs.tones import find_tones, rms, without_fundamental
from engine.localization.lcgs.views import Views
from engine.samples import SampleSet
from engine.simulation.wideband.dataset import PHASE_TURNS
from engine.simulation.wideband.disturbances import Disturbance
from engine.simulation.wideband.settings import BANDS, CHANNELS, Band

# Few enough that the spectra stay in a CPU's cache, and enough to keep a GPU busy.
_CHANNELS_AT_ONCE = {"cpu": 1500, "cuda": 200_000}


def wideband_examples(sets: list[SampleSet], encoding: Encoding, seed: int, device: torch.device) -> Examples:
    about = sets[0].about
    if any((one.about["fingerprint"], _band(one.about)) != (about["fingerprint"], _band(about)) for one in sets):
        raise InputError("the wideband sample sets must all be of one grid and one band, at one mains frequency")
    x = sets[0].x if len(sets) == 1 else np.concatenate([one.x for one in sets])
    position = {bus: index for index, bus in enumerate(about["buses"])}
    source_bus = [position[bus] for one in sets for bus in one.columns["source_bus"]]
    candidates, source = np.unique(source_bus, return_inverse=True)
    layout, band = _layout(about, candidates), _band(about)
    flat = x.reshape(len(x), layout.channels, -1)

    def show(samples: np.ndarray, observed: torch.Tensor | None, disturb: Disturbance | None) -> Views:
        random = np.random.default_rng(seed)
        everything = np.broadcast_to(np.arange(layout.channels), (len(samples), layout.channels))
        # Every mask shows equally many channels.
        channel = everything if observed is None else everything[observed.numpy()].reshape(len(samples), -1)
        step, parts = max(1, _CHANNELS_AT_ONCE[device.type] // channel.shape[1]), []
        for start in range(0, len(samples), step):
            rows = slice(start, start + step)
            waveforms = flat[samples[rows, None], channel[rows]]
            waveforms = disturb(waveforms, random) if disturb else waveforms
            views = view_waveforms(
                torch.from_numpy(waveforms).to(device),
                torch.tensor(channel[rows], device=device),
                layout,
                band,
                encoding,
            )
            parts.append(replace(views, sample=views.sample + start))
        return Views.join(parts)

    return Examples(layout, source, np.concatenate([one.event for one in sets]), show, "simulated", about["topology"])


def view_waveforms(x: torch.Tensor, channel: torch.Tensor, layout: Layout, band: Band, encoding: Encoding) -> Views:
    """`x` is samples by places by time, and `channel` says which channel is in each place."""
    if encoding == "tones":
        views = find_tones(x, band)
        # Turned back to phase a, the three phases of a quantity are three measurements of one amplitude.
        turns = torch.tensor(PHASE_TURNS.conj(), dtype=torch.complex64, device=x.device)
        views = replace(views, values=views.values * turns[channel[views.sample] % 3])
    else:
        level, rows = rms(x), torch.arange(len(x), device=x.device)
        views = Views(without_fundamental(x, band), torch.zeros_like(level), level, torch.zeros_like(level[:, 0]), rows)

    def spread(packed: torch.Tensor) -> torch.Tensor:
        whole = packed.new_zeros(len(packed), layout.channels, *packed.shape[2:])
        return whole.index_put_((torch.arange(len(packed), device=x.device)[:, None], channel[views.sample]), packed)

    return replace(views, values=spread(views.values), error=spread(views.error), level=spread(views.level))


def _band(about: dict) -> Band:
    return replace(BANDS[about["band"]], fundamental_hz=about.get("fundamental_hz", Band.fundamental_hz))


def _layout(about: dict, candidates: np.ndarray) -> Layout:
    band = _band(about)
    index = np.arange(len(about["buses"]) * len(CHANNELS))
    bus, kind = np.divmod(index, len(CHANNELS))
    return Layout(
        domain="wideband",
        grid=about["grid"],
        fingerprint=about["fingerprint"],
        buses=about["buses"],
        branch_ends=about["branch_ends"],
        candidates=candidates.tolist(),
        lowest_hz=band.lowest_hz,
        highest_hz=band.highest_hz,
        fundamental_hz=band.fundamental_hz,
        quantities=["voltage", "current"],
        voltages=1,
        kinds=list(CHANNELS),
        channel_bus=bus.tolist(),
        channel_quantity=(kind // 3).tolist(),
        channel_kind=kind.tolist(),
        # As in the paper, a masked channel is masked at every bus of the sample.
        channel_meter=kind.tolist(),
        channel_index=index.tolist(),
    )

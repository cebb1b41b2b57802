from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.context import Context
from engine.grids import load_grid
from engine.localization.lcgs.evaluation import scores
from engine.localization.lcgs.experiment import Experiment
from engine.localization.lcgs.frames import Frames
from engine.localization.lcgs.layers import DualBranch, Graph, Lstm
from engine.localization.lcgs.layout import normalized_links
from engine.localization.lcgs.network import LcgsNet
from engine.localization.lcgs.settings import Architecture, LocalizerSettings, Variant
from engine.localization.lcgs.tones import find_tones
from engine.localization.lcgs.training import make_trial, probabilities
from engine.localization.lcgs.views import Masks, Seen
from engine.localization.lcgs.wideband_examples import wideband_examples
from engine.simulation.wideband.dataset import simulate_wideband
from engine.simulation.wideband.disturbances import impulses, interpolated_gaps
from engine.simulation.wideband.settings import BANDS
from tests.engine.capture import checked_for_capture

CPU = torch.device("cpu")
SETTINGS = LocalizerSettings(preset="wideband", samples=50)
EIGHT = np.arange(8)


@pytest.fixture(scope="module")
def samples():
    return simulate_wideband(SETTINGS.wideband(), load_grid("ieee14"), Context())


@pytest.fixture(scope="module")
def examples(samples):
    return wideband_examples([samples], "tones", 0, CPU)


@pytest.fixture(scope="module")
def network(examples):
    torch.manual_seed(0)
    return LcgsNet(examples.layout, Architecture()).eval()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(list(BANDS.values())), st.floats(0.1, 0.9), st.sampled_from([None, impulses, interpolated_gaps]))
def test_a_tone_keeps_its_ratios_between_channels_despite_the_fundamental_and_bad_points(band, place, disturb):
    random = np.random.default_rng(1)
    frequency_hz, time_s = band.lowest_hz + place * (band.highest_hz - band.lowest_hz), np.arange(200) / band.rate_hz
    amplitude, steady = np.exp(2j * np.pi * random.random((2, 12, 1))) * random.uniform(0.5, 1, (2, 12, 1))
    tone = 0.05 * amplitude * np.exp((2j * np.pi * frequency_hz - 1 / time_s[-1]) * time_s)
    x = (tone + steady * np.exp(2j * np.pi * 50 * time_s)).real[None].astype(np.float32)

    views = find_tones(torch.from_numpy(disturb(x, random) if disturb else x), band)

    assert views.frequency_hz[0].item() == pytest.approx(frequency_hz, abs=0.2 * band.rate_hz / 200)
    ratio = views.values[0].numpy() / amplitude[:, 0]
    assert abs(ratio / ratio.mean() - 1).max() < 0.03


def test_masks_hide_half_the_buses_and_half_the_channels_evenly(examples):
    observed = Masks(examples.layout, 0.5, 0.5)(4000, torch.Generator().manual_seed(0)).view(-1, 14, 6)
    assert (observed.any(dim=2).sum(dim=1) == 7).all() and (observed.any(dim=1).sum(dim=1) == 3).all()
    assert observed.float().mean(dim=0).numpy() == pytest.approx(0.25, abs=0.03)


def test_masked_channels_have_no_say(samples, examples, network):
    trial = make_trial(examples, EIGHT, SETTINGS, 0)
    x = samples.x.copy()
    x[:8].reshape(8, 84, 200)[~trial.observed.numpy()] = np.nan
    spoilt = make_trial(wideband_examples([replace(samples, x=x)], "tones", 0, CPU), EIGHT, SETTINGS, 0)
    assert np.array_equal(probabilities(network, spoilt), probabilities(network, trial))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(-3, 3), st.floats(0, 6.28))
def test_the_answer_ignores_the_oscillations_size_and_phase(examples, network, decades, angle):
    trial = make_trial(examples, EIGHT, SETTINGS, 0)
    factor, views = complex(10**decades * np.exp(1j * angle)), trial.views
    turned = replace(trial, views=replace(views, values=views.values * factor, error=views.error * abs(factor)))
    assert probabilities(network, turned) == pytest.approx(probabilities(network, trial), abs=1e-4)


def test_one_step_of_the_encoder_is_torchs_lstm():
    encoder, frames = Lstm(5, 7), torch.randn(9, 1, 5, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(encoder(frames), encoder.lstm(frames)[0][:, 0])


@pytest.mark.parametrize("training", [True, False])
def test_the_branches_follow_the_papers_equations(examples, network, training):
    links = np.eye(14)
    for first, second in examples.layout.branch_ends:
        links[first, second] = links[second, first] = 1
    degree = np.diag(links.sum(axis=1) ** -0.5)
    adjacency = torch.tensor(degree @ links @ degree).float()
    module, h = DualBranch(4).train(training), torch.randn(14, 4, generator=torch.Generator().manual_seed(0))

    spread = h + adjacency @ h
    smooth = torch.nn.functional.silu(module.smooth(adjacency @ spread))
    contrast = torch.nn.functional.silu(module.contrast((torch.eye(14) - adjacency) @ spread))
    gate = module.gate(torch.cat([smooth, contrast], dim=1)).sigmoid()
    torch.testing.assert_close(
        module(h[:, None], Graph(network.links, network.weights))[0][:, 0], gate * contrast + (1 - gate) * smooth
    )


@pytest.mark.parametrize("encoding", ["tones", "patches"])
@pytest.mark.parametrize("variant", get_args(Variant))
def test_every_variant_treats_samples_apart_and_passes_gradients_to_its_encoder(samples, variant, encoding):
    examples = wideband_examples([samples], encoding, 0, CPU)
    trial = make_trial(examples, EIGHT[:3], SETTINGS, 0)
    network = LcgsNet(examples.layout, Architecture(variant=variant, encoding=encoding))
    logits = network(trial.seen(trial.rows)).logits
    torch.testing.assert_close(network(trial.seen(trial.rows[-1:])).logits, logits[-1:], atol=1e-4, rtol=0)
    logits[:, 0].sum().backward()
    assert next(network.encoder.parameters()).grad.abs().sum() > 0


@pytest.mark.parametrize(
    ("variant", "encoding"), [*((variant, "tones") for variant in get_args(Variant)), ("lcgs", "patches")]
)
def test_a_training_step_could_be_replayed_as_a_cuda_graph(samples, variant, encoding):
    settings = LocalizerSettings(
        preset="wideband", variant=variant, encoding=encoding, epochs=1, batch_size=8, head_width=8
    )
    with checked_for_capture():
        Experiment(wideband_examples([samples], encoding, 0, CPU), 0).train(settings, Context())


def test_message_passing_takes_a_grid_of_5000_buses_without_a_dense_matrix():
    links, weights = normalized_links([(bus, (bus + 1) % 5000) for bus in range(5000)], 5000)
    graph, buses = Graph(torch.from_numpy(links), torch.from_numpy(weights)), torch.randn(5000, 2, 4).requires_grad_()
    DualBranch(4)(buses, graph)[0][0].sum().backward()
    assert len(weights) == 15_000 and buses.grad.any(dim=(1, 2)).nonzero()[:, 0].tolist() == [0, 1, 2, 4998, 4999]


def test_the_shared_waveform_shows_each_channels_phase_against_the_voltages(examples):
    # Va and Vb of the first bus are in step, and its Ia leads them by one radian.
    angle = 0.2 * torch.pi * torch.arange(200) + 0.4 + torch.tensor([[0], [-2 * torch.pi / 3], [1]])
    ones = torch.ones(1, 3)
    seen = Seen(torch.tensor([[0, 1, 3]]), ones.bool(), angle.cos()[None], 0 * ones, ones[:, 0])
    point, *shared = Frames(examples.layout, Architecture(encoding="samples"))(seen)[0].unbind(dim=2)
    assert (point * torch.complex(*shared).conj()).sum(dim=1).angle().tolist() == pytest.approx([0, 0, 1], abs=0.01)


def test_the_graph_distance_error_counts_branches(examples):
    # Candidates are buses 1, 2, 3, 6 and 8. Bus 1 is one branch from bus 2, and four from bus 8.
    figures = scores(examples.layout, np.array([0, 0, 0, 2]), np.array([0, 1, 4, 2]))
    assert figures["accuracy"] == 0.5 and figures["graph_distance_error"] == (1 + 4) / 4


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_answers_as_the_cpu_does(samples, examples, network):
    on_gpu = LcgsNet(examples.layout, Architecture()).cuda().eval()
    on_gpu.load_state_dict(network.state_dict())
    trial = make_trial(wideband_examples([samples], "tones", 0, torch.device("cuda")), EIGHT, SETTINGS, 0)
    expected = probabilities(network, make_trial(examples, EIGHT, SETTINGS, 0))
    assert probabilities(on_gpu, trial) == pytest.approx(expected, abs=1e-3)

import numpy as np
import pytest
import pywt
import torch
from scipy import signal, stats
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from engine.context import Context
from engine.detection.array_encoder import ArrayEncoder
from engine.detection.encoders import DEEP_FEATURES, ENCODERS
from engine.detection.examples import Examples
from engine.detection.extraction import Extractor
from engine.detection.features import FEATURES, knowledge_features
from engine.detection.fitting import learn_features
from engine.detection.layers import Dropout, Dwt
from engine.detection.network import Network
from engine.detection.noise import with_noise
from engine.detection.settings import PAPER, Pipeline
from engine.detection.spectra import Windows
from engine.detection.svm_training import calibrate, fit_projection, fit_svm, search_svm
from engine.learning.splits import folds_by_event
from engine.learning.state import module_arrays
from engine.verdicts.glitches import without_glitches
from tests.engine.capture import checked_for_capture
from tests.engine.detection_data import oscillation


def papers_features(x, rate_hz):
    steps, magnitude, frequency = np.diff(x), np.abs(np.fft.rfft(x)), np.fft.rfftfreq(len(x), 1 / rate_hz)
    centre = np.average(frequency, weights=magnitude)
    frames = signal.stft(x, nperseg=128, boundary=None, padded=False, return_onesided=False)[2] * 64
    return [
        x.mean(),
        x.var(),
        np.ptp(x),
        stats.kurtosis(x, fisher=False),
        np.abs(steps).mean(),
        np.sqrt(np.sum(steps**2) / x.var()),
        np.sqrt(np.mean((x[2:-2] - np.convolve(x, np.full(5, 0.2), "valid")) ** 2)),
        np.ptp(np.correlate(x, x, "full")[len(x) - 1 :]),
        centre,
        np.sqrt(np.average((frequency - centre) ** 2, weights=magnitude)),
        magnitude.max() / magnitude.mean(),
        stats.kurtosis(magnitude, fisher=False),
        stats.entropy(magnitude, base=2),
        stats.entropy(signal.welch(x)[1], base=2),
        np.sum(x**2),
        stats.entropy(x**2, base=2),
        np.std(np.sum(np.abs(frames) ** 2, axis=0) / 128),
    ]


@pytest.mark.parametrize("samples", [1200, 777])
def test_the_17_features_match_their_definitions(samples):
    x = oscillation(False, 0, samples / 30, 30, channels=3) - 9
    found = knowledge_features(Windows(x.astype(np.float32), 30), FEATURES)
    np.testing.assert_allclose(found, [papers_features(row, 30) for row in x], rtol=2e-3)


@pytest.mark.parametrize("wavelet", ["db2", "db4", "db16", "sym8", "coif2"])
@pytest.mark.parametrize("length", [7, 50, 301])
def test_the_wavelet_layer_matches_pywavelets(wavelet, length):
    x = np.random.default_rng(0).normal(size=(2, 3, length)).astype(np.float32)
    # With enough zeros at each end, the periodic transform is the zero-padded one.
    bands = pywt.dwt(np.pad(x, ((0, 0), (0, 0), (40, 40))), wavelet, "periodization")
    found = Dwt(wavelet)(torch.from_numpy(x)[:, :, None])[:, :, 0]
    np.testing.assert_allclose(found, np.concatenate(bands, axis=1)[..., 20:-20], atol=1e-5)


def test_the_papers_network_has_the_papers_shapes():
    x, shapes = torch.zeros(2, 1, 1200), []
    for layer in Network(Pipeline(**PAPER)).encoder:
        x = layer(x)
        if isinstance(layer, Dropout):
            shapes.append((x.shape[1], x.shape[3], round(layer.threshold / 256, 1)))
    assert shapes == [(16, 600, 0.1), (32, 300, 0.2), (32, 150, 0.3)]
    assert x.shape == (2, 32)


@pytest.mark.parametrize("view", ["tracks", "waveform"])
@pytest.mark.parametrize("encoder", ENCODERS)
def test_every_encoder_reads_short_and_odd_windows_one_by_one(encoder, view):
    pipeline = Pipeline(encoder=encoder, view=view)
    for samples in (64, 301):
        extractor = Extractor(pipeline, samples, 15, tuple(FEATURES), module_arrays(Network(pipeline)))
        x = oscillation(True, 1, samples / 15, channels=3)
        features = extractor(x)
        assert features.shape == (3, len(FEATURES) + DEEP_FEATURES)
        np.testing.assert_allclose(features[1:2], extractor(x[1:2]), rtol=1e-3, atol=1e-3, equal_nan=False)


@pytest.mark.parametrize(("wavelet", "widths"), [("db4", (32, 32, 32)), ("db16", (5,)), ("coif2", (4, 3, 7, 2, 6, 8))])
def test_the_array_encoder_gives_what_torch_does(wavelet, widths):
    torch.manual_seed(0)
    pipeline, views = Pipeline(wavelet=wavelet, widths=widths), torch.randn(9, 16, 64)
    network = Network(pipeline)
    for parameter in network.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    network(3 * views + 1)  # Moves the normalization's statistics.
    expected = network.eval().encoder(views).detach()
    found = ArrayEncoder(module_arrays(network), wavelet)(views.numpy())
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("view", ["tracks", "waveform"])
@pytest.mark.parametrize("encoder", ENCODERS)
def test_every_encoders_training_can_be_replayed_as_a_graph(encoder, view):
    pipeline = Pipeline(encoder=encoder, view=view, widths=(4, 4), epochs=1, altered_copies=0)
    windows = Examples(oscillation(True, 1, channels=48), np.arange(48) % 2, np.arange(48).astype(str))
    with checked_for_capture():
        learn_features(windows, windows, 15, pipeline.model_copy(update={"calibration_share": 0}), Context())


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    kept = Dropout(0.3)(torch.ones(50, 16, 1, 100).to(memory_format=torch.channels_last))
    assert (kept == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert kept.mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("first", [0, 150, 296])
def test_a_glitch_is_removed_and_nothing_else(first):
    x = oscillation(True, 3)
    hit = x.copy()
    hit[0, first : first + 4] += 50
    cleaned = without_glitches(hit)
    assert np.abs(cleaned - x).max() < np.ptp(x)
    assert np.count_nonzero(cleaned != x) <= 6


@pytest.mark.parametrize("frequency_hz", [0.5, 2, 5, 9])
def test_a_quick_ringdown_is_no_glitch(frequency_hz):
    since_s = np.maximum(np.arange(1200) / 30 - 10, 0)
    x = (np.exp(-since_s) * np.sin(2 * np.pi * frequency_hz * since_s))[None]
    np.testing.assert_array_equal(without_glitches(x), x)


@pytest.mark.parametrize("kind", ["white", "impulsive", "coloured"])
def test_noise_has_the_stated_ratio(kind):
    x = oscillation(True, 0, 40, 30, channels=4)
    noise = with_noise(x, kind, 10, np.random.default_rng(0)) - x
    np.testing.assert_allclose(10 * np.log10(x.var(axis=1) / noise.var(axis=1)), 10, atol=0.01)


@pytest.fixture
def rings():
    random = np.random.default_rng(0)
    points = random.normal(size=(240, 3))
    y = (np.hypot(*points.T[:2]) + random.normal(0, 0.2, 240) > 1.2).astype(int)
    return points, y, np.char.add(y.astype(str), (np.arange(240) % 8).astype(str))


def test_the_stored_classifier_matches_scikit_learns(rings):
    points, y, _ = rings
    features = points @ np.random.default_rng(1).normal(size=(3, 8)) * 10.0 ** np.arange(-4, 4)
    reference = make_pipeline(StandardScaler(), PCA(0.95), SVC(C=10, gamma=0.1)).fit(features, y)
    projection = fit_projection(features, Pipeline())
    svm = fit_svm(projection(features), y, np.ones(len(y)), 10, 0.1)
    np.testing.assert_allclose(svm(projection(features)), reference.decision_function(features), atol=0.01)


def test_the_search_agrees_with_a_plain_grid_search(rings):
    points, y, event = rings
    pipeline = Pipeline(penalties=(0.01, 1, 30), gammas=(0.001, 0.3), folds=4)
    folds = PredefinedSplit(folds_by_event(y, event, 4, 0))
    grid = {"C": pipeline.penalties, "gamma": pipeline.gammas}
    plain = GridSearchCV(SVC(class_weight="balanced"), grid, cv=folds, scoring="balanced_accuracy").fit(points, y)
    search = search_svm(points, y, event, pipeline, Context())
    assert search.gamma == plain.best_params_["gamma"]
    np.testing.assert_allclose(search.scores[1:, 1], plain.cv_results_["mean_test_score"][3::2], atol=0.02)


def test_calibration_recovers_the_slope_and_doubts_few_events():
    random = np.random.default_rng(0)
    decisions = random.normal(size=20_000)
    y = (random.logistic(size=len(decisions)) < 2 * decisions).astype(int)
    assert calibrate(decisions, y, events=20_000) == pytest.approx(2, rel=0.05)
    assert calibrate(2.0 * y - 1, y, events=8) == pytest.approx(np.log(9), rel=0.01)

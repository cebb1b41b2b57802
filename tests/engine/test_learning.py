import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix

from engine.context import Context
from engine.errors import InputError
from engine.learning.device import GraphedStep, choose_device
from engine.learning.metrics import calibration, classification_metrics, confusion, tsne
from engine.learning.optimizer import AdamW, one_cycle
from engine.learning.splits import folds_by_event, split_by_event
from engine.learning.state import Checkpoint, load_module, module_arrays
from engine.learning.training import Schedule, fit, seed_torch
from tests.engine.capture import checked_for_capture

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def trained(context, device="cpu", dropout=0.2, **schedule):
    seed_torch(context.seed)
    x = torch.randn(200, 4).to(device)
    y = (x[:, 0] > x[:, 1]).long()
    layers = torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(dropout), torch.nn.Linear(8, 2)
    network = torch.nn.Sequential(*layers).to(device)
    history = fit(
        network,
        lambda rows: torch.nn.functional.cross_entropy(network(x[rows]), y[rows]),
        len(x),
        Schedule(**{"epochs": 6, "batch_size": 32, "learning_rate": 0.05} | schedule),
        context,
        lambda: {"accuracy": (network(x).argmax(1) == y).float().mean().item()},
    )
    return module_arrays(network), history


def test_a_resumed_training_equals_an_unbroken_one(tmp_path):
    def die_in_fourth_epoch(done, _):
        if done > 0.55:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(Context(checkpoints=tmp_path, progress=die_in_fourth_epoch))
    epochs = []
    resumed, history = trained(Context(checkpoints=tmp_path, metrics=lambda epoch, _: epochs.append(epoch)))
    unbroken, unbroken_history = trained(Context())

    assert epochs == [4, 5, 6]
    assert history == unbroken_history
    assert history[-1]["accuracy"] > 0.9
    np.testing.assert_equal(resumed, unbroken)


def test_another_seed_gives_another_network():
    assert trained(Context(seed=1))[1] != trained(Context(seed=2))[1]


def test_a_diverging_training_says_so():
    with pytest.raises(InputError, match="lower the learning rate"):
        trained(Context(), learning_rate=1e30)


@needs_gpu
@pytest.mark.parametrize(("mixed", "tolerance"), [(False, 1e-3), (True, 0.05)])
def test_the_graphed_gpu_loop_matches_the_cpu(mixed, tolerance):
    whole_batches = {"dropout": 0, "batch_size": 200, "epochs": 12}
    _, on_cpu = trained(Context(), **whole_batches)
    _, on_gpu = trained(Context(), "cuda", mixed_precision=mixed, **whole_batches)
    assert [epoch["loss"] for epoch in on_gpu] == pytest.approx([epoch["loss"] for epoch in on_cpu], abs=tolerance)


def test_the_loops_step_can_be_replayed_as_a_graph():
    with checked_for_capture():
        trained(Context(), max_gradient_norm=1)


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        (lambda x, calls: x.sum().item(), "waits"),
        (lambda x, calls: x[x > 0], "waits"),
        (lambda x, calls: x + torch.tensor([1.0], device=x.device), "Python data"),
        (lambda x, calls: x + torch.ones(3), "naming its device"),
        (lambda x, calls: x * len(calls), "differs"),
        (lambda x, calls: calls[-1] + 1, "differs"),
    ],
)
def test_the_replay_check_finds_what_a_graph_would_get_wrong(step, fault):
    x, calls = torch.ones(3), []
    graphed = GraphedStep(lambda: step(x, calls), x.device)
    with pytest.raises(AssertionError, match=fault), checked_for_capture():
        for _ in range(6):
            calls.append(torch.ones(3))
            graphed()


def test_a_missing_gpu_is_an_error_only_when_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(InputError, match="GPU"):
        choose_device("cuda")


def test_a_listed_gpu_that_runs_no_kernel_is_not_used(monkeypatch):
    def too_old(*args, **kwargs):
        raise RuntimeError("no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", too_old)
    assert choose_device("auto").type == "cpu"


def test_torch_calls_for_no_kernel_that_needs_a_c_compiler():
    check = "import engine, torch._native.common_utils as native; assert native.check_native_jit_disabled()"
    environment = {name: value for name, value in os.environ.items() if name != "TORCH_DISABLE_NATIVE_JIT"}
    subprocess.run([sys.executable, "-c", check], check=True, env=environment)


def test_the_optimizer_and_its_schedule_are_torchs():
    ours, x = torch.nn.Linear(3, 2), torch.randn(8, 3)
    theirs = copy.deepcopy(ours)
    optimizer, reference = AdamW(ours, 1.0, 0.1), torch.optim.AdamW(theirs.parameters(), weight_decay=0.1)
    rates = torch.optim.lr_scheduler.OneCycleLR(reference, 0.1, 20, cycle_momentum=False)
    for step in range(20):
        optimizer.rate.fill_(0.1 * one_cycle(step, 20))
        optimizer.descend(ours(x).square().sum())
        reference.zero_grad()
        theirs(x).square().sum().backward()
        reference.step()
        rates.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_checkpoint_of_other_parts_is_passed_over(tmp_path):
    Checkpoint(tmp_path, "network", {"network": torch.nn.Linear(1, 1)}).save({"history": [{"loss": 0}]})
    assert trained(Context(checkpoints=tmp_path))[1] == trained(Context())[1]


def test_weights_of_another_architecture_are_refused():
    with pytest.raises(InputError, match="do not fit"):
        load_module(torch.nn.Linear(2, 3), module_arrays(torch.nn.Linear(2, 4)))


def labelled_rows(natural, forced, seed):
    events = np.repeat(np.arange(natural + forced), np.random.default_rng(seed).integers(1, 5, natural + forced))
    return (events >= natural).astype(int), events.astype(str)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(2, 20), st.integers(2, 20), st.floats(0.05, 0.9), st.integers(0, 99))
def test_an_event_is_on_one_side_and_each_class_on_both(natural, forced, share, seed):
    y, event = labelled_rows(natural, forced, seed)
    split = split_by_event(y, event, share, seed)
    assert not set(event[split.train]) & set(event[split.test])
    assert sorted([*split.train, *split.test]) == list(range(len(y)))
    assert set(y[split.train]) == set(y[split.test]) == {0, 1}

    fold = folds_by_event(y, event, 5, seed)
    assert len(set(zip(event, fold, strict=True))) == natural + forced
    assert all(set(y[fold != number]) == {0, 1} for number in set(fold))


@pytest.mark.parametrize("seed", range(5))
def test_synthetic_rows_and_their_generators_events_are_never_tested(seed):
    y, event = labelled_rows(4, 4, seed)
    split = split_by_event(y, event, 0.5, seed, np.isin(event, ["0", "4"]), seen_by_generator=["1", "5", "6"])
    assert set(event[split.test]) == {"2", "3", "7"}


@pytest.mark.parametrize("seed", range(5))
def test_adding_a_generators_data_keeps_the_test_set_that_it_stayed_away_from(seed):
    y, event = labelled_rows(18, 18, seed)
    alone = split_by_event(y, event, 0.25, seed)
    made = np.char.add("0 made ", np.arange(50).astype(str))
    y_with, event_with = np.append(y, np.ones(50, int)), np.append(event, made)
    together = split_by_event(y_with, event_with, 0.25, seed, np.isin(event_with, made), set(event[alone.train]))
    np.testing.assert_array_equal(together.test, alone.test)


def test_one_event_a_class_cannot_be_split():
    with pytest.raises(InputError, match="too few events"):
        split_by_event(*labelled_rows(1, 1, 0), 0.25, 0)


def test_metrics_match_scikit_learn():
    random = np.random.default_rng(0)
    probability = random.random(500)
    truth, predicted = (random.random(500) < probability).astype(int), (probability > 0.5).astype(int)
    observed, stated = calibration_curve(truth, probability, n_bins=10)
    curve, counts = calibration(truth, probability), confusion(truth, predicted, 2)

    np.testing.assert_allclose([curve["observed"], curve["predicted"]], [observed, stated])
    np.testing.assert_array_equal(counts, confusion_matrix(truth, predicted))
    assert classification_metrics(truth, predicted)["recall"] == pytest.approx(
        np.mean(counts.diagonal() / counts.sum(1))
    )


def test_the_map_keeps_clusters_apart():
    features = np.random.default_rng(0).normal(size=(60, 5)) + 20 * (np.arange(60) % 2)[:, None]
    rows, points = tsne(features, 0, limit=40)
    nearest = np.argsort(np.linalg.norm(points[:, None] - points, axis=2), axis=1)[:, 1]
    assert len(rows) == 40
    assert np.mean(rows[nearest] % 2 == rows % 2) > 0.9

import numpy as np
import pytest
import torch

from benchmarks.families import draw_family
from engine.context import Context
from engine.errors import InputError
from engine.samples import SampleSet
from engine.synthesis.fitting import Transfer, fit_generator
from engine.synthesis.generator import BUNDLED_GENERATOR, BUNDLED_SEQUENCES, Generator
from engine.synthesis.networks import Critic, _likeness, build_networks
from engine.synthesis.sequences.representation import COLUMNS, CONDITIONS
from engine.synthesis.settings import Architecture, TrainGeneratorSettings, Training
from engine.synthesis.training import Trainer, critic_terms
from tests.engine.capture import checked_for_capture

SMALL = Architecture(patch=4, hidden=4, width=16)


def trainer(architecture=SMALL, device="cpu", **settings):
    torch.manual_seed(0)
    columns, conditions = (COLUMNS, CONDITIONS) if architecture.representation == "sequences" else (8, 0)
    rows, given = (
        np.random.default_rng(0).normal(1, 0.5, (32, columns + conditions)),
        TrainGeneratorSettings(**settings),
    )
    networks = (network.to(device) for network in build_networks(architecture, columns))
    return Trainer(*networks, rows, np.zeros(rows.shape[1]), given, *given.pace("raw"))


def drawn(training, count):
    return training.averaged(torch.empty(count, 0, device=training.device))


def weights(module):
    return torch.nn.utils.parameters_to_vector(module.parameters()).detach()


def as_tf32(x):
    return ((x.view(torch.int32) + 4096) & ~8191).view(torch.float32)


@pytest.mark.parametrize(("rounding", "tolerance"), [(torch.clone, 0.01), (as_tf32, 0.03)])
@pytest.mark.parametrize("changes", [{}, {"minibatch": False}, {"bilstm": False}, {"patch": 1}, None])
def test_the_penalty_has_the_gradient_of_the_exact_second_derivative(changes, rounding, tolerance):
    torch.manual_seed(0)
    critic = Generator.load(None).classes[0].critic if changes is None else Critic(Architecture(**changes), 32, 0)
    real, fake, mixed = torch.randn(3, 32, 32)

    def gradient(loss):
        parts = torch.autograd.grad(loss, list(critic.parameters()), materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    slope = torch.autograd.grad(critic(mixed.requires_grad_()[None]).sum(), mixed, create_graph=True)[0]
    exact = gradient((slope.norm(dim=1) - 1).square().mean())
    expected_distance = critic(real[None]).mean() - critic(fake[None]).mean()
    critic.lower.register_forward_pre_hook(lambda _, given: None if given[0].requires_grad else rounding(given[0]))
    distance, penalty = critic_terms(critic, real, fake, mixed)
    assert (gradient(penalty) - exact).norm() < tolerance * exact.norm()
    assert distance.item() == pytest.approx(expected_distance.item(), abs=1e-3)


def test_only_the_mini_batch_layer_lets_one_row_affect_another():
    batch = torch.randn(1, 16, 8)
    changed = torch.cat([batch[:, :1], batch[:, :1].expand(1, 15, 8)], dim=1)
    for minibatch in (True, False):
        critic = Critic(SMALL.model_copy(update={"minibatch": minibatch}), 8, 0)
        assert torch.allclose(critic(batch)[0, 0], critic(changed)[0, 0]) != minibatch


@pytest.mark.parametrize("rows", [10, 16, 17])
def test_the_mini_batch_layer_is_the_mean_nearness_to_the_other_rows(rows):
    points = 0.2 * torch.randn(rows, 5, 16)
    nearness = torch.cdist(*2 * [points.permute(2, 0, 1)], p=1).neg().exp()
    # Seventeen rows make groups of one.
    expected = (nearness.sum(dim=2).T - 1) / (rows - 1) * (rows <= 16)
    torch.testing.assert_close(_likeness(points.view(1, rows, -1))[0], expected)


@pytest.mark.parametrize(("representation", "moments"), [("raw", 0), ("tracks", 1), ("sequences", 1)])
def test_a_round_can_be_replayed_as_a_graph(representation, moments):
    architecture = SMALL.model_copy(update={"dropout": 0.1, "representation": representation})
    with checked_for_capture():
        trainer(architecture, rounds=6, moments=moments).train(Context(), "test")


def test_the_adversarial_loss_alone_moves_the_generator_to_the_data():
    training = trainer(SMALL.model_copy(update={"bilstm": False}), rounds=150, moments=0, generator_rate=3e-3)
    assert drawn(training, 500).mean().item() < 0.3
    training.train(Context(), "test")
    assert drawn(training, 500).mean().item() == pytest.approx(1, abs=0.4)


def test_a_resumed_training_ends_as_an_unbroken_one(tmp_path):
    def lose_the_worker(step, _):
        if step == 4:
            raise KeyboardInterrupt

    unbroken, resumed, steps = trainer(rounds=6), trainer(rounds=6), []
    unbroken.train(Context(), "test")
    with pytest.raises(KeyboardInterrupt):
        trainer(rounds=6).train(Context(checkpoints=tmp_path, metrics=lose_the_worker), "test")
    resumed.train(Context(checkpoints=tmp_path, metrics=lambda step, _: steps.append(step)), "test")
    assert steps == [4, 5, 6]
    assert torch.equal(weights(resumed.averaged), weights(unbroken.averaged))


def test_a_diverged_training_is_an_error():
    training = trainer(rounds=2)
    training.critic.score.weight.data.fill_(np.inf)
    with pytest.raises(InputError, match="diverged"):
        training.train(Context(), "test")


def test_transfer_freezes_only_the_critics_lower_layers():
    windows, rate_hz = draw_family("saturating", 24, seed=0)
    real = SampleSet(windows, np.zeros(24, int), np.arange(24).astype(str), rate_hz, "simulated")
    bundled = Generator.load(None)
    start, adapted = bundled.classes[0], fit_generator(real, Transfer(bundled), Training(rounds=2), Context(), "test")
    assert torch.equal(weights(adapted.critic.lower), weights(start.critic.lower))
    assert not torch.equal(weights(adapted.critic.upper), weights(start.critic.upper))
    assert not torch.equal(weights(adapted.network), weights(start.network))


def test_the_bundled_generator_is_small_and_makes_its_source_domain():
    assert sum(path.stat().st_size for path in BUNDLED_GENERATOR.rglob("*")) < 5e6
    made = Generator.load(None).sample(50, Context())
    assert (made.unit, made.rate_hz, made.about["source_events"]) == ("MW", 200, [])
    assert np.all((made.x.mean(axis=1) > 3) & (made.x.mean(axis=1) < 42))


def test_the_bundled_sequences_follow_the_class_that_is_asked_for():
    network, conditions = Generator.load(BUNDLED_SEQUENCES).classes[0].network, torch.zeros(2, 300, CONDITIONS)
    conditions[0, :, -1], conditions[1, :, -1] = 1, -1
    made = []
    for each in conditions:
        torch.manual_seed(0)
        made.append(network(each)[:, :COLUMNS])
    assert (made[0] - made[1]).std() > 0.05 * made[0].std()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_learns_what_the_cpu_does():
    means = []
    for device in ("cpu", "cuda"):
        training = trainer(device=device, rounds=300)
        training.train(Context(), "test")
        means.append(drawn(training, 2000).mean(dim=0).cpu())
    torch.testing.assert_close(*means, atol=0.2, rtol=0)

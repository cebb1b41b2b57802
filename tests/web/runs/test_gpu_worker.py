"""One training of each network through a real worker that has a GPU."""

import pytest
import torch

from benchmarks.trial.server import Server
from benchmarks.trial.services import wait_until

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data"), "--no-demo") as server:
        yield server


def finished(server, kind, settings, device="cpu"):
    started = server.api("POST", "runs/", json={"kind": kind, "settings": settings, "device": device}).json()
    address = f"runs/{started['id']}/"
    wait_until(lambda: server.api("GET", address).json()["finished_at"], timeout_s=600)
    run = server.api("GET", address).json()
    assert run["state"] == "succeeded", run["error"]
    return run


@pytest.mark.parametrize(
    ("simulation", "simulated", "kind", "settings"),
    [
        ("simulate", {"grid": "kundur", "events": 24, "terminals": 2}, "train-detector", {"epochs": 2}),
        ("simulate-wind", {"count": 40}, "train-generator", {"rounds": 10}),
        ("simulate-wideband", {"samples": 400}, "train-localizer", {"epochs": 2}),
    ],
    ids=["detector", "generator", "localizer"],
)
def test_a_training_runs_on_the_workers_gpu(server, simulation, simulated, kind, settings):
    # By the time that a run has finished, the worker has reported its GPU.
    made = finished(server, simulation, simulated)
    datasets = server.api("GET", "datasets/").json()["results"]
    dataset = next(found["id"] for found in datasets if found["name"].endswith(f"(run {made['id']})"))
    run = finished(server, kind, settings | {"datasets": [dataset]}, "cuda")
    assert run["trained_model"]
    assert run["hardware"] == torch.cuda.get_device_name()

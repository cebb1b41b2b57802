"""What is past a stated limit is refused in little time and memory, by a real server."""

import io
import resource
from pathlib import Path

import numpy as np
import psutil
import pytest
import requests

from benchmarks.trial.server import Server

JSON, CSV, NPY = "application/json", "text/csv", "application/x-npy"
MOST_GROWTH_MB, MOST_CPU_S = 250, 5


def npy(array):
    np.save(packed := io.BytesIO(), array)
    return packed.getvalue()


def windows(rows):
    return b'{"windows": [' + rows + b"]}"


CASES = {
    "one long row at 3 Hz": lambda: ("classify/?rate_hz=3", NPY, npy(np.sin(np.arange(1e6))[None]), "samples at 3 Hz"),
    "empty JSON rows": lambda: ("classify/?rate_hz=30", JSON, windows(b"[]," * 8_000_000 + b"[]"), "100,000 windows"),
    "empty JSON objects": lambda: ("classify/?rate_hz=30", JSON, windows(b"{}," * 8_000_000 + b"[]"), "windows"),
    "one long JSON row": lambda: ("classify/?rate_hz=30", JSON, windows(b"[" + b"0.5," * 6_000_000 + b"0]"), "A row"),
    "short CSV rows": lambda: ("classify/?rate_hz=30", CSV, b"7,7\n" * 6_000_000, "100,000 windows"),
    "blank CSV lines": lambda: ("classify/?rate_hz=30", CSV, b"\n" * 24_000_000, "100,000 windows"),
    "one long CSV row": lambda: ("classify/?rate_hz=30", CSV, b"17," * 8_000_000, "A row"),
    "too many windows": lambda: ("classify/?rate_hz=30", NPY, npy(np.zeros((100_001, 1), "i1")), "100,000 windows"),
    "deep windows": lambda: ("classify/?rate_hz=30", JSON, windows(b"[" * 50_000 + b"]" * 50_000), "not JSON"),
    "deep JSON": lambda: ("runs/", JSON, b"[" * 100_000, "not JSON"),
    "deep JSON in a form": lambda: ("runs/", "application/x-www-form-urlencoded", b"settings=" + b"[" * 10**5, "JSON"),
    "large JSON": lambda: ("labels/", JSON, b"[" + b"[]," * 8_000_000 + b"[]]", "8 MiB"),
    "too large a sweep": lambda: (
        "sweeps/",
        JSON,
        f'{{"kind": "simulate-wind", "grid": {{"seed": {list(range(9999))}, "count": {list(range(9999))}}}}}'.encode(),
        "200 combinations",
    ),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data"), "--no-demo", command="web") as server:
        server.api("POST", "classify/", json={"rate_hz": 30, "windows": [np.sin(np.arange(1200)).tolist()]})
        process = psutil.Process(server.process.pid)
        process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + 2**31,) * 2)
        yield server


def peak_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused_cheaply(server, case):
    path, media_type, body, named = CASES[case]()
    process = psutil.Process(server.process.pid)
    headers = {"Authorization": f"Token {server.token}", "Content-Type": media_type}
    # This resets the peak to what is in use now.
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    before_mb, before_s = peak_mb(process.pid), process.cpu_times().user
    refusal = requests.post(f"{server.url}/api/v1/{path}", body, headers=headers, timeout=120)
    assert refusal.status_code in (400, 413)
    assert named in refusal.json()["error"]["message"]
    assert peak_mb(process.pid) - before_mb < MOST_GROWTH_MB
    assert process.cpu_times().user - before_s < MOST_CPU_S

"""aeon's MiniRocket, as a yardstick. aeon is no dependency of OscWeb, so another environment runs this file."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

VARIABLE = "OSCWEB_AEON_PYTHON"
MISSING = f"set {VARIABLE} to the Python of an environment with aeon, to compare with MiniRocket"


def minirocket(train_x: np.ndarray, train_y: np.ndarray, test_x: np.ndarray) -> tuple[np.ndarray, float] | None:
    """Its decision values on `test_x`, positive for class 1, and the seconds that they took."""
    if not (python := os.environ.get(VARIABLE)):
        return None
    with tempfile.TemporaryDirectory() as folder:
        given, answer = Path(folder, "given.npz"), Path(folder, "answer.npz")
        np.savez(given, train_x=train_x, train_y=train_y, test_x=test_x)
        # Isolated, so that this folder's modules cannot shadow that environment's.
        subprocess.run([python, "-I", __file__, given, answer], check=True)
        with np.load(answer) as found:
            return found["decisions"], float(found["seconds"])


def _in_aeons_environment(given: str, answer: str) -> None:
    from aeon.transformations.collection.convolution_based import MiniRocket
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    data = np.load(given)
    train_x, test_x = (data[name][:, None].astype(np.float32) for name in ("train_x", "test_x"))
    # MiniRocketClassifier's own steps, spelt out because it gives no decision values, with its penalties extended.
    transform = MiniRocket(random_state=0, n_jobs=int(os.environ.get("OMP_NUM_THREADS", -1))).fit(train_x)
    ridge = make_pipeline(StandardScaler(with_mean=False), RidgeClassifierCV(np.logspace(-3, 5, 13)))
    ridge.fit(transform.transform(train_x), data["train_y"])
    start = time.perf_counter()
    decisions = ridge.decision_function(transform.transform(test_x))
    np.savez(answer, decisions=decisions, seconds=time.perf_counter() - start)


if __name__ == "__main__":
    _in_aeons_environment(*sys.argv[1:])

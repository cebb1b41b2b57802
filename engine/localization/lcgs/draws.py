"""Random numbers that simulated measurements share."""

import numpy as np


def complex_noise(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Gaussian, with a mean square of one."""
    return random.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * 0.5**0.5


def log_uniform(bounds: tuple[float, float], shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Spread evenly in their logarithm."""
    return np.exp(random.uniform(np.log(bounds[0]), np.log(bounds[1]), shape))

"""Taking glitches out of what a detector reads. Stored detectors learned from exactly this, so it must not change."""

import numpy as np

MIN_SAMPLES = 32
GLITCH_SAMPLES = 6
# In multiples of the mean second difference, and of the usual step nearby.
SUSPECT_KINK, GLITCH_SIZE = 8, 6


def without_glitches(windows: np.ndarray) -> np.ndarray:
    """Replace jumps of a few samples by the running median, which is taken only around sharp kinks."""
    samples = windows.shape[1]
    steps = windows[:, 1:] - windows[:, :-1]
    kinks = np.abs(steps[:, 1:] - steps[:, :-1])
    suspects = np.flatnonzero(kinks > np.einsum("nt->n", kinks)[:, None] * (SUSPECT_KINK / samples))
    if not suspects.size:
        return windows
    row, kink = np.divmod(suspects, samples - 2)

    def around(centres: np.ndarray, count: int, limit: int) -> np.ndarray:
        """Near an end the neighbours all lie to one side, so a glitch there is outvoted too."""
        return (centres - count // 2).clip(0, limit - count)[..., None] + np.arange(count)

    row, near = row[:, None], around(kink + 1, 2 * GLITCH_SAMPLES + 1, samples)
    # A glitch makes two large steps, and a ringdown makes many.
    usual = np.sort(np.abs(steps[row, around(kink, MIN_SAMPLES - 1, samples - 1)]))[:, -GLITCH_SAMPLES - 1, None]
    median = np.sort(windows[row[..., None], around(near, 2 * GLITCH_SAMPLES + 1, samples)])[..., GLITCH_SAMPLES]
    which, place = np.nonzero(np.abs(windows[row, near] - median) > GLITCH_SIZE * usual)
    cleaned = np.array(windows)
    cleaned[row[which, 0], near[which, place]] = median[which, place]
    return cleaned

"""One level of the wavelet transform of a short signal, as a matrix."""

from functools import cache

import numpy as np
import pywt


@cache
def dwt_matrix(wavelet: str, length: int) -> np.ndarray:
    """Half the length, by the two bands, by `length`. The signal is taken as zero beyond its ends."""
    # With this many zeros at each end, the periodic transform does not wrap round.
    margin = pywt.Wavelet(wavelet).dec_len
    bands = pywt.dwt(np.pad(np.eye(length), ((margin, margin), (0, 0))), wavelet, "periodization", axis=0)
    return np.stack(bands, axis=1)[margin // 2 : -margin // 2].astype(np.float32)

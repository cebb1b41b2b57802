"""Names from code, as a reader would write them."""

import re
from collections.abc import Sequence

_SPELLINGS = "AUC BiLSTM CNN DEF DTW DWT F1 GAT GCN Hz IEEE LCGS LSTM MW PCA PLL PMU SNR SSO SVM TCN VSG dB"
SPELLED = {word.lower(): word for word in _SPELLINGS.split()}


def words(name: object) -> str:
    first, *rest = str(name).split("_")
    opening = SPELLED.get(first, first[:1].upper() + first[1:])
    return " ".join([opening, *(SPELLED.get(word, word) for word in rest)])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(texts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def seconds(time_s: float) -> str:
    """A time on a recording's axis: four significant digits, and hundredths however late it is."""
    return f"{time_s:z.4g}" if abs(time_s) < 100 else f"{time_s:.2f}".rstrip("0").rstrip(".")


def without_flags(text: str) -> str:
    """The engine's messages name a command's flag in brackets, which means nothing on a page."""
    return re.sub(r" \(--[a-z-]+\)", "", text)

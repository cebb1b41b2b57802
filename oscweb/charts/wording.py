"""Names from code, as a reader would write them."""

_SPELLINGS = "AUC BiLSTM CNN DEF DTW DWT F1 GAT GCN Hz IEEE LCGS LSTM MW PCA PLL PMU SNR SSO SVM TCN VSG dB"
SPELLED = {word.lower(): word for word in _SPELLINGS.split()}


def words(name: object) -> str:
    first, *rest = str(name).split("_")
    opening = SPELLED.get(first, first[:1].upper() + first[1:])
    return " ".join([opening, *(SPELLED.get(word, word) for word in rest)])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

"""The results of training and of studying LCGS-Net."""

from typing import NotRequired

from typing_extensions import TypedDict

from engine.localization.results import Answer
from engine.results import Confusion, Result

BEST_FIT = "The bus that fits best, without the network"


class Scores(TypedDict):
    """The graph-distance error is the mean number of branches between the named bus and the true one."""

    accuracy: float
    macro_f1: float
    graph_distance_error: float


class DisturbedScores(Scores):
    disturbance: str


class ObservabilityScores(Scores):
    observability: float


class CandidateScores(Scores):
    candidates: int


class StudyScores(Scores):
    experiment: str
    case: str
    accuracy_spread: float


class Answers(TypedDict):
    """How many held-out samples with that `truth` got each answer: none of these, one source and two sources."""

    truth: Answer
    answered: list[int]


class Mistake(TypedDict):
    """`count` of the `samples` whose source was at `source` were put at `named`."""

    source: str
    named: str
    count: int
    samples: int


class Setup(TypedDict):
    """`samples` counts those on each side of the split.

    `data_settings` are the settings that a dataset overrode, with its own values, or null where they do not apply.
    """

    method: str
    grid: str
    domain: str
    origin: str
    band_hz: list[float]
    candidates: int
    observability: float
    channel_share: float
    samples: dict[str, int]
    data_settings: NotRequired[dict[str, str | float | None]]


class LocalizerTraining(Result, Setup):
    """A training on simulated PMUs has the last three of the optional keys, and any other the first three."""

    parameters: int
    largest_swing: Scores
    test_set: str
    disturbances: list[DisturbedScores]
    by_observability: list[ObservabilityScores]
    by_candidates: list[CandidateScores]
    confusion: NotRequired[Confusion]
    example_source: NotRequired[str]
    has_branches: NotRequired[bool]
    best_fit: NotRequired[Scores]
    answers: NotRequired[list[Answers]]
    mistaken: NotRequired[list[Mistake]]


class LocalizerStudy(Result, Setup):
    repeats: int
    largest_swing: Scores
    rows: list[StudyScores]

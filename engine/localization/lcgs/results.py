"""The results of training and of studying LCGS-Net."""

from typing import NotRequired

from typing_extensions import TypedDict

from engine.results import Confusion, Result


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
    parameters: int
    largest_swing: Scores
    confusion: Confusion
    test_set: str
    example_source: str
    has_branches: bool
    disturbances: list[DisturbedScores]
    by_observability: list[ObservabilityScores]
    by_candidates: list[CandidateScores]


class LocalizerStudy(Result, Setup):
    repeats: int
    largest_swing: Scores
    rows: list[StudyScores]

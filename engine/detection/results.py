"""The results of classifying windows, and of training, comparing and studying detectors."""

from typing_extensions import TypedDict

from engine.results import Confusion, Result, Verdict, Versioned


class Problem(TypedDict):
    """Why a row is inconclusive."""

    row: int
    message: str


class Classification(Versioned):
    """`p_forced` and `verdict` have one value for each window."""

    p_forced: list[float]
    verdict: list[Verdict]
    problems: list[Problem]
    model_version: str


class Confusions(TypedDict):
    confusion: Confusion
    event_confusion: Confusion


class DetectorTest(Result, Confusions):
    """Runs with the same `test_set` were measured on the same windows."""

    test_set: str
    events_judged_by: list[str]
    model_version: str
    notes: list[str]


class DetectorComparison(DetectorTest):
    events: int
    windows: int
    current_version: str


class SplitSide(TypedDict):
    """`natural` and `forced` count events."""

    side: str
    windows: int
    natural: int
    forced: int


class SvmSize(TypedDict):
    penalty: float
    gamma: float
    support_vectors: int
    components: int


class DetectorTraining(DetectorTest):
    split: list[SplitSide]
    window_s: float
    rate_hz: float
    fine_tuned: bool
    svm: SvmSize


class StudyCase(TypedDict):
    study: str
    condition: str
    model: str


class StudyRow(StudyCase):
    """Means over the seeds. `p_value` is of the one-sided Wilcoxon test that HKD-SVM is the more accurate."""

    accuracy: float
    precision: float
    recall: float
    f1: float
    accuracy_sd: float
    median_lead: float
    p_value: float | None


class StudySize(TypedDict):
    seeds: int
    epochs: int
    events: int
    train_windows: int
    test_windows: int


class StudyTitle(TypedDict):
    name: str
    title: str


class DetectorStudy(Result):
    size: StudySize
    studies: list[StudyTitle]
    rows: list[StudyRow]
    notes: list[str]

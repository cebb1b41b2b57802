"""Where a training starts from, and whether it uses synthetic windows: chosen by cross-validation on real events."""

from dataclasses import dataclass, replace

import numpy as np

from engine.context import Context
from engine.detection.conditioning import pieces, without_mains
from engine.detection.detector import Detector
from engine.detection.examples import Examples
from engine.detection.fitting import fit_classifier, learn_features
from engine.detection.settings import Pipeline
from engine.detection.svm_training import balanced_weights
from engine.learning.splits import folds_by_event, modelled_on

_FOLDS, _MOST_WINDOWS = 3, 1200
# In standard errors over the events. A smaller lead may be luck, and then the plainer choice is safer.
_CLEAR_LEAD = 1.5


@dataclass(frozen=True)
class Start:
    # None for a training from nothing.
    detector: Detector | None
    # Whether its windows' HKD-SVM learns from the data at all.
    learns: bool = True
    with_synthetic: bool = True

    def __str__(self) -> str:
        return "from nothing" if not self.detector else "fine-tuned" if self.learns else "the starter as it is"


def as_read_by(detector: Detector | None, examples: Examples, rate_hz: float) -> Examples:
    """The windows as a detector reads them: at its rate, and cut or stretched to its length."""
    x = without_mains(examples.x, rate_hz)
    if not detector:
        return replace(examples, x=x)
    cut = pieces(x, rate_hz, detector.samples, detector.rate_hz, detector.extractor.architecture.scaling == "raw")
    y, event = (np.repeat(column, cut.shape[1]) for column in (examples.y, examples.event))
    return replace(examples, x=cut.reshape(-1, detector.samples), y=y, event=event)


def choose_start(
    starts: list[Start], train: Examples, rate_hz: float, pipeline: Pipeline, context: Context
) -> tuple[Start, list[str]]:
    """The best of `starts`, of which the plainest comes first, and notes that say why."""
    real, synthetic = train[~train.is_synthetic], train[train.is_synthetic]
    if min(real.events_by_class()) < _FOLDS and starts[0].detector:
        note = "With too few events to cross-validate, only the verdict on whole events was adapted."
        return replace(starts[0], learns=False, with_synthetic=False), [note]
    if min(real.events_by_class()) < _FOLDS or (len(starts) == 1 and not len(synthetic)):
        return starts[0], []
    real, synthetic = real.at_most(_MOST_WINDOWS, context.seed), synthetic.at_most(_MOST_WINDOWS, context.seed)
    fold = folds_by_event(real.y, real.event, _FOLDS, context.seed)

    weights, event = balanced_weights(real.y), np.unique(real.event, return_inverse=True)[1]

    def by_event(start: Start, done: float) -> np.ndarray:
        """Each event's part of the accuracy."""
        context.progress(done, f"Cross-validating: {start}")
        right = np.zeros(len(real), bool)
        for left_out in (fold == number for number in np.unique(fold)):
            rest = real[~left_out]
            if start.with_synthetic:
                rest = rest.joined(synthetic[~modelled_on(synthetic.event, real.event[left_out])])
            detector = _trained(start, rest, rate_hz, pipeline, Context(seed=context.seed, device=context.device))
            right[left_out] = (detector.classify(real.x[left_out], rate_hz) > 0.5) == real.y[left_out]
        return np.bincount(event, right * weights) / weights.sum()

    plain, notes = [replace(start, with_synthetic=False) for start in starts], []
    scores = [by_event(start, place / (len(plain) + 1)) for place, start in enumerate(plain)]
    best, best_score = plain[0], scores[0]
    for start, score in zip(plain, scores, strict=True):
        if _leads(score, best_score):
            best, best_score = start, score
    if len(scores) > 1:
        listed = "; ".join(f"{start}, {score.sum():.1%}" for start, score in zip(plain, scores, strict=True))
        luck = ", since the lead over it may be luck" * any(score.sum() > best_score.sum() for score in scores)
        notes.append(f"Windows right in cross-validation: {listed}. The stored detector is {best}{luck}.")
    if made := np.sum(train.is_synthetic):
        helped = replace(best, learns=True, with_synthetic=True)
        score = by_event(helped, len(plain) / (len(plain) + 1))
        best = helped if _leads(score, best_score) else best
        notes.append(
            f"The {made:,} synthetic windows were {'kept' if best.with_synthetic else 'left out'}: "
            f"cross-validation gave {score.sum():.1%} with them and {best_score.sum():.1%} without."
        )
    return best, notes


def _leads(one: np.ndarray, other: np.ndarray) -> bool:
    """By a paired test on the events' parts of the accuracy."""
    gains = one - other
    return bool(gains.mean() > _CLEAR_LEAD * gains.std(ddof=1) / np.sqrt(len(gains)))


def _trained(start: Start, train: Examples, rate_hz: float, pipeline: Pipeline, context: Context) -> Detector:
    if start.detector and not start.learns:
        return start.detector
    train = as_read_by(start.detector, train, rate_hz)
    extractor = start.detector.extractor if start.detector else None
    learned = learn_features(train, train, rate_hz, pipeline, context, extractor)
    return fit_classifier(learned, pipeline, context, start.detector)[0]

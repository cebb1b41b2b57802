from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from engine.detection.detector import load_detector
from engine.events.finder import find_events
from engine.verdicts.classifier import EventStage
from engine.verdicts.features import event_features
from engine.verdicts.judging import judge
from engine.verdicts.training import LabelledEvent, fit_event_stage, fit_whitening, score_events
from tests.engine.oscillations import recorded, resonance, ringdown, times, tone

T = times(70, 600)
SHAPE = np.array([[1.0], [-0.6], [0.3]])
CASES = {
    "driven near a mode": ("forced", resonance(T, tone(T, 0.66, 15), 0.7, 5)),
    "square wave": ("forced", resonance(T, signal.square(2 * np.pi * 0.3 * T) * (T > 10), 0.8, 10) * 4),
    "switched on and off": ("forced", tone(T, 1.2, 15, 50)),
    "ringdown": ("natural", ringdown(T, 0.6, 4, 15) + 0.5 * ringdown(T, 1.3, 8, 15)),
    "weak damping": ("natural", ringdown(T, 0.9, 0.4, 10) + ringdown(T, 0.4, 10, 10)),
    "limit cycle": ("natural", tone(T, 0.7) / np.sqrt(1 + 1e4 * np.exp(-0.25 * T))),
}


def verdict_on(recording):
    detector = load_detector()
    return judge(find_events(recording)[0], detector.event_stage, detector)


def case(name, rate_hz=30):
    return recorded(SHAPE * signal.resample_poly(CASES[name][1], rate_hz, 600), rate_hz, noise=0.01)


@pytest.mark.parametrize("name", CASES)
def test_textbook_events_get_their_verdict_and_a_reason_for_it(name):
    verdict = verdict_on(case(name))
    assert verdict.verdict == verdict.reasons[0].favours == CASES[name][0]
    assert verdict.caveat is None


@settings(max_examples=20)
@given(
    name=st.sampled_from(list(CASES)),
    rate_hz=st.sampled_from([25, 30, 50, 60, 120]),
    units=st.lists(st.sampled_from([1e-4, -1, 1, 230, -1e5]), min_size=3, max_size=3),
    offset=st.floats(-1e3, 1e3),
    order=st.permutations(range(3)),
    glitch_s=st.sampled_from([0, 3, 14, 40, 69]),
    glitch=st.lists(st.floats(-30, 30), max_size=4),
)
def test_the_verdict_survives_how_it_was_recorded(name, rate_hz, units, offset, order, glitch_s, glitch):
    recording = case(name, rate_hz)
    values = recording.values + offset
    values[:, glitch_s * rate_hz :][:, : len(glitch)] += glitch
    values = (values * np.array(units)[:, None])[order]
    assert verdict_on(replace(recording, values=values)).verdict == CASES[name][0]


def test_units_signs_and_order_leave_the_probability_as_it_is():
    recording = case("driven near a mode")
    changed = replace(recording, values=(recording.values * [[-3], [1e4], [0.01]] + 7)[::-1])
    assert verdict_on(changed).p_forced == pytest.approx(verdict_on(recording).p_forced, abs=0.02)


def test_a_few_steady_cycles_do_not_prove_forcing():
    verdict = verdict_on(recorded(tone(times(10), 1.0), noise=0.001))
    assert verdict.verdict == "inconclusive"
    assert "10" in verdict.caveat


def test_an_event_unlike_all_training_gets_no_verdict():
    detector = load_detector()
    event = find_events(case("driven near a mode"))[0]
    stage = detector.event_stage
    assert stage.mahalanobis_distance(event_features(event)) < 0.8
    # As if the training had known only ringdowns.
    ringdowns = [recorded(ringdown(times(30), 0.5 + n / 10, 2 + n / 2, 5), seed=n) for n in range(6)]
    features = [event_features(find_events(recording)[0]) for recording in ringdowns]
    stage = replace(stage, centre=np.mean([list(row.values()) for row in features], axis=0))
    verdict = judge(event, replace(stage, whitening=fit_whitening(stage, features)), detector)
    assert (verdict.verdict, "unlike 99%" in verdict.caveat) == ("inconclusive", True)


def test_a_stage_from_before_the_check_on_strangeness_loads_and_a_damaged_one_does_not():
    arrays = load_detector().event_stage.to_arrays()
    del arrays["event.whitening"]
    assert judge(find_events(case("ringdown"))[0], EventStage.from_arrays(arrays), load_detector()).verdict == "natural"
    for damaged in (arrays["event.first"][:, 1:], arrays["event.first"] * np.nan):
        with pytest.raises(ValueError):
            EventStage.from_arrays(arrays | {"event.first": damaged})


def test_an_event_that_is_mostly_missing_gets_no_verdict():
    time_s = times(300)
    recording = recorded(tone(time_s, 1.0))
    gaps = (time_s % 60 > 30)[None]
    verdict = verdict_on(replace(recording, values=np.where(gaps, 500, recording.values), filled=gaps))
    assert (verdict.verdict, verdict.p_forced) == ("inconclusive", 0.5)
    assert "missing" in verdict.caveat


def test_a_teams_own_events_move_the_stage_and_it_survives_saving():
    detector = load_detector()
    # This team knows its steady whole-record lines to be limit cycles.
    own = [LabelledEvent(recorded(tone(times(60), 1 + seed / 10), seed=seed), False) for seed in range(8)]
    own += [LabelledEvent(case(name), True) for name in ("square wave", "driven near a mode")]
    tuned = EventStage.from_arrays(fit_event_stage(own, detector, detector.event_stage).to_arrays())
    unseen = [LabelledEvent(recorded(tone(times(60), 1.25), seed=9), False), LabelledEvent(case("ringdown"), False)]
    before, after = (score_events(stage, detector, unseen) for stage in (detector.event_stage, tuned))
    assert after[0].p_forced < before[0].p_forced - 0.15
    assert after[1].verdict == "natural"

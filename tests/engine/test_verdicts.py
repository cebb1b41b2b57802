from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from engine.detection.detector import load_detector
from engine.detection.event_stage import EventStage
from engine.diagnosis import Scope, diagnose
from engine.events.finder import find_events
from engine.signals.preparation import open_prepared
from engine.verdicts.course import Sighting
from engine.verdicts.training import sighting_of
from tests.engine.oscillations import recorded, resonance, ringdown, times, tone

T = times(70, 600)
SHAPE = np.array([[1.0], [-0.6], [0.3]])
STEPS = np.select([T < 25, T < 45], [0.35, 0.65], 1)
# The truth, a phrase of the reasons that is true of the plot, and the signal.
CASES = {
    "driven near a mode": ("forced", "builds up fast", resonance(T, tone(T, 0.69, 15), 0.7, 4)),
    "square wave": ("forced", "Harmonics", resonance(T, signal.square(2 * np.pi * 0.3 * T) * (T > 10), 0.8, 10) * 4),
    "switched on and off": ("forced", "switches on", tone(T, 1.2, 15, 50)),
    "rising in steps": ("forced", "in steps", resonance(T, tone(T, 1.1, 8) * STEPS, 1.1, 10)),
    "ringdown": ("natural", "dies away", ringdown(T, 0.6, 4, 15) + 0.5 * ringdown(T, 1.3, 8, 15)),
    "weak damping": ("natural", "dies away", ringdown(T, 0.9, 0.4, 10) + ringdown(T, 0.4, 10, 10)),
    "growing": ("natural", "grows exponentially", tone(T, 0.8) * np.exp(0.06 * (T - 70))),
    "limit cycle": ("natural", "gathers pace", tone(T, 0.7) / np.sqrt(1 + 1e4 * np.exp(-0.25 * T))),
}


def sighted(recording):
    return sighting_of(find_events(recording)[0], recording)


def verdict_on(recording, detector=None):
    return (detector or load_detector()).judge(sighted(recording))


def case(name, rate_hz=30):
    return recorded(SHAPE * signal.resample_poly(CASES[name][2], rate_hz, 600), rate_hz, noise=0.01)


def with_stage(**changes):
    starter = load_detector()
    return replace(starter, event_stage=replace(starter.event_stage, **changes))


@pytest.mark.parametrize("name", CASES)
def test_textbook_events_get_their_verdict_and_a_true_reason_for_it(name):
    verdict = verdict_on(case(name))
    assert verdict.verdict == verdict.reasons[0].favours == CASES[name][0]
    assert any(CASES[name][1] in reason.text for reason in verdict.reasons)
    assert verdict.caveat is None


def test_without_hkd_svms_vote_there_is_no_verdict():
    svm = load_detector().event_stage.svm
    silent = replace(with_stage(svm=replace(svm, weights=0 * svm.weights, bias=0 * svm.bias)), slope=0.0)
    assert {verdict_on(case(name), silent).verdict for name in ("square wave", "ringdown")} == {"inconclusive"}


def test_a_smooth_rise_and_fall_is_not_put_down_to_noise():
    time_s = times(180)
    verdict = verdict_on(recorded(SHAPE * tone(time_s, 1.13) * np.exp(-(((time_s - 90) / 20) ** 2))))
    texts = " ".join(reason.text for reason in verdict.reasons)
    assert "fades over" in texts and "noise" not in texts


@pytest.mark.parametrize("name", ["driven near a mode", "rising in steps", "limit cycle", "weak damping"])
@pytest.mark.parametrize("span_s", [(20, 45), (45, 70)])
def test_a_span_of_an_event_gets_the_whole_events_verdict(name, span_s):
    whole = diagnose(case(name)).events[0]
    part = diagnose(case(name), Scope(*span_s)).events[0]
    assert (part["verdict"], part["p_forced"]) == (CASES[name][0], pytest.approx(whole["p_forced"], abs=0.1))


def test_forcing_that_sags_is_not_called_natural_when_the_record_lacks_its_onset():
    time_s = times(40)
    size = 1 - 0.008 * time_s + 0.02 * np.sin(time_s / 2)
    assert verdict_on(recorded(SHAPE * size * tone(time_s, 0.82))).verdict != "natural"


@pytest.mark.parametrize(("number", "span_s"), [(1, (40, 80)), (3, (35, 85)), (11, (35, 85))])
def test_spans_and_excerpts_of_the_forced_contest_cases(shared_data, number, span_s):
    recording = open_prepared([shared_data / f"contest/Case{number}.zip"])
    assert diagnose(recording, Scope(*span_s)).events[0]["verdict"] == "forced"
    part = recording.span(*span_s)
    excerpt = {name: getattr(recording, name)[..., part] for name in ("time_s", "values", "filled")}
    assert verdict_on(replace(recording, **excerpt)).verdict != "natural"


def test_a_recorder_that_stops_early_is_no_fading_event():
    recording = case("growing")
    filled = np.zeros(recording.values.shape, bool)
    filled[:2, -300:] = True
    cut = replace(recording, values=np.where(filled, 500, recording.values), filled=filled)
    verdict = load_detector().judge(Sighting(cut, np.arange(3), 30, 70, 0.8))
    assert (verdict.verdict, verdict.reasons[0].text[:22]) == ("natural", "It grows exponentially")


@settings(max_examples=20, derandomize=True)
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


@pytest.mark.parametrize("rise_s", [0.01, 2, 20])
@pytest.mark.parametrize("seen_s", [3, 5, 8])
def test_the_first_cycles_of_forcing_are_not_called_natural(rise_s, seen_s):
    time_s = times(40)
    since_s = np.clip(time_s - 40 + seen_s, 0, None)
    swing = -np.expm1(-since_s / rise_s) * np.sin(2 * np.pi * since_s)
    sighting = Sighting(recorded(SHAPE * swing), np.arange(3), 40 - seen_s, time_s[-1], 1.0)
    assert load_detector().judge(sighting).verdict != "natural"


def test_a_few_steady_cycles_do_not_prove_forcing():
    verdict = verdict_on(recorded(tone(times(10), 1.0), noise=0.001))
    assert verdict.verdict == "inconclusive"
    assert "10" in verdict.caveat


def test_an_event_that_is_mostly_missing_gets_no_verdict():
    time_s = times(300)
    recording = recorded(tone(time_s, 1.0))
    gaps = (time_s % 60 > 30)[None]
    verdict = verdict_on(replace(recording, values=np.where(gaps, 500, recording.values), filled=gaps))
    assert (verdict.verdict, verdict.p_forced) == ("inconclusive", 0.5)
    assert "missing" in verdict.caveat


def test_an_event_unlike_all_training_gets_no_verdict():
    # As if the training events had all been alike.
    narrow = with_stage(whitening=20 * load_detector().event_stage.whitening)
    verdict = verdict_on(case("driven near a mode"), narrow)
    assert (verdict.verdict, "unlike the events" in verdict.caveat) == ("inconclusive", True)


def test_a_damaged_stage_does_not_load():
    arrays, name = load_detector().event_stage.to_arrays(), "whole_event.svm.support"
    for damaged in (arrays[name][:, 1:], arrays[name] * np.nan):
        with pytest.raises(ValueError):
            EventStage.from_arrays(arrays | {name: damaged})


def test_a_teams_own_events_move_the_verdict_on_their_like_and_no_other():
    # This team knows its steady whole-record lines to be limit cycles.
    own = [recorded(tone(times(60), 1 + seed / 10), seed=seed) for seed in range(9)]
    stage = load_detector().taught((sighted(each), False) for each in own[:8]).event_stage
    tuned = replace(load_detector(), event_stage=EventStage.from_arrays(stage.to_arrays()))
    assert (verdict_on(own[8]).verdict, verdict_on(own[8], tuned).verdict) == ("forced", "natural")
    assert [verdict_on(case(name), tuned).verdict for name in CASES] == [truth for truth, _, _ in CASES.values()]

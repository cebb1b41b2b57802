import itertools
import threading

import pytest
from django.db import connection
from django.urls import reverse
from hypothesis import given
from hypothesis import strategies as st

from oscweb.library import labelling
from oscweb.library.label_files import PortableLabel
from oscweb.library.models import Label, Recording
from tests.pmu import pmu_csv
from tests.web.working import work

SPAN = {"start_s": 20.0, "end_s": 60.0}


@pytest.fixture
def label(recording, owner):
    return labelling.add_label(recording, owner, verdict="forced", **SPAN)


def press(browser, recording, **fields):
    return browser.post(reverse("labels", args=[recording.pk]), fields, headers={"HX-Request": "true"}).text


def present():
    return [PortableLabel.of(label) for label in Label.objects.filter(deleted=False)]


def test_a_label_is_made_edited_deleted_and_each_step_undone(browser, recording):
    press(browser, recording, verdict="forced", **SPAN)
    held = {"label": Label.objects.get().pk, **SPAN}
    press(browser, recording, **held, version=1, verdict="natural", note="Ringdown", channel_lines="101 VA\r\n102 VA")
    edited = present()
    assert (edited[0]["verdict"], edited[0]["channels"], edited[0]["author"]) == (
        "natural",
        ["101 VA", "102 VA"],
        "owner",
    )
    press(browser, recording, **held, version=2, action="delete")
    assert present() == []

    press(browser, recording, action="undo")
    assert present() == edited
    press(browser, recording, action="undo")
    assert (present()[0]["verdict"], present()[0]["note"]) == ("forced", "")
    press(browser, recording, action="undo")
    assert present() == [] and "nothing of yours" in press(browser, recording, action="undo")
    actions = [change.action for change in Label.objects.get().history.all()]
    assert actions == ["deleted", "edited", "restored", "deleted", "edited", "created"]


@pytest.mark.parametrize(
    "wrong, message",
    [
        ({"end_s": 5}, "must end after"),
        ({"start_s": "nan"}, "Enter a number"),
        ({"channel_lines": "x"}, "no channel"),
        ({"frequency_hz": "65"}, "the highest is 15 Hz"),
        ({"frequency_hz": "1,250"}, "could be 1250 or 1.250"),
    ],
)
def test_a_wrong_label_is_explained_and_what_was_typed_stays(browser, recording, wrong, message):
    panel = press(browser, recording, **SPAN | wrong, verdict="forced", note="A long note")
    assert message in panel and "A long note" in panel and not Label.objects.exists()


def test_an_accepted_suggestion_is_told_apart_from_a_persons_own_label(browser, recording, api, editor):
    recording.events.update(verdict="inconclusive")
    assert "could not decide" in press(browser, recording, action="accept")
    recording.events.update(verdict="forced")
    event = recording.events.first()
    press(browser, recording, action="accept")
    api(editor).post(f"/api/v1/events/{event.pk}/label/", {"verdict": "none"})
    labelling.add_label(recording, None, start_s=0, end_s=5, verdict="none")
    assert {(label["author"], label["origin"], label["verdict"]) for label in present()} == {
        ("owner", "suggestion", event.verdict),
        ("editor", "person", "none"),
        ("simulator", "simulator", "none"),
    }
    assert browser.get(recording.get_absolute_url()).text.count(">disputed<") == 2
    Label.objects.filter(author="editor").update(frequency_hz=0.3)
    assert ">disputed<" not in browser.get(recording.get_absolute_url()).text


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 8), st.sampled_from(Label.Verdict.values)), max_size=12))
def test_disputes_are_those_that_a_comparison_of_every_pair_finds(spans):
    labels = [
        Label(pk=pk, start_s=start_s, end_s=start_s + length_s, verdict=verdict)
        for pk, (start_s, length_s, verdict) in enumerate(spans)
    ]
    pairs = itertools.permutations(labels, 2)
    assert labelling.disputed(labels) == {one.pk for one, other in pairs if one.contradicts(other)}


def test_edits_to_different_fields_merge_and_to_one_field_are_put_to_the_user(browser, label, api, editor):
    assert api(editor).patch(f"/api/v1/labels/{label.pk}/", {"version": 1, "note": "Theirs"}).status_code == 200
    stale = {"label": label.pk, "version": 1, **SPAN}
    press(browser, label.recording, **stale, verdict="natural")
    assert (present()[0]["verdict"], present()[0]["note"]) == ("natural", "Theirs")

    panel = press(browser, label.recording, **stale, verdict="forced", note="Mine")
    assert "note to “Theirs” in the meantime" in panel and "Mine" in panel and present()[0]["note"] == "Theirs"
    assert api(editor).patch(f"/api/v1/labels/{label.pk}/", {"version": 2, "verdict": "none"}).status_code == 409
    assert api(editor).delete(f"/api/v1/labels/{label.pk}/?version=2").status_code == 409
    assert api(editor).delete(f"/api/v1/labels/{label.pk}/?version=3").status_code == 204
    assert api(editor).get(f"/api/v1/labels/{label.pk}/history/").json()["count"] == 4


def test_a_label_stays_on_its_samples_when_the_rate_is_corrected(label, api, owner):
    labelling.change_label(label, owner, 1, frequency_hz=0.8)
    api(owner).patch(f"/api/v1/recordings/{label.recording_id}/", {"options": {"rate_hz": 60}})
    work()
    assert Label.objects.values_list("start_s", "end_s", "frequency_hz").get() == pytest.approx((10, 30, 1.6))


@pytest.mark.django_db(transaction=True)
def test_simultaneous_edits_lose_nothing(label, owner):
    edits = [{"note": "A note"}, {"source_bus": "101"}, {"frequency_hz": 0.8}, {"verdict": "natural"}]
    start = threading.Barrier(len(edits))

    def edit(values):
        start.wait()
        labelling.change_label(label, owner, 1, **label.content | values)
        connection.close()

    threads = [threading.Thread(target=edit, args=[values]) for values in edits]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert Label.objects.get().content == label.content | {name: edit[name] for edit in edits for name in edit}


def test_many_are_labelled_and_undone_at_once_and_the_least_certain_comes_first(browser, project, label, uploaded):
    ringing, quiet = (uploaded(f"{kind}.csv", pmu_csv(kind)).recordings.get() for kind in ("natural", "none"))
    Recording.objects.filter(pk=ringing.pk).update(certainty=0.9)
    Recording.objects.filter(pk=quiet.pk).update(certainty=0.1)
    following = reverse("next-unlabelled", args=[project.pk])
    assert browser.get(following).url == reverse("labels", args=[quiet.pk])
    assert browser.get(following, {"after": quiet.pk}).url == reverse("labels", args=[ringing.pk])

    everything = {"chosen": [label.recording_id, ringing.pk, quiet.pk], "action": "label", "verdict": "natural"}
    page = browser.post(reverse("recordings-act", args=[project.pk]), everything, follow=True).text
    assert "Labelled 2 recordings. 1 had a label already." in page
    assert ringing.labels.get().start_s == round(ringing.events.first().start_s, 2)
    assert quiet.labels.get().end_s == quiet.end_s
    assert browser.get(following).url == reverse("datasets", args=[project.pk])
    browser.post(reverse("labels-undo", args=[project.pk]))
    assert present() == [PortableLabel.of(label)]


def test_pressing_the_verdict_that_a_colleague_has_just_replaced_is_a_conflict(browser, label, api, owner, editor):
    labelling.change_label(label, editor, 1, verdict="natural")
    stale = {"label": label.pk, "version": 1, **SPAN}
    assert "editor set the verdict to “natural”" in press(browser, label.recording, **stale, verdict="forced")
    assert api(owner).patch(f"/api/v1/labels/{label.pk}/", {"version": 1, "verdict": "forced"}).status_code == 409
    assert "Label saved" in press(browser, label.recording, **stale, action="save", note="Mine")
    assert (present()[0]["verdict"], present()[0]["note"]) == ("natural", "Mine")


def test_undo_names_the_change_and_never_passes_one_unasked(browser, label, api, owner, editor):
    recording = label.recording
    labelling.change_label(label, owner, 1, source_bus="101")
    labelling.change_label(label, editor, 2, note="Theirs")
    later = labelling.add_label(recording, owner, start_s=0, end_s=5, verdict="none")
    labelling.change_label(later, editor, 1, note="Checked")
    before = present()
    for _ in range(2):
        assert "from 0 to 5 s on forced.csv, which editor has since edited" in press(browser, recording, action="undo")
    assert api(owner).post("/api/v1/labels/undo/", {"project": recording.project_id}).status_code == 409
    assert "Leave it" in browser.post(reverse("labels-undo", args=[recording.project_id]), follow=True).text
    assert "Undo takes back your change to the source bus" in press(browser, recording, action="leave")
    assert present() == before
    press(browser, recording, action="undo")
    assert present() == [before[0], before[1] | {"source_bus": ""}]


def test_one_key_does_not_undo_many_labels(browser, recording, owner):
    labelling.save_new(
        [labelling.new_label(recording, owner, start_s=0, end_s=n, verdict="none") for n in (1, 2)], owner
    )
    assert "2 labels at once" in press(browser, recording, action="undo") and len(present()) == 2


def test_a_changed_verdict_is_the_persons_own_until_that_is_undone(browser, recording, api, editor):
    recording.events.update(verdict="forced")
    press(browser, recording, action="accept")
    accepted, address = present(), f"/api/v1/labels/{Label.objects.get().pk}/"
    assert api(editor).patch(address, {"note": "Seen"}).json()["origin"] == "suggestion"
    changed = api(editor).patch(address, {"verdict": "natural"}).json()
    assert (changed["origin"], changed["author"]) == ("person", "editor")
    for _ in range(2):
        api(editor).post("/api/v1/labels/undo/", {"project": recording.project_id})
    assert present() == accepted

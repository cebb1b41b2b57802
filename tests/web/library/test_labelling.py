import itertools
import threading

import pytest
from django.db import connection
from django.urls import reverse
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from engine.errors import InputError
from oscweb.library import labelling
from oscweb.library.label_files import PortableLabel
from oscweb.library.models import Label, Recording
from tests.pmu import pmu_csv
from tests.web.library.conftest import file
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
    [({"end_s": 5}, "must end after"), ({"start_s": "nan"}, "Enter a number"), ({"channel_lines": "x"}, "no channel")],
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
    assert "in the meantime" in panel and "Mine" in panel and present()[0]["note"] == "Theirs"
    assert api(editor).patch(f"/api/v1/labels/{label.pk}/", {"version": 2, "verdict": "none"}).status_code == 409
    assert api(editor).delete(f"/api/v1/labels/{label.pk}/?version=2").status_code == 409
    assert api(editor).delete(f"/api/v1/labels/{label.pk}/?version=3").status_code == 204
    assert api(editor).get(f"/api/v1/labels/{label.pk}/history/").json()["count"] == 4


def test_undo_spares_a_colleagues_work_and_goes_on_to_earlier_actions(label, owner, editor):
    later = labelling.add_label(label.recording, owner, start_s=0, end_s=5, verdict="none")
    labelling.change_label(later, editor, 1, note="Checked")
    with pytest.raises(InputError, match="editor"):
        labelling.undo(owner, Recording.objects.all())
    labelling.undo(owner, Recording.objects.all())
    assert [label["note"] for label in present()] == ["Checked"]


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


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=12)
@given(
    note=st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)
    | st.sampled_from(["=A1", "'-", 'é,"\n'])
)
@pytest.mark.parametrize("file_format", ["csv", "json"])
def test_labels_come_back_from_their_export_unchanged(browser, project, recording, editor, file_format, note):
    Label.objects.all().delete()
    labelling.add_label(
        recording, editor, verdict="forced", note=note, channels=["101 VA"], frequency_hz=0.1 + 0.2, **SPAN
    )
    labelling.add_label(recording, None, start_s=0, end_s=1 / 3, verdict="none", source_bus="007")
    before = present()
    exported = browser.get(reverse("labels-export", args=[project.pk]), {"format": file_format}).content
    Label.objects.all().delete()
    for _ in range(2):
        browser.post(reverse("labels-import", args=[project.pk]), {"file": file("labels", exported)})
    assert present() == before


def test_a_spreadsheets_labels_are_imported_whole_or_not_at_all(api, owner, project, recording):
    def send(text, encoding="utf-8"):
        data = {"project": project.pk, "file": file("mine.csv", text.encode(encoding))}
        return api(owner).post("/api/v1/labels/import/", data, format="multipart")

    good = "Recording;Start_s;End_s;Verdict;Note\r\nforced.csv;20,5;60;Forced;Überprüft\r\n;;;;\r\n"
    refusal = send(f"{good}lost.csv;1;2;none;\r\n")
    assert refusal.json()["error"]["message"] == "mine.csv, label 2: no recording is called 'lost.csv'"
    assert [send(text).status_code for text in ("[1]", "{", "a,b\n1,2,3", "\0")] == [400] * 4
    assert not Label.objects.exists()
    assert send(good, "utf-16").status_code == 201
    assert (present()[0]["start_s"], present()[0]["note"]) == (20.5, "Überprüft")

import csv
import io
import shutil
import subprocess

import pytest
from django.urls import reverse
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from oscweb.library import label_reading, labelling
from oscweb.library.label_files import PortableLabel
from oscweb.library.models import Label
from tests.pmu import pmu_csv
from tests.web.library.conftest import file

SPAN = {"start_s": 20.0, "end_s": 60.0}
HEADER = "recording,start_s,end_s,verdict,source_bus,frequency_hz,note"


def present():
    return [PortableLabel.of(label) for label in Label.objects.filter(deleted=False)]


@pytest.fixture
def export(browser, project):
    return lambda **query: browser.get(reverse("labels-export", args=[project.pk]), query).content


@pytest.fixture
def send(browser, project):
    """Imports a file, and gives what the page then says."""

    def send(content):
        answer = browser.post(reverse("labels-import", args=[project.pk]), {"file": file("mine.csv", content)})
        return " ".join(map(str, browser.get(answer.url).context["messages"]))

    return send


def rows_of(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def csv_of(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode("utf-8-sig")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=8)
@given(
    note=st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)
    | st.sampled_from(["=A1", "'-", 'é,"\n'])
)
@pytest.mark.parametrize("file_format", ["csv", "json"])
def test_labels_come_back_from_their_export_unchanged(export, send, recording, editor, file_format, note):
    Label.objects.all().delete()
    labelling.add_label(
        recording, editor, verdict="forced", note=note, channels=["101 VA"], frequency_hz=0.1 + 0.2, **SPAN
    )
    labelling.add_label(recording, None, start_s=0, end_s=1 / 3, verdict="none", source_bus="007")
    before, exported = present(), export(format=file_format)
    Label.objects.all().delete()
    assert "2 new" in send(exported) and "2 unchanged" in send(exported)
    assert present() == before


def test_a_file_is_imported_whole_or_not_at_all(api, owner, project, recording):
    def send(text, encoding="utf-8"):
        data = {"project": project.pk, "file": file("mine.csv", text.encode(encoding))}
        return api(owner).post("/api/v1/labels/import/", data, format="multipart")

    good = "Recording;Start_s;End_s;Verdict;Note\r\nforced.csv;20,5;60;Forced;Überprüft\r\n;;;;\r\n"
    refusal = send(f"{good}lost.csv;1;2;none;\r\n")
    assert refusal.json()["error"]["message"] == "mine.csv, line 4: no recording is called 'lost.csv'"
    assert [send(text).status_code for text in ("[1]", "{", "a,b\n1,2,3", "\0", "[" * 10**5)] == [400] * 5
    assert not Label.objects.exists()
    assert [row["outcome"] for row in send(good, "utf-16").json()] == ["new"]
    assert [row["outcome"] for row in send(good.replace("Forced", "Natural")).json()] == ["changed"]
    assert [(row["start_s"], row["verdict"], row["note"]) for row in present()] == [(20.5, "natural", "Überprüft")]


def test_one_label_reads_the_same_however_it_was_saved(send, recording):
    plain = f"{HEADER}\nforced.csv,20.5,60,forced,1431,0.65,Défaut près du poste\n"
    send(plain.encode())
    assert present()[0] | {"source_bus": "1431", "frequency_hz": 0.65, "note": "Défaut près du poste"} == present()[0]
    for content in [
        plain.encode("cp1252"),
        plain.replace("1431", "1431.0").encode(),
        plain.replace(",", ", ").encode(),
        plain.replace("0.65", '"0,65"').encode(),
        f"sep=;\nLabels of March\n\n{plain}".replace(",", ";").replace("20.5", "20,500").replace("0.6", "0,6").encode(),
        plain.replace("start_s", "Start (s)").replace("\n", ",\r").encode(),
    ]:
        assert "0 new, 0 changed and 1 unchanged" in send(content), content
    assert "ignored: Remarks" in send(plain.replace("note", "note,Remarks").replace("poste", "poste,checked").encode())
    assert "line 2: A frequency of 65 Hz" in send(plain.replace("0.65", "65").encode())
    assert "could be 1250 or 1.250" in send(f'{HEADER}\nforced.csv,20,60,forced,,"1,250",'.encode())


def test_an_old_export_neither_undoes_nor_overwrites_a_colleagues_edit(export, send, recording, owner, editor):
    label = labelling.add_label(recording, owner, verdict="forced", **SPAN)
    (row,) = rows_of(export())
    labelling.change_label(label, editor, 1, note="Theirs")
    assert "1 changed" in send(csv_of([row | {"end_s": "50"}]))
    assert [(row["end_s"], row["note"]) for row in present()] == [(50, "Theirs")]
    assert "the note to “Theirs” in the meantime" in send(csv_of([row | {"note": "Mine"}]))


def test_a_row_follows_its_recording_through_a_renaming_unless_it_names_another(export, send, recording, owner):
    labelling.add_label(recording, owner, verdict="forced", **SPAN)
    (row,) = rows_of(export())
    recording.name = "renamed"
    recording.save()
    assert "1 unchanged" in send(csv_of([row]))
    assert "no recording is called 'typo.csv'" in send(csv_of([row | {"recording": "typo.csv"}]))


def test_many_labels_are_written_and_undone_in_parts(send, browser, recording, monkeypatch):
    monkeypatch.setattr(labelling, "LABELS_AT_ONCE", 4)
    lines = [f"forced.csv,{start_s},60,forced" for start_s in [*range(10), 0]]
    assert "10 new, 0 changed and 1 unchanged" in send("\n".join([HEADER, *lines]).encode())
    page = browser.post(reverse("labels-undo", args=[recording.project_id]), follow=True).text
    assert "Undid your change to 10 labels at once." in page and present() == []


def test_a_file_of_too_many_rows_is_refused(send, monkeypatch):
    monkeypatch.setattr(label_reading, "MAX_LABELS", 2)
    for content in (b"[{},{},{}]", b"[" + b"[]," * 9, HEADER.encode() + b"\na" * 9):
        assert "more than the limit" in send(content)


@pytest.fixture
def resaved(tmp_path):
    """Opens CSV files in LibreOffice Calc, and saves each with a delimiter and a character set."""
    soffice = shutil.which("soffice") or pytest.skip("LibreOffice is not on the PATH")

    def resaved(content, delimiter, character_set, language):
        (tmp_path / "labels.csv").write_bytes(content)
        profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        saving = f"csv:Text - txt - csv (StarCalc):{ord(delimiter)},34,{character_set}"
        command = [soffice, profile, "--headless", "--infilter=CSV:44,34,76,1,,1033", "--convert-to", saving]
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "LANG": language, "LC_ALL": language}
        subprocess.run([*command, "--outdir", "saved", "labels.csv"], cwd=tmp_path, env=environment, check=True)
        return (tmp_path / "saved" / "labels.csv").read_bytes()

    return resaved


def test_labels_corrected_in_libreoffice_update_their_own(export, send, resaved, uploaded, recording, owner, editor):
    other = uploaded("other.csv", pmu_csv("natural")).recordings.get()
    recording.name = "007"
    recording.save()
    awkward = {"note": '=A1; "près"\ndu poste', "source_bus": "0101", "channels": ["101 VA", "102 VA"]}
    labelling.add_label(
        recording, editor, start_s=1 / 3, end_s=10, verdict="natural", frequency_hz=0.1 + 0.2, **awkward
    )
    labelling.add_label(recording, editor, verdict="forced", frequency_hz=1.234, **SPAN)
    before = present()
    untouched, wrong = (row | {"Checked": "yes"} for row in rows_of(export()))
    corrected = wrong | {"verdict": "Natural", "end_s": "55.5", "note": "Störung"}
    copied = wrong | {"recording": "other.csv"}
    content = csv_of([untouched, copied, corrected])

    windows_1252, utf_8 = 1, 76
    saved = resaved(content, ";", windows_1252, "de_DE.UTF-8")
    assert b"St\xf6rung" in saved and b"0101" not in saved
    assert send(saved) == "Imported 3 labels: 1 new, 1 changed and 1 unchanged. These columns were ignored: Checked."
    expected = [before[0], before[1] | {"verdict": "natural", "end_s": 55.5, "note": "Störung"}]
    assert present() == [*expected, before[1] | {"author": "owner"}] and other.labels.count() == 1
    assert "0 new, 0 changed and 3 unchanged" in send(resaved(content, ",", utf_8, "en_US.UTF-8"))

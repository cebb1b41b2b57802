"""What becomes of the files of one drop."""

import pytest
from django.urls import reverse

from oscweb.library.drops import sort_drop
from oscweb.library.models import Recording
from tests.engine.format_files import CSV, NAMES, ROWS, comtrade_parts, workbook
from tests.minute_files import minute_files
from tests.web.library.conftest import file
from tests.web.working import work


def placed(paths):
    files = [
        file(path.rpartition("/")[2], text if isinstance(text, bytes) else text.encode())
        for path, text in paths.items()
    ]
    return files, [path.rpartition("/")[0] for path in paths]


def drop(browser, project, paths, **fields):
    files, folders = placed(paths)
    url = reverse("upload-files", args=[project.pk])
    response = browser.post(url, {"files": files, "folders": folders, **fields}, follow=True)
    work()
    return response


def test_a_five_minute_event_in_six_files_is_one_recording(browser, project):
    drop(browser, project, minute_files(range(6)))
    recording = Recording.objects.get()
    assert (recording.name, recording.samples, recording.events.count()) == ("pmu_0.csv to pmu_5.csv", 3600, 1)
    browser.post(reverse("recording-settings", args=[recording.pk]), {"name": "Event", "base_mva": 200})
    work()
    assert Recording.objects.get().signal.base_mva == 200


@pytest.mark.parametrize(("join", "sizes"), [(None, [2, 1]), ("apart", [1, 1, 1]), ("together", [3])])
def test_files_are_joined_as_asked(join, sizes):
    groups, _ = sort_drop(*placed(minute_files([0, 1, 5])), {"join": join})
    assert [len(group.files) for group in groups] == sizes
    assert all(one.tell() == 0 for group in groups for one in group.files)


def test_recorders_of_one_event_are_one_upload():
    config, data = comtrade_parts()
    paths = {f"{name}.cfg": config.replace("Station", name) for name in ("Ash", "Elm")} | {
        "Ash.dat": data,
        "Elm.dat": data,
    }
    (group,), _ = sort_drop(*placed(paths))
    assert (group.name, len(group.files)) == ("Ash and 1 more", 4)


def test_every_file_of_a_folder_is_read_or_named(browser, project):
    names = ["relay_event.log", "Notice_Hill_PMU.csv", "event.csv", "Event.CSV"]
    paths = {f"in/{name}": CSV.replace("North", f"Bus {at}") for at, name in enumerate(names)}
    response = drop(browser, project, paths | {"in/run.log": "started\n", "in/plot.png": "?"})
    assert sorted(Recording.objects.values_list("name", flat=True)) == sorted(names)
    assert "Passed over, as no recordings: in/run.log, in/plot.png." in response.text


def test_cases_may_each_carry_the_grid_or_one_of_their_own():
    cases = {
        f"{case}/{name}": text
        for case in "ab"
        for name, text in (("x.csv", CSV + case), ("g.raw", "R"), ("g.dyr", "D"))
    }
    groups, grid = sort_drop(*placed(cases))
    assert ([group.grid_files for group in groups], [one.name for one in grid]) == ([[], []], ["g.raw", "g.dyr"])
    groups, grid = sort_drop(*placed(cases | {"b/g.raw": "other"}))
    assert ([next(group.grid_files[0].chunks()) for group in groups], grid) == ([b"R", b"other"], [])


def test_each_worksheet_is_a_recording_whenever_it_is_asked_for(uploaded, tmp_path):
    (path,) = workbook(tmp_path, {"Before": [["t", *NAMES], *ROWS], "After": [["t", *NAMES], *ROWS[:50]]})
    for sheet in ("After", "Before", "After"):
        upload = uploaded("a.xlsx", path.read_bytes(), options={"variable": sheet})
    assert dict(upload.recordings.values_list("name", "samples")) == {"a.xlsx [Before]": 120, "a.xlsx [After]": 50}

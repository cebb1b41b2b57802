from oscweb.accounts.models import User
from oscweb.demo.project import start_demo
from oscweb.library.models import Label, Recording, Upload
from oscweb.monitoring import tasks
from oscweb.runs.models import Run, State
from tests.web.working import work


def test_the_demo_shows_a_source_first_and_finishes_all_three_methods(owner, client):
    project = start_demo(owner)
    client.force_login(owner)
    work("training", until=Upload.objects.exists)
    work("quick")
    early = client.get(project.get_absolute_url()).text
    assert "a source found" in early and "1 of 9 runs" in early

    work("training")
    work("quick")
    tasks.gather_scans()
    assert (project.scan_set.get().events.count(), project.scan_set.get().problems.count()) == (14, 0)
    assert list(Run.objects.exclude(state=State.SUCCEEDED).values_list("name", "state", "error")) == []
    assert set(Label.objects.values_list("origin", flat=True)) == {Label.Origin.SIMULATOR}
    assert list(User.objects.all()) == [owner]
    for label in Label.objects.all():
        event = label.recording.events.first()
        assert event.verdict == label.verdict
        if label.verdict == "forced":
            assert event.sources[0]["bus"] == label.source_bus
            assert "lcgs_net" in event.sources[0]["methods"]
    assert Recording.objects.filter(labels=None).count() == 24
    assert not project.dataset_set.filter(recordings__isnull=False, sample_sets__isnull=False).exists()
    page = client.get(project.get_absolute_url()).text
    for shown in (
        "a source found",
        "an LCGS-Net training",
        "an HKD-SVM training",
        "synthetic windows",
        "a scanned day",
        "a converter-driven",
    ):
        assert shown in page

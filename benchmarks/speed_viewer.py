"""The viewer's whole request for a pan or zoom, on an hour of 200 channels beside one minute of them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.report import Figure, seconds
from benchmarks.speed_ingest import write_pmu_csv
from benchmarks.trial.installation import forget_services, scratch_project

CHANNELS = range(8)


def _stored(project: Any, minutes: int) -> Any:
    """Uploaded and read as any other recording, but not diagnosed."""
    from django.conf import settings
    from django.core.files import File

    from oscweb.library.uploads import add_uploads
    from oscweb.runs import job_process, lifecycle
    from oscweb.runs.attempt import attempt
    from oscweb.runs.models import Run, Worker

    with write_pmu_csv(settings.DATA_DIR / f"{minutes}.csv", minutes).open("rb") as file:
        (upload,), _ = add_uploads(project, None, [File(file)])
    reading = lifecycle.claim(Worker(name="benchmark", queue="quick"), {})
    assert reading
    attempt(reading, lambda: True)
    job_process.end_kept()
    lifecycle.cancel(Run.objects.all())
    return upload.recordings.get()


def _slowest_view(client: Any, recording: Any) -> tuple[float, int]:
    """Milliseconds and bytes, over spans from the whole recording down to about a second."""

    def get(span_s: float) -> int:
        start_s = (recording.duration_s - span_s) / 3
        view = {"channels": CHANNELS, "start_s": start_s, "end_s": start_s + span_s}
        response = client.get(f"/recordings/{recording.pk}/waveforms/", view)
        assert response.content.startswith(b'{"data"')
        return len(response.content)

    spans_s = [span_s for step in range(12) if (span_s := recording.duration_s / 2**step) >= 1]
    return 1000 * max(seconds(partial(get, span_s), repeats=9) for span_s in spans_s), max(map(get, spans_s))


def run(quick: bool) -> Iterator[Figure]:
    forget_services()
    minutes = 6 if quick else 60
    with scratch_project() as (project, owner):
        from django.test import Client

        client = Client(SERVER_NAME="localhost")
        client.force_login(owner)
        short, long = (_stored(project, length) for length in (1, minutes))
        (short_ms, short_bytes), (ms, size_bytes) = (_slowest_view(client, one) for one in (short, long))
        what = f"{len(CHANNELS)} channels of {minutes} minutes"
        yield Figure(f"Slowest pan or zoom, {what}", ms, "ms", short_ms, "a one-minute recording")
        yield Figure(f"Largest answer, {what}", size_bytes / 1000, "kB", short_bytes / 1000, "a one-minute recording")

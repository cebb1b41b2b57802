import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from django.db import connection, transaction

from oscweb.library import deletion
from oscweb.library.models import Recording
from oscweb.runs.models import Run, State
from tests.pmu import table_csv


@pytest.mark.django_db(transaction=True)
def test_a_recording_can_be_deleted_just_as_its_diagnosis_finishes(uploaded):
    time_s = np.arange(300) / 30
    recording = uploaded("power.csv", table_csv("Time (s),P (MW)", time_s, np.sin(5 * time_s))).recordings.get()
    diagnosis, holds_the_run = Run.objects.filter(kind="diagnose"), threading.Event()
    diagnosis.update(state=State.RUNNING)

    def finish():
        """In the order in which a worker writes."""
        with transaction.atomic():
            diagnosis.update(state=State.SUCCEEDED)
            holds_the_run.set()
            time.sleep(0.5)
            Recording.objects.update(name="diagnosed")
        connection.close()

    with ThreadPoolExecutor(1) as worker:
        finished = worker.submit(finish)
        holds_the_run.wait(10)
        deletion.delete([recording])
        finished.result()
    assert not Recording.objects.exists() and not Run.objects.exists()

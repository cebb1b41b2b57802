import os
import signal
from datetime import timedelta

import pytest
from django.utils import timezone

from benchmarks.trial.chaos import have_ended, processes_of
from benchmarks.trial.services import wait_until
from engine.errors import InputError
from oscweb.runs import extensions, lifecycle
from oscweb.runs.models import LEASE, Run, State, TrainedModel, Worker
from oscweb.runs.submission import submit
from oscweb.runs.tracking import scores_of
from tests.web.working import drain

WORKER = Worker(name="one", queue="training", cpu="CPU")


def expire_leases():
    Run.objects.update(lease_ends_at=timezone.now() - timedelta(seconds=1))


def test_a_run_records_its_result_curves_and_surroundings(finished):
    run = finished(seed=7)
    assert (run.state, run.attempt, run.progress, run.result["seed"]) == (State.SUCCEEDED, 1, 1, 7)
    assert run.curves()["validation_loss"] == {1: 1.5, 2: 0.5, 3: 1.5}
    assert {"python", "torch", "engine source"} <= set(run.versions)
    assert "Finished" in run.log_tail()
    assert not run.result["imports_django"]


def test_a_score_is_the_best_value_on_a_curve_and_not_the_last(finished):
    run = finished()
    assert scores_of(run)["validation_loss"] == 0.5
    assert run.scores.get(metric__name="validation_loss").step == 2


@pytest.mark.parametrize(
    ("fault", "reason", "attempts"),
    [
        ("refuse", "data.csv: too few events", 1),
        ("raise", "a fault in OscWeb", 1),
        ("segfault", "crashed (Segmentation fault", 2),
        ("killed", "ran out of memory", 2),
        ("allocate", "ran out of memory", 1),
        ("fill_disk", "disk is full", 1),
    ],
)
def test_a_run_that_goes_wrong_fails_with_the_reason_and_harms_nothing(finished, files_dir, fault, reason, attempts):
    earlier = finished(keep_model=True)
    stored = {name: path.read_bytes() for name, path in earlier.files().items()}
    run = finished(fault=fault, keep_model=True)
    assert (run.state, run.attempt) == (State.FAILED, attempts)
    assert reason in run.error
    assert str(files_dir) not in run.error
    assert ("ZeroDivisionError: a bug" in run.log_tail()) == (fault == "raise")
    assert not list(run.home.glob("attempt-*"))
    assert not run.made_models.exists()
    assert stored == {name: path.read_bytes() for name, path in earlier.files().items()}


def test_a_hook_that_fails_undoes_the_whole_finish(finished, monkeypatch):
    def refuse(run):
        raise InputError("no room in the library")

    monkeypatch.setattr(lifecycle, "SUCCESS_HOOKS", [*extensions.SUCCESS_HOOKS, refuse])
    run = finished(keep_model=True)
    assert (run.state, run.error) == (State.FAILED, "no room in the library")
    assert not run.scores.exists()
    assert not TrainedModel.objects.filter(run=run).exists()


def test_a_worker_that_lost_its_lease_can_change_nothing(queued):
    queued()
    stale = lifecycle.claim(WORKER, {})
    assert lifecycle.claim(WORKER, {}) is None
    expire_leases()
    lifecycle.recover()
    fresh = lifecycle.claim(WORKER, {})
    assert not lifecycle.heartbeat(stale, 0.5, "late")
    assert not lifecycle.succeed(stale)
    lifecycle.fail(stale, "late")
    assert lifecycle.succeed(fresh)
    assert not lifecycle.succeed(fresh)


def test_a_colleagues_run_does_not_wait_behind_a_backlog(queued, project, editor):
    backlog = [queued() for _ in range(3)]
    late = submit(project, editor, "trial")
    assert [lifecycle.claim(WORKER, {}) for _ in range(5)] == [late, *backlog, None]


def test_a_file_is_diagnosed_before_the_rest_of_its_drop_is_read(project, owner):
    kinds = ["ingest", "ingest", "ingest", "diagnose"]
    Run.objects.bulk_create(Run(project=project, created_by=owner, kind=kind, queue="quick") for kind in kinds)
    assert lifecycle.claim(Worker(name="two", queue="quick"), {}).kind == "diagnose"


def test_a_run_that_keeps_losing_its_worker_fails(queued):
    run = queued()
    while lifecycle.claim(WORKER, {}):
        expire_leases()
        lifecycle.recover()
    run.refresh_from_db()
    assert (run.state, run.attempt) == (State.FAILED, lifecycle.MAX_LOST_WORKERS)
    assert "worker was lost" in run.error


def test_a_run_stops_showing_as_running_even_with_no_worker_left(queued, api, viewer):
    run = queued()
    lifecycle.claim(WORKER, {})
    expire_leases()
    assert api(viewer).get(f"/api/v1/runs/{run.pk}/").json()["state"] == "queued"


def test_a_cancelled_run_is_never_started_or_finished(queued):
    first, second = queued(), queued()
    held = lifecycle.claim(WORKER, {})
    assert lifecycle.cancel(Run.objects.all()) == 2
    assert held == first
    assert not lifecycle.succeed(held)
    drain("training")
    second.refresh_from_db()
    assert (second.state, second.attempt) == (State.CANCELLED, 0)


def test_a_gpu_run_needs_a_gpu_worker_and_fails_when_the_last_one_goes(project, owner):
    with pytest.raises(InputError, match="no worker with a GPU"):
        submit(project, owner, "trial", device="cuda")
    Worker.objects.create(name="big", queue="training", gpu="H100", seen_at=timezone.now())
    run = submit(project, owner, "trial", device="cuda")
    assert lifecycle.claim(WORKER, {}) is None
    Worker.objects.update(seen_at=timezone.now() - timedelta(minutes=5))
    lifecycle.recover()
    assert Run.objects.get().state == State.QUEUED, "a restart must not cost the run"
    expire_leases()
    lifecycle.recover()
    run.refresh_from_db()
    assert run.state == State.FAILED
    assert "GPU" in run.error


def test_a_training_on_auto_is_left_to_a_gpu_worker_for_as_long_as_one_is_alive(project, owner):
    gpu = Worker.objects.create(name="big", queue="training", gpu="H100", seen_at=timezone.now())
    wanted = [("train-detector", "auto"), ("train-detector", "auto"), ("train-detector", "cpu"), ("simulate", "auto")]
    first, second, on_cpu, simulation = (
        Run.objects.create(project=project, kind=kind, device=device, queue="training") for kind, device in wanted
    )
    assert [lifecycle.claim(WORKER, {}) for _ in range(3)] == [on_cpu, simulation, None]
    taken = lifecycle.claim(gpu, {})
    assert (taken, taken.hardware) == (first, "H100")
    Worker.objects.update(seen_at=timezone.now() - timedelta(minutes=5))
    assert lifecycle.claim(WORKER, {}) == second


def test_a_restarted_run_reports_the_time_of_all_its_attempts_without_the_wait_between(queued):
    queued()
    for minutes in (10, 20):
        lifecycle.claim(WORKER, {})
        last_heartbeat = timezone.now() - timedelta(hours=1)
        Run.objects.update(started_at=last_heartbeat - timedelta(minutes=minutes), lease_ends_at=last_heartbeat + LEASE)
        lifecycle.recover()
    lifecycle.succeed(lifecycle.claim(WORKER, {}))
    assert Run.objects.get().duration_s == pytest.approx(30 * 60, abs=30)


def test_a_queued_run_still_works_after_the_files_folder_has_moved(finished, queued, settings, files_dir):
    model = finished(keep_model=True).made_models.get()
    run = queued(detector=model.pk)
    settings.FILES_DIR = files_dir.rename(files_dir.with_name("restored"))
    drain("training")
    assert Run.objects.get(pk=run.pk).result["detector"] == model.folder.name


def test_deleting_a_project_deletes_its_runs_files(finished, project, django_capture_on_commit_callbacks):
    run = finished(keep_model=True)
    with django_capture_on_commit_callbacks(execute=True):
        project.delete()
    assert not run.home.exists()


def test_quick_runs_share_a_process_until_one_fails_and_each_keeps_its_own_log(queued):
    runs = [queued(fault=fault) for fault in ("none", "none", "raise", "none", "segfault", "none")]
    Run.objects.update(queue="quick")
    drain("quick")
    first, second, third, fourth, _, last = (processes_of(run) for run in runs)
    assert first == second == third != fourth != last
    assert have_ended(third + fourth) and not have_ended(last)
    assert [run.log_tail().count("Finished") for run in runs] == [1, 1, 0, 1, 0, 1]

    # As when the system ends it for memory while it rests.
    os.kill(*last, signal.SIGKILL)
    wait_until(lambda: have_ended(last))
    run = queued()
    Run.objects.update(queue="quick")
    drain("quick")
    assert Run.objects.values_list("state", "attempt").get(pk=run.pk) == (State.SUCCEEDED, 1)


def test_a_training_has_a_process_of_its_own(finished):
    assert have_ended(processes_of(finished()))

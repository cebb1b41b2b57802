"""Taking files in, and the page of an upload that is being read, has a question or could not be read."""

from typing import Any

from django.contrib import messages
from django.http import FileResponse, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from engine.errors import InputError
from engine.formats import ReadOptions
from engine.formats.catalog import naming_left_out
from engine.jobs import find_job
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Project, Role
from oscweb.charts.wording import counted
from oscweb.library.channel_maps import MAP_OPTIONS
from oscweb.library.drops import left_in_archive, passed_over
from oscweb.library.forms import UploadForm
from oscweb.library.ids import ticked
from oscweb.library.models import Upload
from oscweb.library.uploads import add_uploads, dismiss, file_response, read_upload, unfinished, unreadable
from oscweb.library.views.shared import after_upload, confirm_deletion, reporting_errors
from oscweb.runs.forms import SettingsForm
from oscweb.runs.models import Worker
from oscweb.runs.waiting import wait_until_none

READING_OPTIONS = [name for name in ReadOptions.model_fields if name not in MAP_OPTIONS]
# An answer that is ready by then is shown straight away, with no page of progress before it.
SHORT_WAIT_S = 3


@require_POST
def receive(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    form = UploadForm(project, request.POST)
    with reporting_errors(request):
        if not form.is_valid():
            raise InputError("The grid, localizer or dataset that you chose is no longer there.")
        files, folders = request.FILES.getlist("files"), request.POST.getlist("folders")
        if "\0" in "".join(folders):
            raise InputError("A folder's name cannot hold a NUL character.")
        choices = {"folders": folders, "options": {"join": request.POST.get("join") or None}}
        made, grid = add_uploads(project, request.user, files, **choices, **form.chosen(request.user))
        if left_out := passed_over(files, folders):
            messages.info(request, naming_left_out(left_out))
        if repeated := [upload.name for upload in made if upload.repeated]:
            names = ", ".join(repeated[:5]) + ", and more" * (len(repeated) > 5)
            messages.info(request, f"Uploaded before, and not stored twice: {names}.")
        if len(made) == 1 and Worker.objects.alive().filter(queue="quick").exists():
            wait_until_none(unfinished(Upload.objects.filter(pk=made[0].pk)), SHORT_WAIT_S)
        then = made[0] if len(made) == 1 else project if made else grid or project
        return after_upload(request, then.get_absolute_url())
    return after_upload(request, project.get_absolute_url())


def _asking_the_same(upload: Upload) -> list[Upload]:
    def gist(one: Upload) -> object:
        question = one.result.get("question")
        return question and (question["option"], question["choices"])

    others = upload.project.upload_set.filter(settled=False).exclude(pk=upload.pk).select_related("run")
    return [other for other in others if gist(other) == gist(upload)] if gist(upload) else []


def _where_it_went(request: Any, upload: Upload, made: list[Any]) -> str | None:
    """A better page than its own for an upload that needs no attention."""
    is_copy = upload.earlier_recordings.exists()
    if len(made) == 1:
        if is_copy:
            messages.info(request, f"{upload} holds the same measurements as this recording, so no second was made.")
        return made[0].get_absolute_url()
    return None if is_copy or upload.dataset else f"{upload.project.get_absolute_url()}?upload={upload.pk}"


def upload(request: Any, pk: int) -> HttpResponse:
    # In one query: a run that ended between two would show as finished beside a row without its results.
    upload = get_allowed(request, Upload.objects.select_related("run"), pk)
    made: list[Any] = [*upload.all_recordings, *upload.sample_sets.all()]
    if request.method == "GET" and (left_out := left_in_archive(upload)):
        messages.info(request, naming_left_out(left_out))
    if upload.settled and (url := _where_it_went(request, upload, made)):
        return redirect(url)
    question, alike = upload.result.get("question"), _asking_the_same(upload)
    data = request.POST if request.method == "POST" and not upload.settled else None
    form = SettingsForm(find_job("ingest"), upload.project, data, only=READING_OPTIONS, initial=upload.options)
    if form.is_valid():
        read_upload(upload, request.user, upload.options | form.given)
        if question and alike and "alike" in request.POST:
            answer = {question["option"]: form.given.get(question["option"])}
            for other in alike:
                read_upload(other, request.user, other.options | answer)
            messages.success(request, f"The answer also went to {counted(len(alike), 'other upload')}.")
        return redirect(upload)
    context = {"upload": upload, "made": made, "form": form, "question": question, "alike": alike}
    return render(request, "library/upload.html", context | {"asked": question and form[question["option"]]})


@require_POST
def leave_unread(request: Any, pk: int) -> HttpResponse:
    upload = get_allowed(request, Upload, pk)
    dismiss(upload)
    return redirect(upload.project)


@require_safe
def download(request: Any, pk: int, number: int) -> FileResponse:
    return file_response(get_allowed(request, Upload, pk), number)


def delete(request: Any, pk: int) -> HttpResponse:
    upload = get_allowed(request, Upload, pk, Role.EDITOR)
    return confirm_deletion(request, [upload], upload.get_absolute_url(), upload.project.get_absolute_url())


@require_POST
def delete_unreadable(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    rows, back = unreadable(project), project.get_absolute_url()
    chosen = list(ticked(rows, request.POST.getlist("chosen")) if "confirmed" in request.POST else rows)
    return confirm_deletion(request, chosen, back, back) if chosen else redirect(back)

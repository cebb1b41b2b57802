"""Starting a run."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from engine.jobs import Job
from engine.settings import stored_input
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Project, Role
from oscweb.runs.forms import SettingsForm, unchanged
from oscweb.runs.kinds import offered_jobs
from oscweb.runs.launch import LaunchForm
from oscweb.runs.models import Run

HEADINGS = {
    "Analyse": ("analyse",),
    "Make data": ("simulate", "synthesize"),
    "Train": ("train",),
    "Measure and study": ("measure",),
}


@require_safe
def choose_kind(request: HttpRequest, project_id: int) -> HttpResponse:
    get_allowed(request, Project, project_id, Role.EDITOR)
    jobs = offered_jobs().values()
    groups = {heading: [job for job in jobs if job.purpose in purposes] for heading, purposes in HEADINGS.items()}
    return render(request, "runs/choose.html", {"groups": groups})


def _asked(job: Job, earlier: Run | None) -> list[str]:
    """The data and the preset come first."""
    fields = job.settings.model_fields
    needless = set(job.reading_options) & unchanged(job, earlier.settings if earlier else {})

    def place(name: str) -> tuple[bool, bool]:
        stored = stored_input(fields[name])
        return not (stored and (stored.many or fields[name].is_required())), name != "preset"

    return sorted((name for name in fields if name not in needless), key=place)


@require_http_methods(["GET", "HEAD", "POST"])
def new_run(request: HttpRequest, project_id: int, kind: str) -> HttpResponse:
    project = get_allowed(request, Project, project_id, Role.EDITOR)
    if not (job := offered_jobs().get(kind)):
        raise Http404
    again = request.GET.get("again", "")
    same_kind = Run.objects.filter(project=project, kind=kind)
    earlier = get_allowed(request, same_kind, int(again[:18])) if again.isdecimal() else None
    data = request.POST if request.method == "POST" else None
    form = SettingsForm(job, project, data, only=_asked(job, earlier), initial=earlier.settings if earlier else None)
    # A link may fill fields in.
    for name in set(request.GET) & set(form.fields):
        form.initial[name] = form.fields[name].widget.value_from_datadict(request.GET, request.FILES, name)
    gone = form.mark_deleted_inputs()
    launch = LaunchForm(form, data, earlier)
    if data is not None and (made := launch.submit(request)):
        return redirect(made)
    deleted = [used for used in earlier.inputs.all() if (used.field, used.object_id) in gone] if earlier else []
    context = {"job": job, "form": form, "launch": launch, "earlier": earlier, "deleted": deleted}
    return render(request, "runs/new.html", context)

"""Datasets and the sample sets in them."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from engine import samples
from engine.jobs import offers
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Project, Role
from oscweb.charts.samples import samples_figure
from oscweb.charts.theme import figure_response
from oscweb.library import uploads
from oscweb.library.balance import balances
from oscweb.library.datasets import export_response, with_labels
from oscweb.library.deletion import models_from, runs_reading
from oscweb.library.forms import DatasetForm
from oscweb.library.holdings import holdings_of, run_links
from oscweb.library.ids import picked, ticked
from oscweb.library.models import Dataset, SampleSet
from oscweb.library.sources import snapshot_response
from oscweb.library.views.shared import confirm_deletion, reporting_errors
from oscweb.runs.kinds import offered_jobs
from oscweb.runs.models import Run

PAGE_SIZE, LISTED_RUNS = 50, 10


def _add_labelled(dataset: Dataset) -> None:
    dataset.recordings.add(*dataset.project.recording_set.labelled().values_list("pk", flat=True))


def datasets(request: Any, project_id: int) -> HttpResponse:
    project = get_allowed(request, Project, project_id)
    form = DatasetForm(request.POST or None, instance=Dataset(project=project, created_by=request.user))
    if form.is_valid():
        dataset = form.save()
        if "labelled" in request.POST:
            _add_labelled(dataset)
        return redirect(dataset)
    page = Paginator(project.dataset_set.all(), PAGE_SIZE // 2).get_page(request.GET.get("page"))
    context = {
        "page": page,
        "rows": list(zip(page, balances(list(page)), strict=True)),
        "loose": project.sampleset_set.filter(datasets=None),
        "labelled": project.recording_set.labelled().count(),
        "form": form,
        "limits": uploads.limits(),
        "simulators": [job for job in offered_jobs().values() if job.purpose == "simulate"],
    }
    return render(request, "library/datasets.html", context)


def dataset(request: Any, pk: int) -> HttpResponse:
    dataset = get_allowed(request, Dataset, pk)
    form = DatasetForm(request.POST or None, instance=Dataset.objects.get(pk=pk))
    if form.is_valid():
        return redirect(form.save())
    (balance,) = balances([dataset])
    held = holdings_of(dataset, balance)
    links = run_links(dataset, held)
    context = {
        "dataset": dataset,
        "form": form,
        "balance": balance,
        "page": Paginator(with_labels(dataset.recordings.order_by("pk")), PAGE_SIZE).get_page(request.GET.get("page")),
        "sample_sets": dataset.sample_sets.all(),
        "other_sample_sets": dataset.project.sampleset_set.exclude(datasets=dataset),
        "featured_runs": [link for link in links if link.featured],
        "too_few_events": held.recordings and not offers.both_classes(held),
        "fewest_events": offers.FEWEST_EVENTS,
        "other_runs": [link for link in links if not link.featured],
        "runs": runs_reading([dataset])[:LISTED_RUNS],
        "models": models_from([dataset]),
        "limits": uploads.limits(),
    }
    return render(request, "library/dataset.html", context)


@require_POST
def change_members(request: Any, pk: int) -> HttpResponse:
    dataset = get_allowed(request, Dataset, pk)
    dataset.recordings.remove(*ticked(dataset.recordings, request.POST.getlist("remove_recording")))
    dataset.sample_sets.remove(*ticked(dataset.sample_sets, request.POST.getlist("remove_sample_set")))
    if sample_set := picked(dataset.project.sampleset_set, request.POST.get("add_sample_set")):
        dataset.sample_sets.add(sample_set)
    if "add_labelled" in request.POST:
        _add_labelled(dataset)
    return redirect(dataset)


@require_safe
def export(request: Any, pk: int) -> HttpResponseBase:
    dataset = get_allowed(request, Dataset, pk)
    with reporting_errors(request):
        return export_response(dataset, request.GET.get("format", "parquet"))
    return redirect(dataset)


def delete(request: Any, pk: int) -> HttpResponse:
    dataset = get_allowed(request, Dataset, pk, Role.EDITOR)
    return confirm_deletion(
        request, [dataset], dataset.get_absolute_url(), reverse("datasets", args=[dataset.project_id])
    )


@require_safe
def snapshot(request: Any, pk: int) -> HttpResponse:
    return snapshot_response(get_allowed(request, Run, pk))


@require_safe
def sample_set(request: Any, pk: int) -> HttpResponse:
    return render(request, "library/sample_set.html", {"sample_set": get_allowed(request, SampleSet, pk)})


@require_safe
def sample_set_chart(request: Any, pk: int) -> HttpResponse:
    return figure_response(samples_figure(samples.SampleSet.load(get_allowed(request, SampleSet, pk).path)))


def delete_sample_set(request: Any, pk: int) -> HttpResponse:
    row = get_allowed(request, SampleSet, pk, Role.EDITOR)
    return confirm_deletion(request, [row], row.get_absolute_url(), reverse("datasets", args=[row.project_id]))

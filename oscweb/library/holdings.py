"""The runs that a dataset's page offers: those that its contents can serve."""

from dataclasses import dataclass

from django.urls import reverse

from engine.jobs.offers import Holdings
from engine.settings import stored_input
from oscweb.library.balance import Balance
from oscweb.library.models import Dataset, Label, SampleSet
from oscweb.runs.forms import as_text
from oscweb.runs.kinds import offered_jobs


@dataclass(frozen=True)
class RunLink:
    title: str
    # Of the job's form, filled in.
    url: str
    featured: bool


def holdings_of(dataset: Dataset, balance: Balance) -> Holdings:
    real = {name: balance.labels.get(name, 0) for name in SampleSet.CLASSES}
    synthetic, wideband_samples = dict.fromkeys(real, 0), 0
    for sample_set in dataset.sample_sets.all():
        if sample_set.layout == "buses":
            wideband_samples += sample_set.samples
            continue
        for name, count in sample_set.by_class.items():
            (synthetic if sample_set.origin == "synthetic" else real)[name] += count
    sources = Label.objects.filter(recording__datasets=dataset, deleted=False).exclude(source_bus="")
    source_buses = sources.order_by().values("source_bus").distinct().count()
    return Holdings(balance.recordings, real, synthetic, wideband_samples, source_buses)


def run_links(dataset: Dataset, held: Holdings) -> list[RunLink]:
    links = []
    for job in sorted(offered_jobs().values(), key=lambda job: job.title):
        inputs = {name: stored_input(field) for name, field in job.settings.model_fields.items()}
        for offer in job.offers(held) if job.offers else []:
            field = next(name for name, stored in inputs.items() if stored and stored.kind == "dataset")
            query = {field: str(dataset.pk)} | {name: as_text(value) for name, value in offer.settings.items()}
            url = reverse("run-new", args=[dataset.project_id, job.name], query=query)
            links.append(RunLink(job.title, url, offer.featured))
    return links

"""How many labels, samples and events of each class a dataset holds."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import prefetch_related_objects

from oscweb.library.datasets import by_event
from oscweb.library.models import Dataset, Label, Recording, SampleSet


@dataclass(frozen=True)
class Balance:
    """Labels on recordings, and samples in sample sets, by class."""

    recordings: int
    labels: dict[str, int]
    samples: dict[str, int]
    origins: list[str]
    events: int
    unlabelled_recordings: int
    disputed_labels: int

    @property
    def label_count(self) -> int:
        return sum(self.labels.values())

    @property
    def sample_count(self) -> int:
        return sum(self.samples.values())


def _tallies(datasets: Sequence[Dataset]) -> dict[int, Counter[str]]:
    """For each labelled recording, the counts of its labels' verdicts, of "event" and of "disputed"."""
    labels = defaultdict(list)
    for label in Label.objects.filter(recording__in=Recording.objects.filter(datasets__in=datasets), deleted=False):
        labels[label.recording_id].append(label)
    tallies = {}
    for recording_id, own in labels.items():
        usable = list(by_event(own))
        tally = Counter(label.verdict for _, label in usable)
        tally["event"] = len({event_start_s for event_start_s, _ in usable})
        tally["disputed"] = len(own) - len(usable)
        tallies[recording_id] = tally
    return tallies


def balances(datasets: Sequence[Dataset]) -> list[Balance]:
    """In three queries, however many datasets and recordings there are."""
    prefetch_related_objects(datasets, "sample_sets")
    tallies, held = _tallies(datasets), defaultdict(list)
    links = Dataset.recordings.through.objects.filter(dataset__in=datasets)
    for dataset_id, recording_id in links.values_list("dataset", "recording"):
        held[dataset_id].append(recording_id)

    def balance(dataset: Dataset) -> Balance:
        recording_ids, sample_sets = held[dataset.pk], dataset.sample_sets.all()
        counts: Counter[str] = Counter()
        for pk in recording_ids:
            counts.update(tallies.get(pk, {}))
        return Balance(
            recordings=len(recording_ids),
            labels={verdict: counts[verdict] for verdict in Label.Verdict.values},
            samples={name: sum(getattr(row, name) for row in sample_sets) for name in SampleSet.CLASSES},
            origins=sorted({row.origin for row in sample_sets}),
            events=counts["event"] + sum(row.events for row in sample_sets),
            unlabelled_recordings=sum(pk not in tallies for pk in recording_ids),
            disputed_labels=counts["disputed"],
        )

    return list(map(balance, datasets))

from typing import Any

from django.db import transaction
from django.db.models import Prefetch
from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_field
from rest_framework import mixins, serializers
from rest_framework.decorators import action, api_view
from rest_framework.request import Request
from rest_framework.response import Response

from oscweb.accounts.access import default_project, get_allowed
from oscweb.api import ProjectField, StrictSerializer, author
from oscweb.library.api import shared
from oscweb.library.balance import balances
from oscweb.library.datasets import EXPORT_FORMATS, export_response
from oscweb.library.deletion import models_from
from oscweb.library.filters import NamedFilter, SampleSetFilter
from oscweb.library.models import Dataset, Recording, SampleSet
from oscweb.library.sources import snapshot_response
from oscweb.runs.models import Run


class BalanceSerializer(serializers.Serializer):
    labels = serializers.DictField(child=serializers.IntegerField(), help_text="On recordings, by verdict.")
    samples = serializers.DictField(child=serializers.IntegerField(), help_text="In sample sets, by class.")
    events = serializers.IntegerField()
    unlabelled_recordings = serializers.IntegerField()
    disputed_labels = serializers.IntegerField(help_text="They overlap and disagree, so runs leave them out.")


class MembersSerializer(StrictSerializer):
    recordings = shared.RowsField(Recording, required=False)
    sample_sets = shared.RowsField(SampleSet, required=False)


class DatasetSerializer(MembersSerializer, serializers.ModelSerializer):
    created_by = author()

    class Meta:
        model = Dataset
        fields = ["id", "project", "name", "description", "recordings", "sample_sets", "created_by", "created_at"]
        read_only_fields = ["project"]

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        if not self.instance and "project" not in given:
            given["project"] = default_project(self.context["request"].user)
        shared.in_project(self.instance.project if self.instance else given["project"], given)
        return given


class NewDatasetSerializer(DatasetSerializer):
    project = ProjectField(required=False, help_text="Your default project unless given.")


class DatasetDetailSerializer(DatasetSerializer):
    balance = serializers.SerializerMethodField()
    models = serializers.SerializerMethodField(help_text="The trained models that came from it.")

    class Meta(DatasetSerializer.Meta):
        fields = [*DatasetSerializer.Meta.fields, "balance", "models"]

    @extend_schema_field(BalanceSerializer)
    def get_balance(self, dataset: Dataset) -> object:
        return BalanceSerializer(balances([dataset])[0]).data

    def get_models(self, dataset: Dataset) -> list[int]:
        return [model.pk for model in models_from([dataset])]


class Datasets(mixins.CreateModelMixin, mixins.UpdateModelMixin, shared.StoredViewSet):
    queryset = Dataset.objects.select_related("created_by").prefetch_related(
        Prefetch("recordings", Recording.objects.only("pk")), "sample_sets"
    )
    filterset_class = NamedFilter

    def get_serializer_class(self) -> Any:
        return {"list": DatasetSerializer, "create": NewDatasetSerializer}.get(self.action, DatasetDetailSerializer)

    def perform_create(self, serializer: Any) -> None:
        serializer.save(created_by=self.request.user)

    @transaction.atomic
    def _change_members(self, how: str) -> Response:
        dataset, given = self.get_object(), shared.checked(MembersSerializer, self.request)
        shared.in_project(dataset.project, given)
        for name, rows in given.items():
            getattr(getattr(dataset, name), how)(*rows)
        return self.retrieve(self.request)

    @extend_schema(request=MembersSerializer)
    @action(["post"], detail=True)
    def add(self, request: Request, pk: str) -> Response:
        return self._change_members("add")

    @extend_schema(request=MembersSerializer)
    @action(["post"], detail=True)
    def remove(self, request: Request, pk: str) -> Response:
        """Take recordings or sample sets out. They stay in the project."""
        return self._change_members("remove")

    @extend_schema(
        parameters=[OpenApiParameter("format", enum=EXPORT_FORMATS, default=EXPORT_FORMATS[0])],
        responses={(200, "*/*"): OpenApiTypes.BINARY},
    )
    @action(detail=True)
    def export(self, request: Request, pk: str) -> HttpResponseBase:
        """Its recordings, labels and samples in one file. Upload the file to import it."""
        return export_response(self.get_object(), request.query_params.get("format", EXPORT_FORMATS[0]))


class SampleSetSerializer(serializers.ModelSerializer):
    created_by = author()

    class Meta:
        model = SampleSet
        fields = read_only_fields = [
            *["id", "project", "name", "origin", "layout", "rate_hz", "duration_s", "samples", "forced", "natural"],
            *["events", "run", "upload", "datasets", "created_by", "created_at"],
        ]


class SampleSets(shared.StoredViewSet):
    queryset = SampleSet.objects.select_related("created_by").prefetch_related("datasets")
    serializer_class = SampleSetSerializer
    filterset_class = SampleSetFilter


@extend_schema(responses=OpenApiTypes.OBJECT)
@api_view()
def snapshot(request: Request, pk: int) -> HttpResponseBase:
    """The exact recordings, labels and sample sets that a run was given, under the setting that named them."""
    return snapshot_response(get_allowed(request, Run, pk))

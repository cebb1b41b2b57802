from http import HTTPStatus
from typing import Any

from django.db.models import QuerySet
from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from oscweb.api import AllowedField, Conflict, ProjectField, ProjectViewSet, StrictSerializer
from oscweb.library import labelling
from oscweb.library.api import shared
from oscweb.library.filters import LabelFilter
from oscweb.library.label_files import FORMATS, export_labels
from oscweb.library.label_import import OUTCOMES, import_labels
from oscweb.library.label_undo import BuiltOn, last_action
from oscweb.library.models import Label, LabelChange, Recording

MAX_AT_ONCE = 10_000


class VersionSerializer(StrictSerializer):
    version = serializers.IntegerField(
        min_value=1,
        max_value=2**31 - 1,
        required=False,
        help_text="The version that you read. If someone has changed the same fields since, the answer is 409.",
    )


class LabelSerializer(StrictSerializer, serializers.ModelSerializer):
    recording = AllowedField(queryset=Recording.objects.all())
    channels = shared.texts(required=False, help_text="None means all of them.")

    class Meta:
        model = Label
        fields = ["id", "recording", *Label.CONTENT, "author", "origin", "imported", "version", "deleted"]

    def create(self, given: dict[str, Any]) -> Label:
        return labelling.add_label(user=self.context["request"].user, **given)


class LabelEditSerializer(VersionSerializer, LabelSerializer):
    recording = serializers.PrimaryKeyRelatedField(read_only=True)

    def update(self, label: Label, changes: dict[str, Any]) -> Label:
        # A whole label that is sent back changes what was edited in it; fields that are sent alone are all meant.
        meant = () if changes.keys() >= set(Label.CONTENT) else changes.keys()
        return labelling.change_label(
            label, self.context["request"].user, meant=meant, **{"version": label.version} | changes
        )


class LabelChangeSerializer(serializers.ModelSerializer):
    user = serializers.CharField(source="user.username", allow_null=True)
    action = serializers.CharField()
    before = serializers.DictField()
    after = serializers.DictField()

    class Meta:
        model = LabelChange
        fields = ["version", "action", "user", "created_at", "before", "after"]


class BulkSerializer(StrictSerializer):
    recordings = shared.RowsField(Recording, max_length=MAX_AT_ONCE)
    verdict = serializers.ChoiceField(Label.Verdict.values, default=None, help_text="The model's unless given.")


class UndoSerializer(StrictSerializer):
    project = ProjectField()
    skip = serializers.BooleanField(default=False, help_text="Leave the latest action, and undo the one before it.")


class ImportedLabelSerializer(LabelSerializer):
    outcome = serializers.ChoiceField(OUTCOMES)

    class Meta(LabelSerializer.Meta):
        fields = [*LabelSerializer.Meta.fields, "outcome"]


class LabelFileSerializer(StrictSerializer):
    project = ProjectField()
    file = serializers.FileField()


class Labels(
    mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.CreateModelMixin, mixins.UpdateModelMixin, ProjectViewSet
):
    queryset = Label.objects.select_related("recording")
    filterset_class = LabelFilter
    http_method_names = shared.StoredViewSet.http_method_names

    def get_queryset(self) -> QuerySet:
        return super().get_queryset().filter(**{} if self.action == "history" else {"deleted": False})

    def get_serializer_class(self) -> Any:
        return LabelEditSerializer if self.action == "partial_update" else LabelSerializer

    def handle_exception(self, error: Exception) -> Response:
        conflicts = isinstance(error, labelling.EditConflict | BuiltOn)
        return super().handle_exception(Conflict(str(error)) if conflicts else error)

    @extend_schema(parameters=[VersionSerializer])
    def destroy(self, request: Request, pk: str) -> Response:
        """Its history stays, and undo brings it back."""
        label = self.get_object()
        version = shared.checked(VersionSerializer, request, request.query_params).get("version", label.version)
        labelling.change_label(label, request.user, version, deleted=True)
        return Response(status=HTTPStatus.NO_CONTENT)

    @extend_schema(responses=LabelChangeSerializer(many=True), filters=False)
    @action(detail=True)
    def history(self, request: Request, pk: str) -> Response:
        """Newest first, also for a label that was deleted."""
        changes = self.paginate_queryset(self.get_object().history.select_related("user"))
        return self.get_paginated_response(LabelChangeSerializer(changes, many=True).data)

    @extend_schema(request=BulkSerializer, responses={201: LabelSerializer(many=True)}, filters=False)
    @action(["post"], detail=False, pagination_class=None)
    def bulk(self, request: Request) -> Response:
        """Label each recording's strongest event, or all of it where it has none. Those with a label are skipped."""
        labels = labelling.label_recordings(user=request.user, **shared.checked(BulkSerializer, request))
        return Response(LabelSerializer(labels, many=True).data, HTTPStatus.CREATED)

    @extend_schema(request=UndoSerializer, responses=LabelSerializer(many=True), filters=False)
    @action(["post"], detail=False, pagination_class=None)
    def undo(self, request: Request) -> Response:
        """Take back your latest action on the project's labels. If a colleague has built on it, the answer is 409."""
        given = shared.checked(UndoSerializer, request)
        if given["skip"]:
            last_action(request.user, given["project"]).leave()
        return Response(LabelSerializer(last_action(request.user, given["project"]).undo(), many=True).data)

    @extend_schema(
        request={MultiPartParser.media_type: LabelFileSerializer},
        responses={201: ImportedLabelSerializer(many=True)},
        filters=False,
    )
    @action(["post"], detail=False, url_path="import", pagination_class=None)
    def import_file(self, request: Request) -> Response:
        """All the labels in a CSV or JSON file or, if one is wrong, none. Those that are here already are updated."""
        imported = import_labels(user=request.user, **shared.checked(LabelFileSerializer, request))
        rows = zip(LabelSerializer(imported.labels, many=True).data, imported.outcomes, strict=True)
        return Response([row | {"outcome": outcome} for row, outcome in rows], HTTPStatus.CREATED)

    @extend_schema(
        parameters=[OpenApiParameter("format", enum=FORMATS, default=FORMATS[0])],
        responses={
            (200, "text/csv"): OpenApiTypes.STR,
            (200, "application/json"): {"type": "array", "items": {"type": "object"}},
        },
        filters=True,
    )
    @action(detail=False, pagination_class=None)
    def export(self, request: Request) -> HttpResponseBase:
        """The labels that the filters choose, as a file that `import` takes."""
        return export_labels(self.filter_queryset(self.get_queryset()), request.query_params.get("format", FORMATS[0]))

from http import HTTPStatus
from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from engine.diagnosis_results import DiagnosedEvent
from oscweb.api import ProjectViewSet, StrictSerializer
from oscweb.library.api.shared import checked
from oscweb.library.api.uploads import UploadSerializer
from oscweb.library.models import Recording
from oscweb.monitoring import log
from oscweb.monitoring.api.shared import EngineField, ListedViewSet
from oscweb.monitoring.filters import LogFilter
from oscweb.monitoring.listing import groups_of, log_csv
from oscweb.monitoring.models import LoggedEvent
from oscweb.monitoring.owner_report import owner_report_response, terminals_of


class LoggedEventSerializer(serializers.ModelSerializer):
    summary = serializers.CharField()
    has_excerpt = serializers.SerializerMethodField()

    class Meta:
        model = LoggedEvent
        exclude = ["details", "excerpt"]

    def get_has_excerpt(self, entry: LoggedEvent) -> bool:
        return bool(entry.excerpt)


class LoggedEventDetailSerializer(LoggedEventSerializer):
    details = EngineField(DiagnosedEvent)

    class Meta(LoggedEventSerializer.Meta):
        exclude = ["excerpt"]


class EventGroupSerializer(serializers.Serializer):
    project = serializers.IntegerField()
    group = serializers.IntegerField()
    count = serializers.IntegerField()
    mean_frequency_hz = serializers.FloatField()
    first = serializers.DateTimeField()
    last = serializers.DateTimeField()
    latest_entry = serializers.IntegerField()


class LoggedEvents(mixins.DestroyModelMixin, ListedViewSet):
    """The event log: what uploads, scans and monitors have found, the latest first."""

    queryset = LoggedEvent.objects.defer("details")
    filterset_class = LogFilter

    def get_serializer_class(self) -> Any:
        return LoggedEventDetailSerializer if self.detail else LoggedEventSerializer

    def perform_destroy(self, instance: LoggedEvent) -> None:
        log.forget(instance)

    @extend_schema(responses=EventGroupSerializer(many=True), filters=True)
    @action(["get"], detail=False)
    def groups(self, request: Request) -> Response:
        """Repeats of one oscillation, summed up; the most frequent first."""
        return self.page(groups_of(self.filter_queryset(self.get_queryset())), EventGroupSerializer)

    @extend_schema(responses={(200, "text/csv"): OpenApiTypes.STR}, filters=True)
    @action(["get"], detail=False)
    def export(self, request: Request) -> Any:
        """The log as CSV."""
        return log_csv(self.filter_queryset(self.get_queryset()))

    @extend_schema(responses={(200, "text/csv"): OpenApiTypes.STR})
    @action(["get"], detail=True)
    def excerpt(self, request: Request, pk: str) -> Any:
        """The data around the event, as a CSV file that OscWeb reads."""
        return log.excerpt_response(self.get_object())

    @extend_schema(request=None, responses={202: UploadSerializer})
    @action(["post"], detail=True)
    def open(self, request: Request, pk: str) -> Response:
        """Make its excerpt a recording, to label, report and train on. Doing so again gives the same upload."""
        upload = log.open_excerpt(self.get_object(), request.user)
        return Response(UploadSerializer(upload, context={"request": request}).data, HTTPStatus.ACCEPTED)


class OwnerReportSerializer(StrictSerializer):
    terminals = serializers.ListField(child=serializers.CharField(trim_whitespace=False), allow_empty=False)
    event = serializers.IntegerField(default=0, min_value=0, help_text="Its rank in the diagnosis; 0 is the strongest.")
    note = serializers.CharField(default="", allow_blank=True, max_length=5000)


class OwnerReports(ProjectViewSet):
    queryset = Recording.objects.all()
    pagination_class = None

    @extend_schema(responses={200: {"type": "array", "items": {"type": "string"}}})
    def terminals(self, request: Request, pk: int) -> Response:
        """The names of the terminals that a report for a plant's owner can hold."""
        return Response(list(terminals_of(self.get_object())))

    @extend_schema(parameters=[OwnerReportSerializer], responses={(200, "text/html"): OpenApiTypes.STR})
    def report(self, request: Request, pk: int) -> Any:
        """A report for a plant's owner, which holds only the given terminals."""
        recording, given = self.get_object(), checked(OwnerReportSerializer, request, request.query_params)
        return owner_report_response(recording, given["event"], given["terminals"], given["note"])

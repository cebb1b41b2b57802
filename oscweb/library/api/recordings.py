from http import HTTPStatus
from typing import Any

from django.db import transaction
from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from engine.recording import Quantity
from engine.signals.readiness import TerminalState, terminal_states
from oscweb.api import Conflict, StrictSerializer, author
from oscweb.library.api import shared
from oscweb.library.api.events import EventSerializer
from oscweb.library.channel_maps import check_map, map_response
from oscweb.library.diagnoses import choose_models, diagnose
from oscweb.library.filters import OrderedRecordingFilter
from oscweb.library.grids import checked_matches, choose_grid, match_rows
from oscweb.library.models import Recording
from oscweb.library.report import report_response
from oscweb.library.uploads import read_again
from oscweb.library.viewer import MAX_CHANNELS, View, thinned
from oscweb.runs.models import State
from oscweb.runs.result_schemas import JobResultSerializer
from oscweb.runs.serializers import RunSerializer


class ChannelSerializer(serializers.Serializer):
    name = serializers.CharField()
    quantity = serializers.ChoiceField([quantity.value for quantity in Quantity])
    unit = serializers.CharField()
    bus = serializers.CharField(allow_null=True)
    branch = serializers.CharField(allow_null=True)
    phase = serializers.CharField(help_text="Or the sequence; empty where nothing says.")
    between = serializers.CharField(help_text="Of a voltage: LL for line to line, LN for phase to ground, or empty.")
    reversed = serializers.BooleanField(help_text="Its file counts it as entering its bus, so it was turned round.")
    derived = serializers.BooleanField()


class TerminalSerializer(serializers.Serializer):
    bus = serializers.CharField(allow_null=True)
    branch = serializers.CharField(allow_null=True)
    lacks_for_power = serializers.CharField(allow_null=True)
    lacks_for_source = serializers.CharField(allow_null=True)


class FindingSerializer(serializers.Serializer):
    kind = serializers.CharField()
    message = serializers.CharField()
    channel = serializers.CharField(allow_null=True)
    start_s = serializers.FloatField(allow_null=True)
    end_s = serializers.FloatField(allow_null=True)


class RecordingSerializer(StrictSerializer, serializers.ModelSerializer):
    created_by = author()
    grid = shared.GridField()
    localizer = shared.localizer()
    state = serializers.ChoiceField(
        State.values, source="latest_run.state", read_only=True, allow_null=True, help_text="Of its latest run."
    )

    class Meta:
        model = Recording
        read_only_fields = [
            *["id", "project", "upload", "digest", "samples", "channel_count", "rate_hz", "start_s", "end_s"],
            *["start_time", "latest_run", "diagnosis", "verdict", "frequency_hz", "certainty", "datasets"],
        ]
        fields = [*read_only_fields, "name", "state", "grid", "localizer", "created_by", "created_at"]
        validators: list[Any] = []


class RecordingDetailSerializer(RecordingSerializer):
    events = EventSerializer(many=True, read_only=True)
    channels = ChannelSerializer(source="signal.channels", many=True, read_only=True)
    terminals = serializers.SerializerMethodField(help_text="Where currents and powers are measured.")
    findings = FindingSerializer(
        source="signal.findings", many=True, read_only=True, help_text="On the data's quality."
    )
    options = shared.OptionsField(required=False, help_text="Changing these reads the kept upload again.")
    matches = serializers.DictField(
        child=serializers.CharField(allow_blank=True),
        required=False,
        help_text="Corrections: the grid's bus or branch for a meter's, or an empty text to leave the meter out.",
    )

    class Meta(RecordingSerializer.Meta):
        fields = [
            *RecordingSerializer.Meta.fields,
            "events",
            "channels",
            "terminals",
            "findings",
            "options",
            "matches",
            "conclusions",
        ]

    @extend_schema_field(TerminalSerializer(many=True))
    def get_terminals(self, recording: Recording) -> list[TerminalState]:
        return terminal_states(recording.signal.channels)

    @transaction.atomic
    def update(self, recording: Recording, changes: dict[str, Any]) -> Recording:
        user = self.context["request"].user
        shared.in_project(recording.project, changes)
        models = {name: changes.pop(name) for name in ("grid", "localizer", "matches") if name in changes}
        if "grid" in models:
            models["grid"] = choose_grid(recording.project, user, models["grid"]) if models["grid"] else None
        checked_matches(recording, models.get("grid", recording.grid), models.get("matches", {}))
        choose_models(recording, user, **models)
        if (options := changes.pop("options", recording.options)) != recording.options:
            check_map(recording, options)
            read_again(recording, user, options)
        Recording.objects.filter(pk=recording.pk).update(**changes)
        recording.refresh_from_db()
        return recording


class ScopeSerializer(StrictSerializer):
    start_s = serializers.FloatField(required=False, allow_null=True)
    end_s = serializers.FloatField(required=False, allow_null=True)
    low_hz = serializers.FloatField(required=False)
    high_hz = serializers.FloatField(required=False, allow_null=True)
    channels = shared.texts(required=False)
    detector = serializers.IntegerField(required=False, min_value=1, help_text="The project's default unless given.")


class DiagnosisSerializer(JobResultSerializer):
    kind = "diagnose"


class ViewSerializer(StrictSerializer):
    channels = serializers.ListField(
        child=serializers.IntegerField(min_value=0), min_length=1, max_length=MAX_CHANNELS, help_text="Places, from 0."
    )
    start_s = serializers.FloatField(required=False)
    end_s = serializers.FloatField(required=False)


class WaveformsSerializer(serializers.Serializer):
    time_s = serializers.ListField(child=serializers.FloatField())
    values = serializers.ListField(child=serializers.ListField(child=serializers.FloatField()))


class MatchSerializer(serializers.Serializer):
    meter = serializers.CharField()
    kind = serializers.ChoiceField(["bus", "branch"])
    match = serializers.CharField(allow_null=True)


class Recordings(mixins.UpdateModelMixin, shared.StoredViewSet):
    queryset = Recording.objects.select_related("created_by", "latest_run", "grid").prefetch_related("datasets")
    filterset_class = OrderedRecordingFilter

    def get_serializer_class(self) -> Any:
        return RecordingSerializer if self.action == "list" else RecordingDetailSerializer

    @extend_schema(request=ScopeSerializer, responses={202: RunSerializer})
    @action(["post"], detail=True)
    def diagnose(self, request: Request, pk: str) -> Response:
        """Diagnose it again: all of it, or a span, a band and some channels."""
        run = diagnose(self.get_object(), request.user, shared.checked(ScopeSerializer, request))
        return Response(RunSerializer(run).data, HTTPStatus.ACCEPTED)

    @extend_schema(responses=DiagnosisSerializer)
    @action(detail=True)
    def diagnosis(self, request: Request, pk: str) -> Response:
        """What `oscweb diagnose --json` prints. It is 409 while a diagnosis is under way, or if none succeeded."""
        recording = self.get_object()
        if (run := recording.latest_run) and run.is_active:
            raise Conflict(f"Run {run.pk} is still working on it.")
        if recording.diagnosis is None:
            raise Conflict(f"It has no diagnosis. {run.error if run else ''}".strip())
        return Response(recording.diagnosis.result)

    @extend_schema(parameters=[ViewSerializer], responses=WaveformsSerializer)
    @action(detail=True)
    def waveforms(self, request: Request, pk: str) -> Response:
        """The samples of a span or, where there are over 2,000, the minimum and maximum of each short stretch."""
        recording = self.get_object()
        time_s, values = thinned(recording, View.parse(shared.checked(ViewSerializer, request, request.query_params)))
        return Response({"time_s": time_s.tolist(), "values": values.tolist()})

    @extend_schema(responses=MatchSerializer(many=True), filters=False)
    @action(detail=True, pagination_class=None)
    def match(self, request: Request, pk: str) -> Response:
        """What each metered bus and branch is in the recording's grid."""
        recording = self.get_object()
        return Response(match_rows(recording, recording.grid, recording.matches) if recording.grid else [])

    @extend_schema(responses={(200, "text/csv"): OpenApiTypes.STR})
    @action(detail=True, url_path="channel-map")
    def channel_map(self, request: Request, pk: str) -> HttpResponseBase:
        """What was understood of each channel, as the CSV table that the option `channel_map` takes."""
        return map_response(self.get_object())

    @extend_schema(responses={(200, "text/html"): OpenApiTypes.STR})
    @action(detail=True)
    def report(self, request: Request, pk: str) -> HttpResponseBase:
        """The event report, as one self-contained HTML file."""
        return report_response(self.get_object(), request.user)

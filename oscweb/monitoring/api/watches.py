"""Scans, monitors, and the names of the modes that they track."""

from copy import copy
from http import HTTPStatus
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from engine.modes.results import ModeTrack
from engine.streams.results import Glance
from oscweb.api import AllowedField, StrictSerializer, author
from oscweb.library.api.shared import OptionsField, checked, in_project
from oscweb.library.models import Grid
from oscweb.monitoring import monitors, places, scans
from oscweb.monitoring.api.shared import EngineField, ListedViewSet, OwnedSerializer
from oscweb.monitoring.models import Minute, Monitor, NamedMode, Problem, Scan
from oscweb.monitoring.modes import tracks_of
from oscweb.monitoring.places import passing
from oscweb.runs.api.waiting import WaitingViewSet
from oscweb.runs.models import State

_ADMINISTRATORS_SEE = "Null to all but administrators."


class DataProblemSerializer(serializers.ModelSerializer):
    class Meta:
        model = Problem
        fields = ["created_at", "file", "message"]


class ModesSerializer(serializers.Serializer):
    modes = EngineField(list[ModeTrack])


class ScanSerializer(OwnedSerializer):
    folder = serializers.CharField(max_length=1000, allow_null=True, help_text=f"On the server. {_ADMINISTRATORS_SEE}")
    options = OptionsField(required=False)
    parts = serializers.IntegerField(
        min_value=1,
        max_value=scans.MOST_PARTS,
        write_only=True,
        required=False,
        help_text="How many runs to split it into; one for each training worker unless given.",
    )
    grid = AllowedField(queryset=Grid.objects.all(), required=False, allow_null=True)
    runs = serializers.SerializerMethodField()
    state = serializers.ChoiceField(State.values, read_only=True)
    progress = serializers.FloatField(read_only=True)
    error = serializers.CharField(read_only=True)
    created_by = author()
    for_administrators = ("folder",)

    class Meta:
        model = Scan
        exclude = ["lease_ends_at"]

    def get_runs(self, scan: Scan) -> list[int]:
        return [run.pk for run in scan.runs if run]

    def validate_folder(self, folder: str | None) -> str:
        return passing(places.checked_folder, folder or "")

    def create(self, given: dict[str, Any]) -> Scan:
        in_project(given["project"], given)
        parts = given.pop("parts", None)
        return scans.start(Scan(**given, created_by=self.context["request"].user), parts)


class OpenedEventsSerializer(serializers.Serializer):
    dataset = serializers.IntegerField()
    left = serializers.IntegerField(help_text=f"One call opens {scans.OPENED_AT_ONCE}. Repeat it for these.")


class Scans(mixins.DestroyModelMixin, WaitingViewSet, ListedViewSet):
    """Scans of folders on the server. Their events are in the log, under `?scan=ID`, and outlive them."""

    queryset = Scan.objects.select_related("created_by").prefetch_related("parts__run")
    serializer_class = ScanSerializer
    administered = ("create", "resume")
    unfinished = staticmethod(scans.unfinished)

    @extend_schema(responses={202: ScanSerializer})
    def create(self, request: Request) -> Response:
        """Start a scan. Only an administrator may."""
        serializer = self.get_serializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        serializer.save()
        return Response(serializer.data, HTTPStatus.ACCEPTED)

    def perform_destroy(self, instance: Scan) -> None:
        scans.delete(instance)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        """Stop the parts that have not finished."""
        scans.cancel(self.get_object())
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def resume(self, request: Request, pk: str) -> Response:
        """Run again the parts that failed or were cancelled."""
        scans.resume(self.get_object())
        return self.retrieve(request)

    @extend_schema(request=None, responses={202: OpenedEventsSerializer})
    @action(["post"], detail=True)
    def open(self, request: Any, pk: str) -> Response:
        """Make recordings of its events, in one dataset, to label and train on."""
        dataset, left = scans.open_events(self.get_object(), request.user)
        return Response({"dataset": dataset.pk, "left": left}, HTTPStatus.ACCEPTED)

    @extend_schema(responses=ModesSerializer)
    @action(["get"], detail=True)
    def modes(self, request: Request, pk: str) -> Response:
        """Each mode's frequency and damping over time, under the project's names."""
        scan = self.get_object()
        return Response({"modes": tracks_of(scan.project_id, scan.estimates.all(), thinned=False)})

    @extend_schema(responses=DataProblemSerializer(many=True), filters=False)
    @action(["get"], detail=True)
    def problems(self, request: Request, pk: str) -> Response:
        """The files that were missing, repeated or unreadable."""
        return self.page(self.get_object().problems.all(), DataProblemSerializer)


class MonitorSerializer(OwnedSerializer):
    source = serializers.CharField(
        max_length=1000, allow_null=True, help_text=f"A stream's address or a folder's path. {_ADMINISTRATORS_SEE}"
    )
    options = OptionsField(required=False)
    enabled = serializers.BooleanField(default=True)
    kind = serializers.CharField(read_only=True, help_text="stream or folder.")
    state = serializers.CharField(read_only=True, help_text="receiving, waiting, silent or paused.")
    problem = serializers.CharField(source="trouble", read_only=True)
    counts = serializers.DictField(child=serializers.IntegerField(), read_only=True)
    created_by = author()
    for_administrators = ("source",)

    class Meta:
        model = Monitor
        exclude = ["key", "token", "lease_ends_at", "seen_until_s"]

    def validate_source(self, source: str | None) -> str:
        return passing(places.checked_source, source or "")

    def create(self, given: dict[str, Any]) -> Monitor:
        return monitors.save(Monitor(**given, created_by=self.context["request"].user))

    def update(self, monitor: Monitor, given: dict[str, Any]) -> Monitor:
        for name, value in given.items():
            setattr(monitor, name, value)
        return monitors.save(monitor)


class MinuteSerializer(serializers.ModelSerializer):
    rms = serializers.ListField(child=serializers.FloatField(allow_null=True), help_text="By band, the lowest first.")

    class Meta:
        model = Minute
        fields = ["time", "rms", "unit", "received_percent"]


class LiveSerializer(serializers.Serializer):
    live = EngineField(Glance | None)


class DaysSerializer(StrictSerializer):
    days = serializers.IntegerField(default=1, min_value=1, max_value=3660, help_text="Back from the latest data.")


class Monitors(mixins.CreateModelMixin, mixins.UpdateModelMixin, mixins.DestroyModelMixin, ListedViewSet):
    """Only an administrator adds, changes or deletes a monitor. Its events are in the log, under `?monitor=ID`."""

    queryset = Monitor.objects.select_related("created_by")
    serializer_class = MonitorSerializer
    administered = ("create", "partial_update", "destroy")

    def perform_destroy(self, instance: Monitor) -> None:
        monitors.delete(instance)

    def _switch(self, enabled: bool) -> Response:
        monitor = self.get_object()
        monitor.enabled = enabled
        return Response(self.get_serializer(monitors.save(monitor)).data)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def pause(self, request: Request, pk: str) -> Response:
        """Stop following. Its open alerts are cleared."""
        return self._switch(False)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def resume(self, request: Request, pk: str) -> Response:
        """Follow again."""
        return self._switch(True)

    @extend_schema(responses=LiveSerializer)
    @action(["get"], detail=True)
    def live(self, request: Request, pk: str) -> Response:
        """The last minutes, band RMS and the data's health; null until data has come."""
        return Response({"live": self.get_object().glance})

    @extend_schema(parameters=[DaysSerializer], responses=ModesSerializer)
    @action(["get"], detail=True)
    def modes(self, request: Request, pk: str) -> Response:
        """Each mode's frequency and damping over time, under the project's names."""
        monitor, days = self.get_object(), checked(DaysSerializer, request, request.query_params)["days"]
        estimates = monitors.last_days(monitor.estimates.all(), days)
        return Response({"modes": tracks_of(monitor.project_id, estimates, thinned=False)})

    @extend_schema(responses=MinuteSerializer(many=True), filters=False)
    @action(["get"], detail=True)
    def minutes(self, request: Request, pk: str) -> Response:
        """Band RMS and the share of the data that came, by the minute; the latest first."""
        return self.page(self.get_object().minutes.reverse(), MinuteSerializer)

    @extend_schema(responses=DataProblemSerializer(many=True), filters=False)
    @action(["get"], detail=True)
    def problems(self, request: Request, pk: str) -> Response:
        """What was wrong with the data; the latest first."""
        return self.page(self.get_object().problems.reverse(), DataProblemSerializer)


class NamedModeSerializer(OwnedSerializer):
    created_by = author()

    class Meta:
        model = NamedMode
        fields = ["id", "project", "name", "low_hz", "high_hz", "created_by", "created_at"]

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        mode: Any = copy(self.instance) or NamedMode()
        for name, value in given.items():
            setattr(mode, name, value)
        mode.clean()
        return given if self.instance else given | {"created_by": self.context["request"].user}


class NamedModes(mixins.CreateModelMixin, mixins.UpdateModelMixin, mixins.DestroyModelMixin, ListedViewSet):
    """A mode that is found within a named band goes by that name, in all of the project's scans and monitors."""

    queryset = NamedMode.objects.select_related("created_by")
    serializer_class = NamedModeSerializer

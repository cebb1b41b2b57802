from http import HTTPStatus
from typing import Any

from django.db.models import QuerySet
from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, inline_serializer
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from oscweb.api import Conflict, IdFilter, ProjectFilter, ProjectViewSet
from oscweb.runs import lifecycle, tracking
from oscweb.runs.api.requests import NewRun, NewSweep
from oscweb.runs.api.waiting import WaitingViewSet
from oscweb.runs.kinds import offered_job
from oscweb.runs.models import ACTIVE, Comment, Run, Sweep
from oscweb.runs.serializers import CommentSerializer, RunDetailSerializer, RunSerializer, SweepSerializer
from oscweb.runs.submission import KeyReused, submit, submit_sweep
from oscweb.runs.uploads import earlier_uploads

IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    {"type": "string", "maxLength": 200},
    OpenApiParameter.HEADER,
    description="Repeating a request under the same key gives the first run back, and starts no other.",
)
COMPARISON = inline_serializer(
    "Comparison",
    {
        "runs": RunSerializer(many=True),
        "differing_settings": serializers.ListField(child=serializers.CharField()),
        "test_sets": serializers.ListField(
            child=serializers.ListField(child=serializers.IntegerField()),
            help_text="Run ids, grouped by what they were scored on. Figures compare only within a group.",
        ),
    },
)
_NUMBERS = {"type": "array", "items": {"type": ["number", "null"]}}
CURVES = {
    "type": "object",
    "additionalProperties": {"type": "object", "properties": {"steps": _NUMBERS, "values": _NUMBERS}},
}


class Runs(mixins.ListModelMixin, mixins.DestroyModelMixin, WaitingViewSet):
    queryset = Run.objects.all()
    filterset_class = tracking.RunFilter
    unfinished = staticmethod(lambda runs: runs.filter(state__in=ACTIVE))

    def get_queryset(self) -> QuerySet:
        return tracking.with_details(super().get_queryset())

    def get_serializer_class(self) -> Any:
        return RunSerializer if self.action == "list" else RunDetailSerializer

    def initial(self, request: Request, *args: Any, **options: Any) -> None:
        super().initial(request, *args, **options)
        if self.action in ("list", "retrieve") and not getattr(self, "swagger_fake_view", False):
            lifecycle.recover()

    def _submitted(self, **arguments: Any) -> Response:
        key = serializers.CharField(max_length=200, allow_blank=True).run_validation(
            self.request.headers.get(IDEMPOTENCY_KEY.name, "")
        )
        try:
            run = submit(**arguments, idempotency_key=key)
        except KeyReused as error:
            raise Conflict(str(error)) from None
        return Response(self.get_serializer(run).data, HTTPStatus.CREATED)

    @extend_schema(
        request=dict.fromkeys(["application/json", "multipart/form-data"], NewRun),
        responses={201: RunDetailSerializer},
        parameters=[IDEMPOTENCY_KEY],
    )
    def create(self, request: Request) -> Response:
        """Queue a run. In a multipart request, `settings` is JSON text and `files` are the job's data."""
        return self._submitted(**NewRun(data=request.data, context={"request": request}).arguments())

    def partial_update(self, request: Request, pk: str) -> Response:
        """Change a run's name or tags."""
        serializer = self.get_serializer(self.get_object(), request.data, partial=True)
        serializer.is_valid(raise_exception=True)
        serializer.save()
        return self.retrieve(request)

    def perform_destroy(self, run: Run) -> None:
        run.discard()

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        """Stop a run. One that has already ended stays as it is."""
        lifecycle.cancel(Run.objects.filter(pk=self.get_object().pk))
        return self.retrieve(request)

    @extend_schema(request=None, responses={201: RunDetailSerializer}, parameters=[IDEMPOTENCY_KEY])
    @action(["post"], detail=True)
    def again(self, request: Request, pk: str) -> Response:
        """Start a run with this one's settings, seed and uploads. Datasets are read as they are now."""
        run = self.get_object()
        offered_job(run.kind)
        same = {name: getattr(run, name) for name in ("project", "kind", "settings", "name", "seed", "device")}
        with earlier_uploads(run) as uploads:
            return self._submitted(**same, user=request.user, uploads=uploads)

    @extend_schema(responses={200: CURVES})
    @action(detail=True)
    def curves(self, request: Request, pk: str) -> Response:
        """Each metric by step, also while the run is under way."""
        curves = self.get_object().curves().items()
        return Response({name: {"steps": list(curve), "values": list(curve.values())} for name, curve in curves})

    @extend_schema(responses={(200, "text/plain"): OpenApiTypes.STR})
    @action(detail=True)
    def log(self, request: Request, pk: str) -> HttpResponseBase:
        return tracking.download_log(self.get_object())

    @extend_schema(responses={(200, "*/*"): OpenApiTypes.BINARY})
    def file(self, request: Request, pk: str, name: str) -> HttpResponseBase:
        """One of the files that the run lists, such as `predictions.csv` or `splits.csv`."""
        return tracking.download(self.get_object(), name)

    @extend_schema(responses={(200, "text/csv"): OpenApiTypes.STR}, filters=True)
    @action(detail=False, pagination_class=None)
    def export(self, request: Request) -> HttpResponseBase:
        """The runs that the filters choose, with their metrics and settings, as CSV."""
        return tracking.export(self.filter_queryset(super().get_queryset()))

    @extend_schema(
        responses=COMPARISON, parameters=[OpenApiParameter("ids", int, required=True, many=True, explode=False)]
    )
    @action(detail=False)
    def compare(self, request: Request) -> Response:
        runs = tracking.chosen_runs(super().get_queryset(), request.query_params.getlist("ids"))
        return Response(
            {
                "runs": RunSerializer(runs, many=True).data,
                "differing_settings": tracking.differing_settings(runs),
                "test_sets": tracking.test_sets(runs),
            }
        )

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        # Downloads answer in their own type, whatever the client says that it accepts.
        return super().perform_content_negotiation(request, force=True)


class Sweeps(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    queryset = Sweep.objects.prefetch_related("runs", "created_by")
    serializer_class = SweepSerializer
    filterset_class = ProjectFilter

    @extend_schema(request={"application/json": NewSweep}, responses={201: SweepSerializer})
    def create(self, request: Request) -> Response:
        """Queue one run for each combination in `grid`."""
        sweep = submit_sweep(**NewSweep(data=request.data, context={"request": request}).arguments())
        return Response(self.get_serializer(sweep).data, HTTPStatus.CREATED)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        lifecycle.cancel(self.get_object().runs.all())
        return self.retrieve(request)


class CommentFilter(ProjectFilter):
    project = IdFilter("run__project", min_value=1)
    run = IdFilter(min_value=1)


class Comments(
    mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.CreateModelMixin, mixins.DestroyModelMixin, ProjectViewSet
):
    queryset = Comment.objects.select_related("created_by")
    serializer_class = CommentSerializer
    filterset_class = CommentFilter

    def perform_create(self, serializer: Any) -> None:
        serializer.save(created_by=self.request.user)

    def perform_destroy(self, comment: Comment) -> None:
        tracking.delete_comment(self.request, comment)

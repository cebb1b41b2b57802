from http import HTTPStatus
from typing import Any

import django_filters
from django.http import FileResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from oscweb.accounts.access import default_project
from oscweb.api import IdFilter, ProjectField, ProjectFilter, ProjectViewSet, StrictSerializer
from oscweb.runs import registry
from oscweb.runs.models import TrainedModel
from oscweb.runs.serializers import TrainedModelDetailSerializer, TrainedModelSerializer


class ModelFilter(ProjectFilter):
    kind = django_filters.ChoiceFilter(choices=[(kind, kind) for kind in registry.MODEL_KINDS])
    name = django_filters.CharFilter()
    run = IdFilter(min_value=1)
    is_default = django_filters.BooleanFilter()


class ModelImport(StrictSerializer):
    project = ProjectField(required=False, help_text="Your default project, if left out.")
    file = serializers.FileField(help_text="A zip, as the download gives it.")
    name = serializers.CharField(max_length=200, default="", allow_blank=True)


class Models(mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.DestroyModelMixin, ProjectViewSet):
    queryset = TrainedModel.objects.select_related("created_by")
    filterset_class = ModelFilter

    def get_serializer_class(self) -> Any:
        return TrainedModelSerializer if self.action == "list" else TrainedModelDetailSerializer

    @extend_schema(request={"multipart/form-data": ModelImport}, responses={201: TrainedModelDetailSerializer})
    def create(self, request: Request) -> Response:
        """Import a model."""
        serializer = ModelImport(data=request.data, context={"request": request})
        serializer.is_valid(raise_exception=True)
        given = serializer.validated_data
        project = given.get("project") or default_project(request.user)
        model = registry.import_model(project, request.user, given["file"], given["name"])
        return Response(self.get_serializer(model).data, HTTPStatus.CREATED)

    def partial_update(self, request: Request, pk: str) -> Response:
        """Make a model its project's default, or step it down."""
        serializer = self.get_serializer(self.get_object(), request.data, partial=True)
        serializer.is_valid(raise_exception=True)
        serializer.save()
        return Response(serializer.data)

    def perform_destroy(self, model: TrainedModel) -> None:
        registry.delete_model(model)

    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY})
    @action(detail=True)
    def download(self, request: Request, pk: str) -> FileResponse:
        return registry.export_model(self.get_object())

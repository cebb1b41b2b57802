"""What monitoring's REST views have in common."""

from typing import Any

from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from drf_spectacular.plumbing import ResolvedComponent
from pydantic import TypeAdapter
from rest_framework import mixins, serializers
from rest_framework.permissions import SAFE_METHODS

from oscweb.api import ProjectField, ProjectFilter, ProjectViewSet, StrictSerializer
from oscweb.monitoring.places import require_administrator


class EngineField(serializers.JSONField):
    """What the engine made, as it is. The schema describes it by the engine's own type."""

    def __init__(self, kind: Any, **options: Any) -> None:
        self.kind = kind
        super().__init__(read_only=True, **options)


class EngineFieldSchema(OpenApiSerializerFieldExtension):
    target_class = EngineField

    def map_serializer_field(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        adapter = TypeAdapter(self.target.kind)
        schema = adapter.json_schema(ref_template="#/components/schemas/Engine{model}", mode="serialization")
        for name, part in schema.pop("$defs", {}).items():
            component = ResolvedComponent(f"Engine{name}", ResolvedComponent.SCHEMA, part, f"Engine{name}")
            auto_schema.registry.register_on_missing(component)
        return schema


class OwnedSerializer(StrictSerializer, serializers.ModelSerializer):
    project = ProjectField()
    # The fields that are null to all but administrators.
    for_administrators: tuple[str, ...] = ()

    def validate_project(self, project: Any) -> Any:
        if self.instance and project != self.instance.project:
            raise serializers.ValidationError("It cannot be moved to another project.")
        return project

    def to_representation(self, row: Any) -> dict[str, Any]:
        hidden = () if self.context["request"].user.is_superuser else self.for_administrators
        return super().to_representation(row) | dict.fromkeys(hidden)


class ListedViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    http_method_names = ["get", "head", "options", "post", "patch", "delete"]
    filterset_class: Any = ProjectFilter
    # The actions that only an administrator may take.
    administered: tuple[str, ...] = ()

    def check_permissions(self, request: Any) -> None:
        super().check_permissions(request)
        if request.method not in SAFE_METHODS and self.action in self.administered:
            require_administrator(request)

    def filter_queryset(self, queryset: Any) -> Any:
        return queryset if self.detail else super().filter_queryset(queryset)

    def page(self, rows: Any, serializer: type[serializers.Serializer]) -> Any:
        return self.get_paginated_response(serializer(self.paginate_queryset(rows), many=True).data)

"""What the library's REST views and serializers have in common."""

from http import HTTPStatus
from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_field
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from engine.formats import ReadOptions
from engine.grids import BUILT_IN
from oscweb.accounts.models import Project, Role
from oscweb.api import AllowedField, Conflict, ProjectViewSet, StrictSerializer
from oscweb.api_parsing import ObjectField
from oscweb.library import deletion
from oscweb.library.models import Grid
from oscweb.library.uploads import checked_options
from oscweb.runs.models import TrainedModel


def texts(**options: Any) -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(trim_whitespace=False), **options)


def files(**options: Any) -> serializers.ListField:
    # An empty file is kept, and answered, like any other that cannot be read.
    return serializers.ListField(child=serializers.FileField(allow_empty_file=True), **options)


class RowsField(serializers.ListField):
    """The ids of rows that the caller may change, looked up in one query."""

    def __init__(self, model: Any, **options: Any) -> None:
        self.model = model
        super().__init__(child=serializers.IntegerField(min_value=1, max_value=2**63 - 1), **options)

    def to_internal_value(self, data: Any) -> list[Any]:
        ids = super().to_internal_value(data)
        rows = self.model.objects.allowed(self.context["request"].user, Role.EDITOR).in_bulk(ids)
        if missing := [pk for pk in ids if pk not in rows]:
            raise serializers.ValidationError(f"{missing[0]} does not exist, or you may not use it here.")
        return list(rows.values())

    def to_representation(self, rows: Any) -> list[int]:
        return [row.pk for row in rows.all()]


def localizer() -> AllowedField:
    return AllowedField(queryset=TrainedModel.objects.filter(kind="localizer"), required=False, allow_null=True)


@extend_schema_field({"oneOf": [{"type": "integer"}, {"type": "string", "enum": list(BUILT_IN)}]})
class GridField(serializers.CharField):
    def __init__(self) -> None:
        super().__init__(max_length=18, required=False, allow_null=True, help_text="An id, or a built-in grid's name.")

    def to_representation(self, grid: Grid) -> Any:
        return grid.pk


@extend_schema_field(
    {
        "type": "object",
        "additionalProperties": False,
        "properties": {
            name: {key: value for key, value in about.items() if key not in ("flag", "advanced", "unit", "title")}
            for name, about in ReadOptions.model_json_schema()["properties"].items()
        },
    }
)
class OptionsField(ObjectField):
    """How to read the files. In a multipart request it is JSON text."""

    def to_internal_value(self, data: Any) -> dict[str, Any]:
        return checked_options(super().to_internal_value(data))


def in_project(project: Project, values: dict[str, Any]) -> None:
    """Being allowed to use a row is not enough: data must not cross from one project into another."""
    for name, value in values.items():
        for row in value if isinstance(value, list) else [value]:
            if getattr(row, "project_id", project.pk) != project.pk:
                raise serializers.ValidationError({name: [f"{row.pk} belongs to another project."]})


def checked(serializer: type[serializers.Serializer], request: Request, data: Any = None) -> dict[str, Any]:
    given = serializer(data=request.data if data is None else data, context={"request": request})
    given.is_valid(raise_exception=True)
    return dict(given.validated_data)


class Confirmation(StrictSerializer):
    confirm = serializers.BooleanField(default=False)


class StoredViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    http_method_names = ["get", "head", "options", "post", "patch", "delete"]

    @extend_schema(parameters=[OpenApiParameter("confirm", bool)])
    def destroy(self, request: Request, pk: str) -> Response:
        """Delete it and its files. If models came from it, the answer is 409 and names them unless `confirm` is set."""
        row = self.get_object()
        models = ", ".join(map(str, deletion.models_from([row])))
        if models and not checked(Confirmation, request, request.query_params)["confirm"]:
            raise Conflict(f"These models came from it: {models}. Repeat with ?confirm=true to delete it all the same.")
        deletion.delete([row])
        return Response(status=HTTPStatus.NO_CONTENT)

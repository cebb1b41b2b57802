from http import HTTPStatus
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from engine.errors import InputError
from engine.grids import BUILT_IN
from oscweb.accounts.access import default_project
from oscweb.api import ProjectField, StrictSerializer, author
from oscweb.library.api import shared
from oscweb.library.filters import NamedFilter
from oscweb.library.grids import add_grid, built_in_grid, read_again
from oscweb.library.models import Grid
from oscweb.runs.models import State
from oscweb.runs.result_schemas import JobResultSerializer


class GridSerializer(serializers.ModelSerializer):
    created_by = author()
    file_names = shared.texts()
    state = serializers.ChoiceField(State.values, source="run.state", help_text="Of the run that reads it.")
    error = serializers.CharField(source="run.error")

    class Meta:
        model = Grid
        fields = [
            "id",
            "project",
            "name",
            "built_in",
            "file_names",
            "run",
            "state",
            "error",
            "created_by",
            "created_at",
        ]


class TopologySerializer(JobResultSerializer):
    kind = "inspect-grid"


class GridDetailSerializer(GridSerializer):
    topology = TopologySerializer(allow_null=True, help_text="What `oscweb inspect-grid --json` prints.")

    class Meta(GridSerializer.Meta):
        fields = [*GridSerializer.Meta.fields, "topology"]


class ReadGridSerializer(StrictSerializer):
    dyr = serializers.FileField(required=False, help_text="Machine data for the grid's RAW file.")


class NewGridSerializer(StrictSerializer):
    project = ProjectField(required=False, help_text="Your default project unless given.")
    files = shared.files(required=False, help_text="PSS/E RAW with or without DYR, MATPOWER, or a CSV of branches.")
    name = serializers.CharField(max_length=200, default="")
    built_in = serializers.ChoiceField(list(BUILT_IN), required=False)


class Grids(shared.StoredViewSet):
    queryset = Grid.objects.select_related("created_by", "run")
    filterset_class = NamedFilter

    def get_serializer_class(self) -> Any:
        return GridSerializer if self.action == "list" else GridDetailSerializer

    @extend_schema(request=NewGridSerializer, responses={202: GridDetailSerializer})
    def create(self, request: Request) -> Response:
        """Upload a grid, or open a built-in one. The same files a second time give the same grid."""
        given = shared.checked(NewGridSerializer, request)
        if bool(given.get("files")) == ("built_in" in given):
            raise InputError("Give either files or built_in.")
        project = given.get("project") or default_project(request.user)
        if "built_in" in given:
            grid = built_in_grid(project, request.user, given["built_in"])
        else:
            grid = add_grid(project, request.user, given["files"], given["name"])
        return Response(GridDetailSerializer(grid).data, HTTPStatus.ACCEPTED)

    @extend_schema(request=ReadGridSerializer, responses={202: GridDetailSerializer})
    @action(["post"], detail=True)
    def read(self, request: Request, pk: str) -> Response:
        """Read it again, with a DYR file if one is given. If it has one already, the answer is a new grid."""
        grid = read_again(self.get_object(), request.user, shared.checked(ReadGridSerializer, request).get("dyr"))
        return Response(GridDetailSerializer(grid).data, HTTPStatus.ACCEPTED)

from http import HTTPStatus

from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from oscweb.accounts.access import default_project
from oscweb.api import AllowedField, Conflict, ProjectField, StrictSerializer, author
from oscweb.library.api import shared
from oscweb.library.drops import left_in_archive, passed_over
from oscweb.library.filters import NamedFilter
from oscweb.library.grids import choose_grid
from oscweb.library.models import Dataset, Upload
from oscweb.library.uploads import add_uploads, dismiss, file_response, read_upload, unfinished
from oscweb.runs.api.waiting import WaitingViewSet


class QuestionSerializer(serializers.Serializer):
    option = serializers.CharField(help_text="The option to set in answer.")
    message = serializers.CharField()
    choices = shared.texts(help_text="Empty where any value may be given.")
    preview = serializers.ListField(child=shared.texts())


class UploadSerializer(serializers.ModelSerializer):
    created_by = author()
    file_names = shared.texts()
    options = shared.OptionsField()
    status = serializers.ChoiceField(Upload.Status.values)
    finished = serializers.SerializerMethodField(help_text="Nothing is being read or diagnosed any more.")
    question = serializers.SerializerMethodField()
    problems = shared.texts()
    left_out = serializers.SerializerMethodField(help_text="An archive's files that were passed over as no recordings.")
    recordings = serializers.SerializerMethodField(
        help_text="With those that the project had already, from other files."
    )
    repeated = serializers.BooleanField(help_text="In the answer to a POST: these files had been uploaded before.")

    class Meta:
        model = Upload
        fields = [
            *["id", "project", "name", "file_names", "size_bytes", "digest", "options", "status", "finished"],
            *["question", "problems", "left_out", "repeated", "run", "recordings", "sample_sets", "dataset"],
            *["created_by", "created_at"],
        ]

    def get_recordings(self, upload: Upload) -> list[int]:
        return [recording.pk for recording in upload.all_recordings]

    def get_left_out(self, upload: Upload) -> list[str]:
        return left_in_archive(upload)

    def get_finished(self, upload: Upload) -> bool:
        runs = [upload.run, *(recording.latest_run for recording in upload.all_recordings)]
        return not upload.unstored and not any(run and run.is_active for run in runs)

    @extend_schema_field(QuestionSerializer(allow_null=True))
    def get_question(self, upload: Upload) -> object:
        return upload.result.get("question")


class ReadingSerializer(StrictSerializer):
    options = shared.OptionsField(required=False)


class NewUploadsSerializer(ReadingSerializer):
    files = shared.files(allow_empty=False)
    folders = serializers.ListField(
        child=serializers.CharField(allow_blank=True),
        required=False,
        help_text="For each file, the folder that it lay in. Files in different folders are different recordings.",
    )
    project = ProjectField(required=False, help_text="Your default project unless given.")
    grid = shared.GridField()
    localizer = shared.localizer()
    dataset = AllowedField(queryset=Dataset.objects.all(), required=False, allow_null=True)


class ReceiptSerializer(serializers.Serializer):
    uploads = UploadSerializer(many=True)
    grid = serializers.IntegerField(source="grid.pk", allow_null=True)
    left_out = shared.texts(help_text="The files in folders that were passed over as no recordings.")


class Uploads(WaitingViewSet, shared.StoredViewSet):
    queryset = Upload.objects.select_related("run", "created_by").prefetch_related(
        "recordings__latest_run", "earlier_recordings__latest_run", "sample_sets"
    )
    serializer_class = UploadSerializer
    filterset_class = NamedFilter
    unfinished = staticmethod(unfinished)

    @extend_schema(request={MultiPartParser.media_type: NewUploadsSerializer}, responses={202: ReceiptSerializer})
    def create(self, request: Request) -> Response:
        """Keep files, then read and diagnose them. RAW and DYR files among them become the grid of the others."""
        given = shared.checked(NewUploadsSerializer, request)
        dataset = given.get("dataset")
        project = given.pop("project", None) or (dataset.project if dataset else default_project(request.user))
        shared.in_project(project, given)
        given["grid"] = choose_grid(project, request.user, given["grid"]) if given.get("grid") else None
        left_out = passed_over(given["files"], given.get("folders", ()))
        uploads, grid = add_uploads(project, request.user, **given)
        receipt = {"uploads": uploads, "grid": grid, "left_out": left_out}
        return Response(ReceiptSerializer(receipt).data, HTTPStatus.ACCEPTED)

    @extend_schema(request=ReadingSerializer, responses={202: UploadSerializer})
    @action(["post"], detail=True)
    def read(self, request: Request, pk: str) -> Response:
        """Answer the upload's question, or try other options on what could not be read."""
        upload = self.get_object()
        if upload.settled:
            raise Conflict("It has been read: change the options of its recordings instead.")
        options = upload.options | shared.checked(ReadingSerializer, request).get("options", {})
        return Response(UploadSerializer(read_upload(upload, request.user, options)).data, HTTPStatus.ACCEPTED)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def dismiss(self, request: Request, pk: str) -> Response:
        """Leave the rest of a partly read archive unread."""
        dismiss(self.get_object())
        return self.retrieve(request)

    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    def file(self, request: Request, pk: int, number: int) -> HttpResponseBase:
        """One of the files as it was uploaded, by its place in `file_names`, from 0."""
        return file_response(self.get_object(), number)

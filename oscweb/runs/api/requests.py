"""What starts a run or a sweep. The job's own settings pass through to pydantic untouched."""

from typing import Any, get_args

from drf_spectacular.extensions import OpenApiSerializerExtension
from rest_framework import serializers

from engine.context import MAX_SEED, Device
from oscweb.accounts.access import default_project
from oscweb.api import ProjectField, StrictSerializer
from oscweb.api_parsing import ObjectField
from oscweb.runs.kinds import offered_job, offered_jobs, settings_schema, upload_fields


class Launch(StrictSerializer):
    project = ProjectField(required=False, help_text="Your default project, if left out.")
    kind = serializers.CharField()
    name = serializers.CharField(max_length=200, required=False, allow_blank=True)
    seed = serializers.IntegerField(min_value=0, max_value=MAX_SEED, required=False)
    device = serializers.ChoiceField(get_args(Device), required=False)
    settings = ObjectField(required=False)

    def arguments(self) -> dict[str, Any]:
        self.is_valid(raise_exception=True)
        given, user = dict(self.validated_data), self.context["request"].user
        job = offered_job(given["kind"])
        if files := given.pop("files", None):
            given["uploads"] = {next(iter(upload_fields(job)), "files"): files}
        return {"settings": {}} | given | {"user": user, "project": given.get("project") or default_project(user)}


class NewRun(Launch):
    files = serializers.ListField(
        child=serializers.FileField(allow_empty_file=True), required=False, help_text="Multipart requests only."
    )


class NewSweep(Launch):
    grid = serializers.DictField(
        child=serializers.ListField(min_length=1),
        allow_empty=False,
        help_text="The values that each varied setting, or `seed`, takes.",
    )


class LaunchSchema(OpenApiSerializerExtension):
    """One alternative for each job kind, with that job's settings."""

    target_class = Launch
    match_subclasses = True

    def map_serializer(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        common = auto_schema._map_serializer(self.target, direction, bypass_extensions=True)
        alternatives = []
        for job in offered_jobs().values():
            properties = common["properties"] | {"kind": {"const": job.name}, "settings": settings_schema(job)}
            if not upload_fields(job):
                properties.pop("files", None)
            alternatives.append(common | {"title": job.title, "description": job.summary, "properties": properties})
        return {"oneOf": alternatives}

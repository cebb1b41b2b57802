"""The engine's jobs as the web offers them: where a command takes a path, the web takes an id or an upload."""

import re
from functools import cache
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, create_model
from pydantic.fields import FieldInfo

from engine.errors import InputError
from engine.jobs import Job, all_jobs
from engine.settings import Stored, stored_input
from oscweb.runs.extensions import INTERNAL_KINDS
from oscweb.runs.models.registry import MODEL_KINDS

_ID_PATTERN = "^[A-Za-z0-9_.-]{1,18}$"


def _checked_id(given: object) -> object:
    if type(given) not in (int, str) or not re.fullmatch(_ID_PATTERN, str(given)):
        raise ValueError("give the id of something stored in the project")
    return given


# Text too, since a built-in grid goes by its name.
Id = Annotated[
    int | str,
    BeforeValidator(_checked_id),
    WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 1}, {"type": "string", "pattern": _ID_PATTERN}]}),
]


def offered_jobs() -> dict[str, Job]:
    return {name: job for name, job in all_jobs().items() if job.queue and name not in INTERNAL_KINDS}


def offered_job(kind: str) -> Job:
    if kind not in offered_jobs():
        raise InputError(f"kind: choose one of {', '.join(offered_jobs())}")
    return offered_jobs()[kind]


def is_upload(field: FieldInfo) -> bool:
    return not stored_input(field) and _mentions_path(field.annotation)


def upload_fields(job: Job) -> list[str]:
    return [name for name, field in job.settings.model_fields.items() if is_upload(field)]


def takes_default_model(name: str, stored: Stored) -> bool:
    """Whether the field, left empty, means the project's default model."""
    return stored.kind in MODEL_KINDS and name in ("model", stored.kind)


def takes_many_paths(field: FieldInfo) -> bool:
    return get_origin(field.annotation) is tuple


def _mentions_path(annotation: Any) -> bool:
    return annotation is Path or any(map(_mentions_path, get_args(annotation)))


def _id_fields(job: Job) -> dict[str, Any]:
    return {
        name: (
            list[Id] if stored.many else Id | None,
            Field([] if stored.many else None, description=field.description),
        )
        for name, field in job.settings.model_fields.items()
        if (stored := stored_input(field))
    }


@cache
def ids_model(kind: str) -> type[BaseModel]:
    """Validates the ids given for a job's stored inputs."""
    return create_model("Ids", __config__=ConfigDict(protected_namespaces=()), **_id_fields(all_jobs()[kind]))


def settings_schema(job: Job) -> dict[str, Any]:
    """The JSON schema of the settings that REST takes."""
    schema = job.settings.model_json_schema()
    ids = ids_model(job.name).model_json_schema()["properties"]
    fields = job.settings.model_fields
    properties = {
        name: {key: value for key, value in described.items() if key not in ("flag", "advanced", "unit", "title")}
        for name, described in (schema["properties"] | ids).items()
        if not is_upload(fields[name])
    }
    required = [name for name in schema.get("required", []) if name in properties]
    return {"type": "object", "properties": properties, "additionalProperties": False} | (
        {"required": required} if required else {}
    )

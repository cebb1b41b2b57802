"""The result type that each job declares, in the OpenAPI schema."""

from typing import Any

from drf_spectacular.extensions import OpenApiSerializerExtension
from drf_spectacular.plumbing import ResolvedComponent
from pydantic import TypeAdapter
from rest_framework import serializers

from engine.jobs import all_jobs

# Keeps the engine's names apart from those of the serializers.
_PREFIX = "Engine"


class JobResultSerializer(serializers.Serializer):
    """A stored result, as it is: that of the job `kind`, or else of any kind of run."""

    kind: str | None = None

    def to_representation(self, result: Any) -> Any:
        return result


class JobResultSchema(OpenApiSerializerExtension):
    target_class = JobResultSerializer
    match_subclasses = True

    def map_serializer(self, auto_schema: Any, direction: Any) -> dict[str, Any]:
        references, shared = TypeAdapter.json_schemas(
            [(name, "serialization", TypeAdapter(job.result_type)) for name, job in all_jobs().items() if job.queue],
            ref_template=f"#/components/schemas/{_PREFIX}{{model}}",
        )
        for name, schema in shared["$defs"].items():
            component = ResolvedComponent(_PREFIX + name, ResolvedComponent.SCHEMA, schema, _PREFIX + name)
            auto_schema.registry.register_on_missing(component)
        if kind := self.target.kind:
            return shared["$defs"][all_jobs()[kind].result_type.__name__]
        unfinished = {"type": "object", "maxProperties": 0, "title": "No result yet"}
        return {"anyOf": [*references.values(), unfinished]}

"""The OpenAPI schema, as it is served and as the browsable reference needs it."""

from functools import cache
from typing import Any

from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.views import SpectacularAPIView

MULTIPART = "multipart/form-data"


@cache
def _schema() -> dict[str, Any]:
    """It takes a second to build, and is the same for everyone."""
    return SchemaGenerator().get_schema(public=True)


class _BuiltOnce(SchemaGenerator):
    def get_schema(self, request: Any = None, public: bool = False) -> dict[str, Any]:
        return _schema()


class SchemaView(SpectacularAPIView):
    generator_class = _BuiltOnce

    def perform_content_negotiation(self, request: Any, force: bool = False) -> Any:
        """DRF's own `?format=` is off, since routes take `format` as a parameter of theirs."""
        named = [renderer for renderer in self.get_renderers() if renderer.format == request.GET.get("format")]
        return (named[0], named[0].media_type) if named else super().perform_content_negotiation(request, force)


def _has_files(schema: dict[str, Any]) -> bool:
    return any(field.get("items", field).get("format") == "binary" for field in schema.get("properties", {}).values())


def _as_one_form(kinds: list[dict[str, Any]]) -> dict[str, Any]:
    """Of the alternatives for each job kind, between which the reference cannot draw a form."""
    form = next(filter(_has_files, kinds))
    names = [kind["properties"]["kind"]["const"] for kind in kinds]
    kind = {"type": "string", "enum": names, "example": form["properties"]["kind"]["const"]}
    settings = {"type": "object", "description": "As in a JSON request."}
    properties = form["properties"] | {"kind": kind, "settings": settings}
    return {"type": "object", "required": form["required"], "properties": properties}


def offer_file_pickers(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """Make each call that takes files open on a form with a picker, whose optional fields are empty."""
    bodies = (call.get("requestBody", {}) for calls in result["paths"].values() for call in calls.values())
    for body in (body for body in bodies if MULTIPART in body.get("content", {})):
        form = body["content"][MULTIPART]["schema"]
        form = result["components"]["schemas"].get(form.get("$ref", "").rpartition("/")[2], form)
        form = _as_one_form(form["oneOf"]) if any(map(_has_files, form.get("oneOf", ()))) else form
        if _has_files(form):
            optional = {
                name: field for name, field in form["properties"].items() if name not in form.get("required", ())
            }
            empty = {name: field | {"example": _nothing(field)} for name, field in optional.items()}
            others = {kind: content for kind, content in body["content"].items() if kind != MULTIPART}
            body["content"] = {MULTIPART: {"schema": form | {"properties": form["properties"] | empty}}, **others}
    return result


def _nothing(field: dict[str, Any]) -> object:
    return {"object": {}, "array": []}.get(str(field.get("type")), "")

"""JSON as requests carry it. Unlike the standard library's parser, pydantic's refuses nesting past 200 levels."""

from typing import IO, Any

from pydantic_core import from_json
from rest_framework import exceptions, parsers, serializers


class JsonParser(parsers.JSONParser):
    """Django's `DATA_UPLOAD_MAX_MEMORY_SIZE` limits what reaches it."""

    def parse(self, stream: IO[bytes], media_type: Any = None, parser_context: Any = None) -> Any:
        try:
            return from_json(stream.read(), allow_inf_nan=False)
        except ValueError as error:
            raise exceptions.ParseError(f"the body is not JSON: {error}") from None


class ObjectField(serializers.JSONField):
    """A JSON object, which a multipart request sends as text."""

    def to_internal_value(self, data: Any) -> dict[str, Any]:
        try:
            value = from_json(str(data)) if getattr(data, "is_json_string", False) else super().to_internal_value(data)
        except ValueError as error:
            raise serializers.ValidationError(f"It is not JSON: {error}.") from None
        if not isinstance(value, dict):
            raise serializers.ValidationError("Expected a JSON object.")
        return value

"""The API's one error shape: `{"error": {"code", "message", "fields"}}`."""

from http import HTTPStatus
from typing import Any

import pydantic
from django.conf import settings
from django.core.exceptions import PermissionDenied, RequestDataTooBig, SuspiciousOperation, TooManyFilesSent
from django.http import Http404
from rest_framework import exceptions
from rest_framework.response import Response

from engine.errors import InputError


class TooLarge(exceptions.APIException):
    status_code = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    default_code = "too_large"


def error_body(code: str, message: str, fields: dict[str, Any] | None = None) -> dict[str, Any]:
    return {"error": {"code": code, "message": message, "fields": fields or {}}}


def _as_api_exception(error: Exception) -> Exception:
    if isinstance(error, pydantic.ValidationError):
        problems = {".".join(map(str, item["loc"])) or "settings": [item["msg"]] for item in error.errors()}
        return exceptions.ValidationError(problems)
    if isinstance(error, RequestDataTooBig):
        return TooLarge(f"Files aside, a body may be at most {settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 2**20} MiB.")
    if isinstance(error, TooManyFilesSent):
        error = InputError(f"One call takes at most {settings.DATA_UPLOAD_MAX_NUMBER_FILES:,} files; zip more.")
    if isinstance(error, InputError | SuspiciousOperation):
        return exceptions.ParseError(str(error), "invalid")
    if isinstance(error, Http404):
        return exceptions.NotFound()
    if isinstance(error, PermissionDenied):
        return exceptions.PermissionDenied(str(error) or None)
    return error


def _sentence(detail: Any) -> str:
    if isinstance(detail, dict):
        return "; ".join(f"{name}: {_sentence(value)}" for name, value in detail.items())
    return " ".join(map(_sentence, detail)) if isinstance(detail, list) else str(detail)


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    # Importing DRF's views reads its settings, which name this module.
    from rest_framework.views import exception_handler

    error = _as_api_exception(error)
    response = exception_handler(error, context)
    if response is not None and isinstance(error, exceptions.APIException):
        fields = error.detail if isinstance(error.detail, dict) else None
        response.data = error_body(getattr(error.detail, "code", error.default_code), _sentence(error.detail), fields)
    return response


def add_error_responses(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """State the error shape on every operation of the OpenAPI schema."""
    parts = {"code": {"type": "string"}, "message": {"type": "string"}, "fields": {"type": "object"}}
    error = {"type": "object", "properties": parts, "required": list(parts)}
    result["components"]["schemas"]["Error"] = {"type": "object", "properties": {"error": error}, "required": ["error"]}
    refusal = {
        "description": "The request was refused; the message says why.",
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
    }
    for operations in result["paths"].values():
        for operation in operations.values():
            operation["responses"].setdefault("4XX", refusal)
    return result

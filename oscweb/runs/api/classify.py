"""Classification that answers at once, in the web process."""

import math
import threading
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import Field
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from engine.errors import InputError
from engine.results import VERDICTS
from engine.settings import Settings
from oscweb.accounts.access import get_allowed
from oscweb.accounts.models import Project, Role
from oscweb.runs.api.windows import (
    MAX_BODY_BYTES,
    MAX_WINDOWS,
    BinaryParser,
    CsvParser,
    JsonParser,
    NpyParser,
    TooMuch,
    read_csv,
    read_npy,
)
from oscweb.runs.models import TrainedModel

MAX_LENGTHS = 1000
# Rows of one shape are copied into one array, this many samples at a time.
STACKED_SAMPLES = 2**22
# Small calls take turns: side by side, their many short array operations mostly pass the GIL back and forth.
SMALL_BODY_BYTES = 2**19
_small_calls = threading.Lock()


class Question(Settings):
    rate_hz: float = Field(gt=0, le=1e6, description="Samples per second.")
    model: int | None = Field(None, ge=1, lt=2**62, description="The id of a detector.")
    project: int | None = Field(None, ge=1, lt=2**62, description="Use this project's default detector.")


class ProblemSerializer(serializers.Serializer):
    row = serializers.IntegerField()
    message = serializers.CharField()


class ClassificationSerializer(serializers.Serializer):
    p_forced = serializers.ListField(child=serializers.FloatField())
    verdict = serializers.ListField(child=serializers.ChoiceField(VERDICTS))
    problems = ProblemSerializer(many=True, help_text="Rows that could not be judged. Each is inconclusive.")
    model_version = serializers.CharField()


def _body(windows: dict[str, Any]) -> dict[str, Any]:
    schema = Question.model_json_schema()
    return schema | {"properties": schema["properties"] | {"windows": windows}, "required": ["rate_hz", "windows"]}


_CHANNEL = {"type": "array", "items": {"type": ["number", "null"]}}
_ROW = {"anyOf": [_CHANNEL, {"type": "array", "items": _CHANNEL}]}


class Classify(APIView):
    changes_nothing = True
    parser_classes = [JsonParser, NpyParser, BinaryParser, CsvParser, MultiPartParser]

    @extend_schema(
        request={
            JsonParser.media_type: _body({"type": "array", "items": _ROW, "minItems": 1}),
            MultiPartParser.media_type: _body({"type": "string", "format": "binary"}),
            NpyParser.media_type: OpenApiTypes.BINARY,
            CsvParser.media_type: OpenApiTypes.STR,
        },
        parameters=[
            OpenApiParameter(name, float if name == "rate_hz" else int, description=field.description or "")
            for name, field in Question.model_fields.items()
        ],
        responses=ClassificationSerializer,
    )
    def post(self, request: Request) -> Response:
        """Forced or natural, for each row. With no model and no project named, the bundled detector answers.

        With a .npy or CSV body, the other values go in the query string.
        """
        if (body_bytes := int(request.META.get("CONTENT_LENGTH") or 0)) > MAX_BODY_BYTES:
            raise TooMuch
        given = request.query_params.dict() | {name: request.data[name] for name in request.data}
        windows = given.pop("windows", None)
        question = Question.model_validate(given)
        model = self._model(question)
        if upload := request.FILES.get("windows"):
            windows = (read_npy if upload.name.lower().endswith(".npy") else read_csv)(upload)
        if not isinstance(windows, np.ndarray | list) or (isinstance(windows, list) and not windows):
            raise InputError("windows: send one or more rows of samples")
        if (len(windows) if isinstance(windows, list) or windows.ndim else 0) > MAX_WINDOWS:
            raise TooMuch

        # Here, so that the server starts without torch.
        from engine.detection.detector import load_detector

        detector = load_detector(model.folder if model else None)
        with _small_calls if body_bytes <= SMALL_BODY_BYTES else nullcontext():
            if isinstance(windows, np.ndarray):
                return Response(detector.report(windows, question.rate_hz))
            return Response(_report_on_rows(detector, windows, question.rate_hz))

    def _model(self, question: Question) -> TrainedModel | None:
        detectors = TrainedModel.objects.filter(kind="detector")
        if question.project:
            detectors = detectors.filter(project=get_allowed(self.request, Project, question.project, Role.VIEWER))
        if question.model:
            return get_allowed(self.request, detectors, question.model, Role.VIEWER)
        return detectors.filter(is_default=True).first() if question.project else None


def _stacks(by_shape: dict[tuple[int, ...], dict[int, np.ndarray]]) -> Iterator[tuple[list[int], np.ndarray]]:
    for shape, group in by_shape.items():
        numbers, at_once = list(group), 1 + STACKED_SAMPLES // (1 + math.prod(shape))
        for some in (numbers[start : start + at_once] for start in range(0, len(numbers), at_once)):
            yield some, np.stack([group[number] for number in some])


def _report_on_rows(detector: Any, rows: list[Any], rate_hz: float) -> dict[str, Any]:
    """Rows may differ in length, and a bad one spoils only itself."""
    problems: dict[int, str] = {}
    by_shape: dict[tuple[int, ...], dict[int, np.ndarray]] = {}
    for number, row in enumerate(rows):
        try:
            if (values := np.asarray(row, dtype=float)).ndim not in (1, 2):
                raise ValueError
            by_shape.setdefault(values.shape, {})[number] = values
        except (ValueError, TypeError, OverflowError):
            problems[number] = "it is not a list of numbers"
    if len(by_shape) > MAX_LENGTHS:
        raise InputError(f"windows: one call takes at most {MAX_LENGTHS} different lengths")
    p_forced, verdict = [0.5] * len(rows), ["inconclusive"] * len(rows)
    any_judged = False
    for numbers, stacked in _stacks(by_shape):
        try:
            part = detector.report(stacked, rate_hz)
        except InputError as error:
            problems |= dict.fromkeys(numbers, str(error))
            continue
        any_judged = True
        problems |= {numbers[problem["row"]]: problem["message"] for problem in part["problems"]}
        for number, p, word in zip(numbers, part["p_forced"], part["verdict"], strict=True):
            p_forced[number], verdict[number] = p, word
    if not any_judged:
        raise InputError(f"no window could be judged; row 0: {problems[0]}")
    listed = [{"row": number, "message": problems[number]} for number in sorted(problems)]
    return {"p_forced": p_forced, "verdict": verdict, "problems": listed, "model_version": detector.version}

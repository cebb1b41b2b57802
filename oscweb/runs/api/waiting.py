"""The parameter `wait_s`, with which a call answers when its work is done."""

from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from oscweb.api import ProjectViewSet
from oscweb.runs.waiting import wait_until_none


class WaitSerializer(serializers.Serializer):
    wait_s = serializers.IntegerField(
        default=0,
        min_value=0,
        # Within a proxy's usual patience.
        max_value=30,
        help_text="Answer as soon as it has finished, or else after this long. A busy server answers at once.",
    )


# A docstring would become the description of its subclasses' calls in the API reference.
class WaitingViewSet(mixins.RetrieveModelMixin, ProjectViewSet):
    # Picks the rows that are still being worked on.
    unfinished: Callable[[QuerySet], QuerySet]

    @extend_schema(parameters=[WaitSerializer])
    def retrieve(self, request: Request, *args: Any, **options: Any) -> Response:
        asked = WaitSerializer(data=request.query_params)
        asked.is_valid(raise_exception=True)
        row = self.get_queryset().filter(pk=self.kwargs["pk"])
        wait_until_none(self.unfinished(row), asked.validated_data["wait_s"])
        return super().retrieve(request)

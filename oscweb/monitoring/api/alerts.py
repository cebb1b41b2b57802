from http import HTTPStatus
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from oscweb.api import author
from oscweb.monitoring import alerts, delivery
from oscweb.monitoring.api.shared import ListedViewSet, OwnedSerializer
from oscweb.monitoring.filters import AlertFilter
from oscweb.monitoring.models import Alert, Delivery, Destination
from oscweb.monitoring.places import passing, site_of


class DeliverySerializer(serializers.ModelSerializer):
    state = serializers.CharField(help_text="sending, delivered, retrying or failed.")

    class Meta:
        model = Delivery
        fields = ["destination", "stage", "state", "attempts", "due_at", "delivered_at", "error"]


class AlertSerializer(serializers.ModelSerializer):
    acknowledged_by = serializers.CharField(source="acknowledged_by.username", allow_null=True)
    deliveries = DeliverySerializer(many=True)

    class Meta:
        model = Alert
        fields = [*(field.name for field in Alert._meta.fields), "deliveries"]


class Alerts(ListedViewSet):
    """One alert for each episode, the latest first."""

    queryset = Alert.objects.select_related("acknowledged_by").prefetch_related("deliveries")
    serializer_class = AlertSerializer
    filterset_class = AlertFilter

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def acknowledge(self, request: Request, pk: str) -> Response:
        """Say that you have seen it. The first to do so is kept."""
        alerts.acknowledge(Alert.objects.filter(pk=self.get_object().pk), request.user)
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def retry(self, request: Request, pk: str) -> Response:
        """Try its failed deliveries again now."""
        delivery.retry(self.get_object().deliveries.all())
        return self.retrieve(request)


class DestinationSerializer(OwnedSerializer):
    url = serializers.CharField(max_length=2000, write_only=True, help_text=delivery.ADDRESS_HELP)
    created_by = author()

    class Meta:
        model = Destination
        fields = ["id", "project", "name", "url", "service", "created_by", "created_at"]

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        request = self.context["request"]
        if "url" in given:
            given |= {"service": passing(delivery.service_name, given["url"]), "site": site_of(request)}
        return given if self.instance else given | {"created_by": request.user}


class Destinations(mixins.CreateModelMixin, mixins.UpdateModelMixin, mixins.DestroyModelMixin, ListedViewSet):
    """Where a project's alerts go. Only an administrator changes them, and nobody can read an address back."""

    queryset = Destination.objects.select_related("created_by")
    serializer_class = DestinationSerializer
    administered = ("create", "partial_update", "destroy", "test")

    @extend_schema(request=None, responses={204: None})
    @action(["post"], detail=True)
    def test(self, request: Request, pk: str) -> Response:
        """Send a test message now. If it does not arrive, the answer is 400 and says why."""
        delivery.send_test(self.get_object())
        return Response(status=HTTPStatus.NO_CONTENT)

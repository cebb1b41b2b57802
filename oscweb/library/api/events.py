from http import HTTPStatus

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from oscweb.api import ProjectViewSet, StrictSerializer
from oscweb.library.api import shared
from oscweb.library.api.labels import LabelSerializer
from oscweb.library.filters import EventFilter
from oscweb.library.labelling import label_event
from oscweb.library.models import Event, Label


class SourceSerializer(serializers.Serializer):
    bus = serializers.CharField()
    kind = serializers.CharField(allow_null=True)
    score = serializers.FloatField()
    beyond = serializers.CharField(allow_null=True)


class EventSerializer(serializers.ModelSerializer):
    sources = SourceSerializer(many=True)

    class Meta:
        model = Event
        fields = [field.name for field in Event._meta.fields]


class CorrectionSerializer(StrictSerializer):
    verdict = serializers.ChoiceField(Label.Verdict.values, required=False, help_text="The model's unless given.")


class Events(mixins.ListModelMixin, mixins.RetrieveModelMixin, ProjectViewSet):
    queryset = Event.objects.all()
    serializer_class = EventSerializer
    filterset_class = EventFilter

    @extend_schema(request=CorrectionSerializer, responses={201: LabelSerializer})
    @action(["post"], detail=True)
    def label(self, request: Request, pk: str) -> Response:
        """Accept the model's suggestion as your label, or correct it."""
        label = label_event(self.get_object(), request.user, **shared.checked(CorrectionSerializer, request))
        return Response(LabelSerializer(label).data, HTTPStatus.CREATED)

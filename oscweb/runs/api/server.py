"""What this server can do, and how busy it is."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from oscweb.runs.kinds import offered_jobs, settings_schema, upload_fields
from oscweb.runs.status import status


class JobSerializer(serializers.Serializer):
    kind = serializers.CharField()
    title = serializers.CharField()
    summary = serializers.CharField()
    queue = serializers.CharField()
    takes_files = serializers.BooleanField()
    settings = serializers.DictField(help_text="A JSON schema.")
    presets = serializers.DictField()


class QueueSerializer(serializers.Serializer):
    name = serializers.CharField()
    workers = serializers.IntegerField()
    queued = serializers.IntegerField()
    running = serializers.IntegerField()


class WorkerSerializer(serializers.Serializer):
    name = serializers.CharField()
    queue = serializers.CharField()
    cpu = serializers.CharField()
    gpu = serializers.CharField()
    busy = serializers.BooleanField()
    started_at = serializers.DateTimeField()
    seen_at = serializers.DateTimeField()


class StatusSerializer(serializers.Serializer):
    broker = serializers.CharField()
    gpu_available = serializers.BooleanField()
    queues = QueueSerializer(many=True)
    workers = WorkerSerializer(many=True)


@extend_schema(responses=JobSerializer(many=True))
@api_view()
def jobs(request: Request) -> Response:
    """The kinds of run, each with its settings."""
    return Response(
        [
            {"kind": job.name, "title": job.title, "summary": job.summary, "queue": job.queue}
            | {"takes_files": bool(upload_fields(job)), "settings": settings_schema(job)}
            | {"presets": job.settings.presets}
            for job in offered_jobs().values()
        ]
    )


@extend_schema(responses=StatusSerializer)
@api_view()
def server_status(request: Request) -> Response:
    return Response(StatusSerializer(status()).data)

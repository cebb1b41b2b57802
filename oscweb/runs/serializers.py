"""Runs, sweeps, comments and models as REST shows them."""

from typing import Any

from django.db import transaction
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from oscweb.api import AllowedField, StrictSerializer, author
from oscweb.runs import registry, tracking
from oscweb.runs.models import Comment, Input, Run, Sweep, TrainedModel
from oscweb.runs.result_schemas import JobResultSerializer


class TagsField(serializers.ListField):
    child = serializers.CharField(max_length=50)

    def to_representation(self, tags: Any) -> list[str]:
        return [tag.name for tag in tags.all()]


class RunInputSerializer(serializers.ModelSerializer):
    class Meta:
        model = Input
        fields = read_only_fields = ["field", "kind", "object_id", "label", "digest", "made_by"]


class RunSerializer(StrictSerializer, serializers.ModelSerializer):
    created_by = author()
    tags = TagsField(max_length=tracking.MAX_TAGS, required=False)
    settings = serializers.DictField(read_only=True)
    versions = serializers.DictField(child=serializers.CharField(), read_only=True)
    inputs = RunInputSerializer(many=True, read_only=True)
    metrics = serializers.SerializerMethodField(help_text="Headline figures, and the best value of each curve.")
    time_left_s = serializers.FloatField(read_only=True, allow_null=True)

    class Meta:
        model = Run
        read_only_fields = [
            *["id", "project", "kind", "state", "progress", "step", "error", "sweep", "seed", "device", "queue"],
            *["attempt", "hardware", "created_at", "started_at", "finished_at"],
        ]
        fields = [
            *read_only_fields,
            *["name", "tags", "created_by", "time_left_s", "settings", "inputs", "metrics", "versions"],
        ]

    def get_metrics(self, run: Run) -> dict[str, float]:
        return tracking.scores_of(run)

    @transaction.atomic
    def update(self, run: Run, changes: dict[str, Any]) -> Run:
        if "tags" in changes:
            run.set_tags(changes["tags"])
        if "name" in changes:
            run.name = changes["name"]
            # Saving the whole row would undo what the worker has written since it was read.
            run.save(update_fields=["name"])
        return run


class RunDetailSerializer(RunSerializer):
    result = JobResultSerializer(read_only=True, help_text="What the job's command prints with --json.")
    files = serializers.SerializerMethodField()
    trained_model = serializers.SerializerMethodField()

    class Meta(RunSerializer.Meta):
        fields = [*RunSerializer.Meta.fields, "result", "files", "trained_model"]

    def get_files(self, run: Run) -> list[str]:
        return list(run.files())

    def get_trained_model(self, run: Run) -> int | None:
        return run.made_models.values_list("pk", flat=True).first()


class SweepSerializer(serializers.ModelSerializer):
    created_by = author()
    grid = serializers.DictField(child=serializers.ListField(), read_only=True)

    class Meta:
        model = Sweep
        fields = read_only_fields = ["id", "project", "name", "kind", "grid", "runs", "created_by", "created_at"]


class CommentSerializer(StrictSerializer, serializers.ModelSerializer):
    run = AllowedField(queryset=Run.objects.all())
    created_by = author()

    class Meta:
        model = Comment
        fields = ["id", "run", "text", "created_by", "created_at"]


class TrainedModelSerializer(StrictSerializer, serializers.ModelSerializer):
    created_by = author()
    is_bundled = serializers.BooleanField(read_only=True)
    digest = serializers.CharField(read_only=True)
    metrics = serializers.DictField(source="card.metrics", child=serializers.FloatField(), read_only=True)
    limits = serializers.ListField(source="card.limits", child=serializers.CharField(), read_only=True)

    class Meta:
        model = TrainedModel
        read_only_fields = ["id", "project", "kind", "name", "version", "run", "created_at"]
        fields = [*read_only_fields, "is_default", "is_bundled", "digest", "metrics", "limits", "created_by"]
        validators: list[Any] = []

    def update(self, model: TrainedModel, changes: dict[str, Any]) -> TrainedModel:
        if "is_default" in changes:
            registry.set_default(model, changes["is_default"])
        return model


class TrainedModelDetailSerializer(TrainedModelSerializer):
    model_version = serializers.CharField(read_only=True, allow_null=True, help_text="A detector's, as in its results.")
    architecture = serializers.DictField(source="card.architecture", read_only=True)
    lineage = serializers.SerializerMethodField(help_text="What it was trained on, and what that was made from.")

    class Meta(TrainedModelSerializer.Meta):
        fields = [*TrainedModelSerializer.Meta.fields, "model_version", "architecture", "lineage"]

    @extend_schema_field(serializers.ListField(child=serializers.DictField()))
    def get_lineage(self, model: TrainedModel) -> list[dict[str, Any]]:
        def described(nodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
            return [{**RunInputSerializer(node["input"]).data, "inputs": described(node["inputs"])} for node in nodes]

        return described(registry.lineage(model.run))

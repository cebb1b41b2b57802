"""What the API's views share: every object is reached through the caller's projects."""

from http import HTTPStatus
from typing import Any

import django_filters
from django import forms
from django.core.validators import MaxValueValidator
from django.db.models import QuerySet
from rest_framework import exceptions, serializers, viewsets
from rest_framework.permissions import SAFE_METHODS

from oscweb.accounts.access import require_role
from oscweb.accounts.models import Project, Role


class Conflict(exceptions.APIException):
    status_code = HTTPStatus.CONFLICT
    default_code = "conflict"


def author() -> serializers.CharField:
    return serializers.CharField(source="created_by.username", read_only=True, allow_null=True)


class ProjectViewSet(viewsets.GenericViewSet):
    """Outsiders find nothing, viewers read, and `write_role` may change. `queryset` is a ProjectQuerySet."""

    write_role = Role.EDITOR
    lookup_value_regex = "[0-9]{1,18}"

    def get_queryset(self) -> QuerySet:
        rows: Any = super().get_queryset()
        if getattr(self, "swagger_fake_view", False):
            return rows.none()
        return rows.allowed(self.request.user)

    def check_object_permissions(self, request: Any, obj: Any) -> None:
        require_role(request, obj, Role.VIEWER if request.method in SAFE_METHODS else self.write_role)


class AllowedField(serializers.PrimaryKeyRelatedField):
    """The id of a row in a project where the caller has `role`."""

    default_error_messages = {"does_not_exist": "{pk_value} does not exist, or you may not use it here."}

    def __init__(self, role: Role = Role.EDITOR, **options: Any) -> None:
        self.role = role
        super().__init__(pk_field=serializers.IntegerField(min_value=1, max_value=2**63 - 1), **options)

    def get_queryset(self) -> QuerySet:
        return super().get_queryset().allowed(self.context["request"].user, self.role)


class ProjectField(AllowedField):
    queryset = Project.objects.all()


# Refuses a misspelt key, which DRF would drop in silence. Mix it in before ModelSerializer too.
# A docstring would become the description of every request in the API reference.
class StrictSerializer(serializers.Serializer):
    def to_internal_value(self, data: Any) -> Any:
        values = super().to_internal_value(data)
        unknown = set(data) - set(self.fields) - {"csrfmiddlewaretoken"}
        if unknown:
            raise serializers.ValidationError({ascii(name)[1:-1]: ["No such field."] for name in sorted(unknown)})
        return values


class IdFilter(django_filters.NumberFilter):
    """A filter by id that, unlike a choice among rows, does not tell whether someone else's row exists."""

    field_class = forms.IntegerField

    def get_max_validator(self) -> MaxValueValidator:
        return MaxValueValidator(2**63 - 1)


class ProjectFilter(django_filters.FilterSet):
    project = IdFilter(min_value=1)

"""Projects, members, invitations and tokens over REST."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema_field
from rest_framework import mixins, serializers, viewsets

from oscweb.accounts.forms import ProjectForm
from oscweb.accounts.models import Invitation, Membership, Project, Role, Token
from oscweb.api import ProjectField, ProjectFilter, ProjectViewSet, StrictSerializer

ROLE_NAMES = [role.name.lower() for role in Role]


@extend_schema_field({"type": "string", "enum": ROLE_NAMES})
class RoleField(serializers.ChoiceField):
    def __init__(self, **options: Any) -> None:
        super().__init__(ROLE_NAMES, **options)

    def to_internal_value(self, data: Any) -> Any:
        return Role[super().to_internal_value(data).upper()]

    def to_representation(self, value: int) -> str:
        return Role(value).name.lower()


class ProjectSerializer(StrictSerializer, serializers.ModelSerializer):
    class Meta:
        model = Project
        fields = ["id", *ProjectForm.Meta.fields, "is_demo", "created_at"]

    def create(self, validated_data: dict[str, Any]) -> Project:
        return Project(**validated_data).save_with_owner(self.context["request"].user)


class Projects(ProjectViewSet, viewsets.ModelViewSet):
    queryset = Project.objects.all()
    serializer_class = ProjectSerializer
    filterset_fields = ["name"]
    write_role = Role.OWNER


class MemberSerializer(StrictSerializer, serializers.ModelSerializer):
    username = serializers.CharField(source="user.username", read_only=True)
    role = RoleField()

    class Meta:
        model = Membership
        fields = ["id", "project", "username", "role"]
        read_only_fields = ["project"]

    def update(self, instance: Membership, validated_data: dict[str, Any]) -> Membership:
        instance.change_role(validated_data.get("role", instance.role))
        return instance


class Members(mixins.ListModelMixin, mixins.UpdateModelMixin, mixins.DestroyModelMixin, ProjectViewSet):
    queryset = Membership.objects.select_related("user")
    serializer_class = MemberSerializer
    filterset_class = ProjectFilter
    write_role = Role.OWNER

    def perform_destroy(self, instance: Membership) -> None:
        instance.change_role(None)


class InvitationSerializer(StrictSerializer, serializers.ModelSerializer):
    project = ProjectField(Role.OWNER)
    role = RoleField()
    expires_at = serializers.DateTimeField(read_only=True)
    link = serializers.SerializerMethodField(help_text="Given once, when the invitation is made.")

    class Meta:
        model = Invitation
        fields = ["id", "project", "role", "expires_at", "link"]

    def get_link(self, invitation: Invitation) -> str | None:
        return self.context["request"].build_absolute_uri(invitation.get_absolute_url()) if invitation.secret else None


class Invitations(mixins.ListModelMixin, mixins.CreateModelMixin, mixins.DestroyModelMixin, ProjectViewSet):
    queryset = Invitation.objects.all()
    serializer_class = InvitationSerializer
    filterset_class = ProjectFilter
    write_role = Role.OWNER

    def get_queryset(self) -> QuerySet:
        return Invitation.still_open().allowed(self.request.user, Role.OWNER)

    def perform_create(self, serializer: Any) -> None:
        serializer.save(created_by=self.request.user)


class TokenSerializer(StrictSerializer, serializers.ModelSerializer):
    secret = serializers.CharField(read_only=True, help_text="Given once, when the token is made; empty afterwards.")

    class Meta:
        model = Token
        fields = ["id", "name", "read_only", "created_at", "last_used_on", "secret"]


class Tokens(mixins.ListModelMixin, mixins.CreateModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet):
    serializer_class = TokenSerializer
    lookup_value_regex = ProjectViewSet.lookup_value_regex

    def get_queryset(self) -> QuerySet:
        return Token.objects.filter(user_id=self.request.user.pk or 0)

    def perform_create(self, serializer: Any) -> None:
        serializer.save(user=self.request.user)

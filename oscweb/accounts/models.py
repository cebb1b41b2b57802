import hashlib
import secrets
from datetime import timedelta
from typing import Any, ClassVar, Self

from django.contrib.auth.models import AbstractUser
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.dispatch import Signal
from django.urls import reverse
from django.utils import timezone

from engine.errors import InputError
from oscweb.long_writes import delete_in_turns

INVITATION_LIFETIME = timedelta(days=7)
# Sent with `project` as its deletion begins, so that work on it stops.
project_closed = Signal()


class User(AbstractUser):
    """A superuser is an administrator, who can reset passwords but sees only the projects that they are in."""

    # Where a REST call that names no project goes: the first project that they made. No change of role moves it.
    default_project = models.ForeignKey("Project", models.SET_NULL, null=True, editable=False, related_name="+")


class Role(models.IntegerChoices):
    VIEWER = 1
    EDITOR = 2
    OWNER = 3


class ProjectQuerySet(models.QuerySet):
    """For a model whose `project_path` is the lookup that leads to its project."""

    model: Any

    def allowed(self, user: Any, role: Role = Role.VIEWER) -> Self:
        """The rows in projects where `user` has at least `role`. All permission comes from this filter."""
        if not user.is_authenticated:
            return self.none()
        projects = Membership.objects.filter(user=user, role__gte=role).values("project")
        return self.filter(**{f"{self.model.project_path}__in": projects})


class Project(models.Model):
    project_path: ClassVar[str] = "pk"

    name = models.CharField(max_length=100)
    description = models.TextField(blank=True, max_length=2000)
    amplitude_threshold_mw = models.FloatField(
        "amplitude threshold (MW)",
        default=20.0,
        validators=[MinValueValidator(0), MaxValueValidator(100_000)],
        help_text="Reports call an event large when its peak-to-peak swing on any line exceeds this.",
    )
    damping_threshold_percent = models.FloatField(
        "damping threshold (%)",
        default=3.0,
        validators=[MinValueValidator(0), MaxValueValidator(100)],
        help_text="Reports call a mode poorly damped when its damping ratio is below this.",
    )
    is_demo = models.BooleanField(default=False, editable=False)
    is_being_deleted = models.BooleanField(default=False, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["is_demo", "pk"]

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def save_with_owner(self, owner: Any) -> Self:
        self.save()
        Membership.objects.create(project=self, user=owner, role=Role.OWNER)
        if not self.is_demo:
            User.objects.filter(pk=owner.pk, default_project=None).update(default_project=self)
        return self

    def delete(self, *_: Any, **__: Any) -> Any:
        """It vanishes at once. Its rows then go a few at a time, and after a kill the sweep takes the rest."""
        with transaction.atomic():
            Project.objects.filter(pk=self.pk).update(is_being_deleted=True)
            User.objects.filter(default_project=self).update(default_project=None)
            self.memberships.all().delete()
            self.invitation_set.all().delete()
            project_closed.send(Project, project=self)
        return delete_in_turns(Project.objects.filter(pk=self.pk))

    def get_absolute_url(self) -> str:
        return reverse("recordings", args=[self.pk])


class ProjectOwned(models.Model):
    project_path: ClassVar[str] = "project"

    project = models.ForeignKey(Project, models.CASCADE)
    created_by = models.ForeignKey(User, models.SET_NULL, null=True, blank=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)

    objects = ProjectQuerySet.as_manager()

    class Meta:
        abstract = True


class Membership(models.Model):
    project_path: ClassVar[str] = "project"

    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.PositiveSmallIntegerField(choices=Role.choices)

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["-role", "pk"]
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_role_per_project")]

    @transaction.atomic
    def change_role(self, role: int | None) -> None:
        """Give the member another role or, with None, remove them."""
        owners = list(self.project.memberships.select_for_update().filter(role=Role.OWNER))
        if role != Role.OWNER:
            if owners == [self]:
                raise InputError("A project needs an owner. Make someone else an owner first.")
            # Otherwise a link kept from their time as owner would let them back in.
            Invitation.objects.filter(project=self.project, created_by=self.user).delete()
        if role is None:
            self.delete()
        else:
            self.role = role
            self.save()


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class SecretHolder(models.Model):
    """A row that is found by a secret, of which only the hash is stored."""

    digest = models.CharField(max_length=64, unique=True, editable=False)
    # Known only to the request that created the row.
    secret = ""

    class Meta:
        abstract = True

    def save(self, *args: Any, **options: Any) -> None:
        if not self.digest:
            self.secret = secrets.token_hex(24)
            self.digest = digest_of(self.secret)
        super().save(*args, **options)


class Invitation(ProjectOwned, SecretHolder):
    """A link that lets one person join a project."""

    role = models.PositiveSmallIntegerField(choices=Role.choices, default=Role.EDITOR)

    class Meta:
        ordering = ["-pk"]

    def get_absolute_url(self) -> str:
        return reverse("join", args=[self.secret])

    @classmethod
    def still_open(cls) -> Any:
        return cls.objects.filter(created_at__gt=timezone.now() - INVITATION_LIFETIME)

    @property
    def expires_at(self) -> Any:
        return self.created_at + INVITATION_LIFETIME


class Token(SecretHolder):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100, help_text="What will use it, such as the name of a script.")
    read_only = models.BooleanField(default=False, help_text="It can read and classify, and can change nothing.")
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_on = models.DateField(null=True, editable=False)

    class Meta:
        ordering = ["-pk"]

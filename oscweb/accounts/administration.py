"""The first administrator, and links that set a password without a mail server."""

from django.contrib.auth.tokens import default_token_generator
from django.db import transaction
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode

from oscweb.accounts.models import Project, User


@transaction.atomic
def first_administrator() -> User:
    """Made on first use, with a project and with no password."""
    administrator = User.objects.filter(is_superuser=True).order_by("pk").first()
    if administrator is None:
        administrator = User.objects.create_superuser("admin", password=None)
        Project(name="My recordings").save_with_owner(administrator)
    return administrator


def password_link(user: User) -> str:
    """A path that works once, for three days."""
    user_id = urlsafe_base64_encode(str(user.pk).encode())
    return reverse("set-password", args=[user_id, default_token_generator.make_token(user)])
